"""One campaign under seeded faults, on real PostgreSQL, Redis and workers. It must end exactly right.

python -m benchmarks.survival [--seed 1] [--tasks 2500] [--trials 8] [--rounds 3]
"""

import argparse
import json
import random
import signal
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, fields
from pathlib import Path

import psutil
import psycopg
import redis

from tests import services
from tests.services import wait_for
from tests.stacks import Installation, mock_agent, printed

FAILING = 5  # Every fifth task expects what the agent never says.


@dataclass
class Plan:
    seed: int = 1
    tasks: int = 2500
    trials: int = 8
    rounds: int = 3  # Each has every fault once.
    workers: int = 3
    slots: int = 16
    lease: float = 8
    delay: float = 0.2


class Site:
    """Each fault is a method, which ends when the part that it broke is there again."""

    def __init__(self, plan, evalhub, postgres, broker):
        self.plan, self.evalhub, self.postgres, self.broker = plan, evalhub, postgres, broker
        self.dice = random.Random(plan.seed)
        self.workers = [self.new_worker() for _ in range(plan.workers)]

    def new_worker(self):
        return self.evalhub.start("worker", "--slots", self.plan.slots)

    def ask(self, query, *values):
        with psycopg.connect(self.postgres.url, options="-c lock_timeout=60s") as connection:
            return connection.execute(query, values).fetchall()

    def victim(self):
        for worker in self.workers:
            printed(worker, "worker is ready")
        return self.dice.choice(self.workers)

    def kill_a_worker(self):
        worker = self.victim()
        worker.kill()
        worker.wait()
        self.workers[self.workers.index(worker)] = self.new_worker()

    def freeze_a_worker(self):
        """At the worst moment: it is given the campaign's lock, which all others need, as it freezes."""
        worker = self.victim()
        lock = "SELECT id FROM campaigns_campaign FOR NO KEY UPDATE"
        waiting = "SELECT client_port FROM pg_stat_activity WHERE wait_event_type = 'Lock'"

        def waits_for_the_lock():
            ports = {one.laddr.port for one in psutil.Process(worker.pid).net_connections()}
            return any(port in ports for (port,) in self.ask(waiting))

        with psycopg.connect(self.postgres.url) as holder:
            holder.execute(lock)
            wait_for(waits_for_the_lock, "the worker to ask for the lock")
            worker.send_signal(signal.SIGSTOP)
        try:
            time.sleep(self.plan.lease * 1.25)
            self.ask(lock)  # Fails unless the others have freed it.
            overdue = "SELECT 1 FROM campaigns_trial WHERE leased_until < now()"
            wait_for(lambda: not self.ask(overdue), "the others to take over")
        finally:
            worker.send_signal(signal.SIGCONT)

    def restart_redis(self):
        self.outage(self.broker)

    def flush_redis(self):
        with redis.Redis.from_url(self.broker.url) as client:
            client.flushall()

    def restart_postgresql(self):
        self.victim()  # A worker that cannot start is for its supervisor to start again.
        self.outage(self.postgres)

    def outage(self, server):
        server.stop()
        time.sleep(self.dice.uniform(0.1, 1.5) * self.plan.lease)
        server.start()


FAULTS = [
    Site.kill_a_worker,
    Site.freeze_a_worker,
    Site.restart_redis,
    Site.flush_redis,
    Site.restart_postgresql,
]


def write_campaign(folder, agent, plan):
    rows = (f"t{n},Say <{n}>,<{n if n % FAILING else 'never'}>" for n in range(plan.tasks))
    (folder / "tasks.csv").write_text("\n".join(["id,input,expected", *rows]))
    campaign = {
        "name": "survival",
        "golden_set": "tasks.csv",
        "trials": plan.trials,
        "concurrency": plan.workers * plan.slots,
        "agent": {"kind": "http", "url": f"{agent.url}/agent", "timeout": 600},
        "checks": [{"type": "contains"}],
    }
    (folder / "campaign.yaml").write_text(json.dumps(campaign))
    return folder / "campaign.yaml"


def inflict_faults(site, agent, plan, say):
    """The clock is the agent's count of calls. It holds back later calls, so that no fault comes too late."""
    faults = [fault for _ in range(plan.rounds) for fault in site.dice.sample(FAULTS, len(FAULTS))]
    step = plan.tasks * plan.trials / (len(faults) + 2)
    moments = [round((place + site.dice.uniform(0.7, 1.3)) * step) for place in range(len(faults) + 1)]
    for fault, moment, following in zip(faults, moments, moments[1:], strict=False):
        agent.allow(following)
        wait_for(lambda: agent.seen()["calls"] >= moment, f"call {moment}", 300)  # noqa: B023
        say(f"at call {moment:>6,}  {fault.__name__.replace('_', ' ')}")
        fault(site)
    agent.allow(None)


def check_results(site, report, calls, plan):
    """From the report, and again from the rows, so that a tally cannot hide a trial lost or doubled."""
    total, never = plan.tasks * plan.trials, len(range(0, plan.tasks, FAILING))
    failed = never * plan.trials
    expected = {"total": total, "passed": total - failed, "failed": failed, "error": 0, "unscored": 0}
    assert (report["status"], report["trials"]) == ("finished", expected), report["trials"]
    assert report["stability"] == {"always": plan.tasks - never, "flaky": 0, "never": never}
    rows = site.ask(
        "SELECT task.key, trial.number, trial.outcome, said.messages::json -> -1 ->> 'content' "
        "FROM campaigns_trial trial JOIN campaigns_campaigntask task ON task.id = trial.task_id "
        "JOIN campaigns_transcript said ON said.id = trial.transcript_id WHERE trial.state = 'done'"
    )
    assert sorted(rows) == sorted(
        (f"t{n}", number, "passed" if n % FAILING else "failed", f"Say <{n}>")
        for n in range(plan.tasks)
        for number in range(1, plan.trials + 1)
    )
    assert site.ask("SELECT count(*) FROM campaigns_transcript") == [(total,)]
    [(lost_leases,)] = site.ask("SELECT sum(reruns) FROM campaigns_trial")
    assert total <= calls <= total + lost_leases, (calls, lost_leases)
    # A killed or frozen worker loses its slots' leases, and a crashed database the last that it gave out.
    assert lost_leases <= plan.rounds * 3 * plan.slots, lost_leases


def survive(plan, folder, say=print):
    with ExitStack() as stack:
        postgres = stack.enter_context(services.postgres_server())
        broker = stack.enter_context(services.redis_server())
        agent = stack.enter_context(mock_agent(plan.delay))
        evalhub = stack.enter_context(Installation(folder, postgres.url, broker.url))
        evalhub.env["EVALHUB_LEASE_SECONDS"] = str(plan.lease)
        site = Site(plan, evalhub, postgres, broker)
        web = evalhub.serve()
        evalhub.sign_in()
        site.victim()

        agent.allow(0)
        began = time.monotonic()
        run = evalhub.start("run", write_campaign(folder, agent, plan), "--json")
        printed(run, "Campaign 1,")
        inflict_faults(site, agent, plan, say)
        assert run.wait(600) == 0, run.log.read_text()  # The command, too, has to last.
        seconds = time.monotonic() - began
        report, calls = json.loads("{" + run.log.read_text().partition("\n{")[2]), agent.seen()["calls"]
        check_results(site, report, calls, plan)
        assert evalhub.command("audit", "verify").returncode == 0

        site.victim()
        for process in (web, *site.workers):
            process.terminate()
        assert not any(process.wait(60) for process in (web, *site.workers))
        assert "Traceback" not in evalhub.logs(), evalhub.logs()
    say(f"Exactly the expected {report['trials']['total']:,} results, in {seconds:.0f} s.")
    say(f"{report['reruns']:,} trials were run again, and the agent got {calls:,} calls.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for option in fields(Plan):
        parser.add_argument(f"--{option.name}", type=option.type, default=option.default)
    with tempfile.TemporaryDirectory() as scratch:
        survive(Plan(**vars(parser.parse_args())), Path(scratch))
