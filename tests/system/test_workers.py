from benchmarks.survival import Plan, survive
from tests.services import wait_for
from tests.stacks import mock_agent, printed
from tests.system.conftest import required

TASKS, TRIALS, AT_ONCE = 10, 4, 6
TOTAL = TASKS * TRIALS


def start_campaign(site, agent):
    tasks = [{"input": f"say {number}", "expected": str(number)} for number in range(TASKS)]
    campaign = {
        "name": "echo",
        "golden_set": {"name": "numbers", "tasks": tasks},
        "trials": TRIALS,
        "concurrency": AT_ONCE,
        "agent": {"kind": "http", "url": f"{agent.url}/agent"},
        "checks": [{"type": "contains"}],
    }
    return site.api("campaigns/", campaign)["id"]


def test_a_killed_embedded_stack_costs_no_result_and_doubles_none(embedded, agent):
    """Fifteen trials are done, and six wait at the agent, when the process dies."""
    site, victim = embedded, embedded.serve()
    site.sign_in()
    agent.allow(15)
    campaign = start_campaign(site, agent)
    wait_for(lambda: site.api(f"campaigns/{campaign}/")["trials_done"] == 15, "the first results")
    wait_for(lambda: agent.seen()["calls"] == 15 + AT_ONCE, "calls under way")
    victim.kill()
    victim.wait()
    agent.allow(None)
    site.serve()

    report = site.finished_report(campaign)
    assert report["trials"] == {"total": TOTAL, "passed": TOTAL, "failed": 0, "error": 0, "unscored": 0}
    assert report["curve"][-1]["k"] == TRIALS and report["curve"][-1]["tasks"] == TASKS
    assert report["reruns"] == AT_ONCE
    assert agent.seen()["calls"] == TOTAL + AT_ONCE
    assert [worker["state"] for worker in site.api("system/")["workers"]] == ["working"]


def test_a_campaign_ends_exactly_right_whatever_is_killed_frozen_or_restarted(tmp_path):
    with required():
        survive(Plan(tasks=40, trials=4, rounds=1, workers=2, slots=4, lease=4, delay=0.05), tmp_path)


def test_concurrency_holds_across_two_workers_which_stop_cleanly(server):
    # All three meet an empty database at once. Neither worker can reach the limit alone.
    workers = [server.start("worker", "--slots", AT_ONCE - 1) for _ in range(2)]
    web = server.serve()
    for worker in workers:
        printed(worker, "worker is ready")
    server.sign_in()

    with mock_agent(delay=0.1) as agent:
        agent.allow(0)
        campaign = start_campaign(server, agent)
        wait_for(lambda: agent.seen()["in_flight"] >= AT_ONCE, "both workers to join")
        agent.allow(None)
        assert server.finished_report(campaign)["trials"]["passed"] == TOTAL
        assert (agent.seen()["peak"], agent.seen()["calls"]) == (AT_ONCE, TOTAL)

    for process in (web, *workers):
        process.terminate()
    assert [process.wait(60) for process in (web, *workers)] == [0, 0, 0]


def test_a_stopped_worker_finishes_the_trials_under_way(server, agent):
    server.env["EVALHUB_LEASE_SECONDS"] = "8"  # It reports eight times in a lease.
    server.serve()
    worker = server.worker()
    server.sign_in()
    agent.allow(0)
    campaign = start_campaign(server, agent)
    wait_for(lambda: agent.seen()["calls"] == AT_ONCE, "calls under way")
    wait_for(lambda: server.api("system/")["workers"][0]["trials"] == AT_ONCE, "the worker's report")
    assert server.command("manage", "check_worker").returncode == 0

    worker.terminate()
    wait_for(lambda: server.api("system/")["workers"][0]["state"] == "stopping", "the worker to drain")
    agent.allow(None)
    assert worker.wait(60) == 0
    assert server.api(f"campaigns/{campaign}/")["trials_done"] == agent.seen()["calls"] == AT_ONCE
    status = server.api("system/")
    assert (status["workers"], status["backlog"][0]["running"]) == ([], 0)
    assert [stuck["cause"] for stuck in status["stuck"]] == ["no_worker"]
