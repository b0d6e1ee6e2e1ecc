"""The web process's side of a trial whose agent calls its tools at a URL. The worker's is `hosting`."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, TypeVar

from django.conf import settings
from django.db.models import F, Q, TextField, Value
from django.db.models.functions import Concat, Now
from django.http import Http404
from django_scopes import scope, scopes_disabled
from pydantic import BaseModel

from campaigns.engine.models import Trial
from campaigns.environments.models import HostedSandbox
from campaigns.environments.versions import environment_of
from campaigns.golden.task import Task
from campaigns.harness.sandbox.environments import Environment, Service
from campaigns.harness.sandbox.faults import AnyFault
from campaigns.harness.sandbox.recording import Recording
from campaigns.harness.sandbox.sandbox import MAX_CALLS, OUT_OF_ORDER, Reply, Sandbox
from campaigns.harness.sandbox.state import State
from evalhub.errors import Refusal
from evalhub.outbound.calls import Caller
from evalhub.outbound.client import Client
from evalhub.outbound.protocols.base import Tool
from evalhub.teams.secrets import reveal_secrets
from evalhub.text import digest, dump_json
from evalhub.transcripts.messages import Message, ToolCall

POLL_SECONDS = 0.02
LOCK_SECONDS = 90  # Beyond the time that the team's service may take.

T = TypeVar("T")


class Setup(BaseModel):
    """What a web process needs to build the trial's sandbox again."""

    trial: str
    tools: list[Tool]
    faults: list[AnyFault]
    dice: Any
    start: State | None  # None: it follows from the definition and the task's state.
    task_state: State | None


def abandoned() -> Q:
    """A call failed inside EvalHub, or its process died. Nobody knows what it did, so the lock stays."""
    return Q(busy_until__lte=Now())


class OpenSandbox:
    """The sandbox that a URL's secret leads to, for as long as its trial's lease holds."""

    @scopes_disabled()
    def __init__(self, key: str) -> None:
        rows = HostedSandbox.objects.filter(
            key_digest=digest(key),
            trial__state=Trial.State.RUNNING,
            trial__attempts=F("attempt"),
            trial__leased_until__gt=Now(),
        )
        row = rows.select_related("environment").defer("log", "progress", "environment__settings").first()
        if not row:
            raise Http404
        self.row, self.rows = row, HostedSandbox.objects.filter(pk=row.pk, key_digest=row.key_digest)
        self.setup = Setup.model_validate(row.setup)
        self.environment = environment_of(row.environment) if row.environment else Recording()

    def call(self, name: str, arguments: Any) -> Reply:
        if not self._lock():
            return _refusal(503, OUT_OF_ORDER)
        done: dict[str, Any] = {"busy_until": Now()}  # Abandoned, unless it gets to the end.
        try:
            sandbox = self._sandbox()
            number = sum(sandbox.calls.values()) + 1
            call = ToolCall(id=f"call_{number}", name=name, arguments=dump_json(arguments))
            if sandbox.is_spent:
                done = {"busy_until": None}
                return _refusal(403, f"This trial has made its {MAX_CALLS:,} tool calls.")
            reply = self._run(sandbox, call)
            line = json.dumps([Message(role="assistant", tool_calls=[call]).dump(), reply.message.dump()])
            log = Concat("log", Value(line + "\n"), output_field=TextField())
            done = {"busy_until": None, "progress": sandbox.progress(), "log": log}
            return reply
        finally:
            self.rows.update(**done)

    def _lock(self) -> bool:
        held = timedelta(seconds=LOCK_SECONDS + 2 * getattr(self.environment, "timeout", 0))
        while not self.rows.filter(busy_until=None).update(busy_until=Now() + held):
            if not self.rows.exists():
                raise Http404
            if self.rows.filter(abandoned()).exists():
                return False
            time.sleep(POLL_SECONDS)
        return True

    def _sandbox(self) -> Sandbox:
        setup, progress = self.setup, self.rows.values_list("progress", flat=True).first()
        if progress is None:
            raise Http404
        start = self.environment.start_for(Task(id="-", state=setup.task_state)) or setup.start or {}
        sandbox = Sandbox(self.environment, setup.trial, setup.tools, start, start, setup.faults, setup.dice)
        return sandbox.resume(progress)

    def _run(self, sandbox: Sandbox, call: ToolCall) -> Reply:
        stored = self.row.environment
        team = stored.team if stored and self.environment.secret_refs() else None
        try:
            with scope(team=team):
                return wait_for_sandbox(self.environment, lambda caller: sandbox.call(call, caller))
        except Refusal as cause:  # Its key was deleted while the trial ran.
            sandbox.broken = str(cause)
            return asyncio.run(sandbox.call(call, Caller(Client([]), {})))


def _refusal(status: int, error: str) -> Reply:
    return Reply(Message(role="tool", content=error, is_error=True), {"error": error}, status)


def wait_for_sandbox(environment: Environment, work: Callable[[Caller], Awaitable[T]]) -> T:
    """Do some work in an environment from a web thread, which has no event loop or client."""
    refs = environment.secret_refs()
    caller = Caller(Client(settings.ALLOWED_NETWORKS), reveal_secrets(refs) if refs else {})

    async def run() -> T:
        if not isinstance(environment, Service):
            return await work(caller)
        async with caller.client:
            return await work(caller)

    return asyncio.run(run())
