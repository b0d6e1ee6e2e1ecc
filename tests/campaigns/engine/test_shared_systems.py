import asyncio
import time
from collections import Counter

import pytest

from campaigns.engine.worker import Worker
from evalhub.teams.secrets import save_secret
from tests.conftest import api_of
from tests.running import Runner, status
from tests.services import wait_for

SLOTS = 3


class Overlaps:
    """Notes how many calls had the same input at once. It answers none until both workers are calling."""

    def __init__(self):
        self.now, self.peak, self.both_work = Counter(), Counter(), asyncio.Event()

    async def __call__(self, call):
        asked = call.body["input"]
        self.now[asked] += 1
        self.peak |= self.now
        if self.now.total() > SLOTS:
            self.both_work.set()
        await self.both_work.wait()
        await asyncio.sleep(0.03)
        self.now[asked] -= 1
        return {"output": asked}


def locked(*locks):
    return [
        {"id": f"t{n}", "input": str(lock).lower(), "expected": str(lock), "lock": lock}
        for n, lock in enumerate(locks)
    ]


def test_two_workers_never_overlap_trials_that_share_a_lock(run, service, worker):
    service.script = agent = Overlaps()
    worker.slots = SLOTS
    second = Worker(slots=SLOTS)
    second.start()
    try:
        tasks = locked("crm", "CRM", "mail", "mail", "till", None, None, None)
        campaigns = [run.start(tasks, trials=2, concurrency=8) for _ in range(3)]
        assert [run.report(id)["trials"]["passed"] for id in campaigns] == [16] * 3
    finally:
        second.stop()
    assert [agent.peak[lock] for lock in ("crm", "mail", "till")] == [1, 1, 1]


def test_a_lock_holds_up_neither_other_tasks_nor_other_teams_and_ends_with_a_cancel(run, service, stranger):
    async def hang_on_the_first(call):
        await asyncio.sleep(3600 if call.number == 1 else 0)
        return {"output": call.body["input"]}

    service.script = hang_on_the_first
    holder = run.start(locked("crm"), {"timeout": 3600}, trials=1)
    wait_for(lambda: service.calls, "the first call")
    waiter = run.start(locked("crm", "crm", "crm", "mail"), trials=1, concurrency=2)
    assert Runner(api_of(stranger), service)(locked("crm"))["trials"]["passed"] == 2
    wait_for(lambda: run.state(waiter)["trials_done"], "the task with another lock")
    assert run.state(waiter)["trials_done"] == 1
    run.api.post(f"campaigns/{holder}/cancel/")
    assert run.report(waiter)["trials"]["passed"] == 4


def test_a_reset_goes_before_each_trial_and_is_not_the_agent_s_time(run, service, editor):
    moments = []  # At which each reset begins and ends.

    async def script(call):
        if call.path != "/reset":
            return {"output": call.body["input"]}
        moments.append(time.monotonic())
        await asyncio.sleep(0.3)
        moments.append(time.monotonic())
        return status(503) if call.number == 1 else {}

    service.script = script
    save_secret(editor, "KEY", "the agent's key", service.url)
    tasks = [{"id": "a", "turns": ["x", {"input": "y", "expected": "y"}], "lock": "crm"}]
    report = run(tasks, {"reset": {"url": "/reset"}, "secret": "KEY"})
    assert [call.path for call in service.calls] == ["/reset", *["/reset", "/", "/"] * 2]
    first, asked = service.calls[1:3]
    assert first.body == {"task": "a", "lock": "crm", "conversation_id": asked.body["conversation_id"]}
    assert first.headers["Authorization"] == "Bearer the agent's key"
    assert (report["trials"]["passed"], report["retries"]) == (2, 0)
    between_two_resets = moments[4] - moments[3]
    assert run.trials(report["id"])[0]["seconds"] <= between_two_resets


def test_a_failed_reset_pauses_and_charges_no_trial(run, service, editor):
    service.script = lambda call: status(400, {"error": "No such tenant"})
    save_secret(editor, "KEY", "the agent's key", "http://127.0.0.1:9")
    reset = {"url": f"{service.url}/wipe", "request": {"tenant": "{{ task }}"}}
    report = run(1, {"url": "http://127.0.0.1:9", "secret": "KEY", "reset": reset})
    state = run.state(report["id"])
    assert (state["status"], state["trials_done"]) == ("paused", 0)
    assert "The reset before a try failed. It answered 400: “No such tenant”" in state["pause_reason"]
    assert service.calls[0].body == {"tenant": "t0"}
    assert "Authorization" not in service.calls[0].headers


@pytest.mark.parametrize(
    ("reset", "message"),
    [
        ({"url": "ftp://example.com"}, "the reset URL must be an address"),
        ({"url": "/reset", "request": {"shop": "{{ metadata.shop }}"}}, "The task “t0” cannot be sent"),
        ({"url": "/reset", "secret": "NONE"}, "no secret named NONE"),
    ],
)
def test_a_reset_that_cannot_be_sent_is_refused_before_the_run(run, api, reset, message):
    assert message in api.post("campaigns/", run.spec(1, {"reset": reset})).json()["detail"]
