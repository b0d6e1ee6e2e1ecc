"""Trials whose agents call their tools at a URL. The worker and the web process meet in a row."""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from django.conf import settings
from django.db.models import F, Q, TextField, Value
from django.db.models.functions import Concat, Now
from django.http import Http404
from django_scopes import scope, scopes_disabled
from pydantic import BaseModel
from yarl import URL

from campaigns.engine.ledger import Attempt
from campaigns.engine.models import Trial
from campaigns.environments.models import HostedSandbox
from campaigns.environments.versions import environment_of
from campaigns.golden.task import Task
from campaigns.harness.agents.base import Agent
from campaigns.harness.conversation import Conversation
from campaigns.harness.results import TrialResult
from campaigns.harness.sandbox.environments import Environment, Service
from campaigns.harness.sandbox.faults import AnyFault
from campaigns.harness.sandbox.recording import Recording
from campaigns.harness.sandbox.sandbox import MAX_CALLS, OUT_OF_ORDER, Reply, Sandbox
from campaigns.harness.sandbox.stage import BROKE, Stage
from campaigns.harness.sandbox.state import State
from campaigns.harness.user import Player
from evalhub.errors import Refusal
from evalhub.outbound.calls import Caller
from evalhub.outbound.client import BadReply, CallFailed, Client, ProviderFault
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


def _abandoned() -> Q:
    """A call failed inside EvalHub, or its process died. Nobody knows what it did, so the lock stays."""
    return Q(busy_until__lte=Now())


def why_out_of_reach(agent: Agent) -> str:
    own, its = URL(settings.PUBLIC_URL).host, URL(getattr(agent, "url", "")).host
    if not (its and _is_loopback(own or "")) or _is_loopback(its):
        return ""
    return (
        f"The agent called no tool. Its tools are at {settings.PUBLIC_URL}, which an agent at {its} may be "
        "unable to reach. Set EVALHUB_PUBLIC_URL to an address that it can."
    )


def _is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or host.startswith("127.")


# The worker's side


@dataclass
class HostedStage(Stage):
    attempt: Attempt
    environment_id: int | None
    in_database: Callable[..., Awaitable[Any]]
    key: str = ""
    collected: int = 0

    async def play(self, agent: Agent, task: Task, caller: Caller, player: Player | None) -> TrialResult:
        self.key = secrets.token_urlsafe(24)
        await self.in_database(self._open_row, task)
        try:
            record = await super().play(agent, task, caller, player)
        finally:
            await self.in_database(lambda: self._row().delete())
        if not (self.sandbox.calls or self.sandbox.broken or isinstance(self.environment, Service)):
            self.sandbox.broken = why_out_of_reach(agent)
        return record

    async def answer(self, agent: Agent, conversation: Conversation, caller: Caller) -> None:
        base = f"{settings.PUBLIC_URL}/sandbox/{self.key}"
        conversation.tool_urls = {"tools_url": f"{base}/tools", "mcp_url": f"{base}/mcp"}
        asked = len(conversation.messages)
        try:
            await agent.answer(conversation, caller)
        except CallFailed:
            await self._put_steps(conversation, asked, [])
            raise
        await self._put_steps(conversation, asked, conversation.messages[-1:])
        if self.sandbox.broken:
            raise ProviderFault(BROKE)
        if self.sandbox.is_spent:
            raise BadReply(f"It ran out of steps: it made {MAX_CALLS:,} tool calls, which is the limit.")

    async def _put_steps(self, conversation: Conversation, asked: int, reply: list[Message]) -> None:
        """The calls that came here are the steps, whatever the agent says that it did."""
        while (found := await self.in_database(self._read_row)) is None:  # noqa: ASYNC110 (another process)
            await asyncio.sleep(POLL_SECONDS * 5)
        if found:
            self.sandbox.resume(found["progress"])
            if found["busy_until"]:
                self.sandbox.broken = "A tool call failed inside EvalHub. The server's log has the details."
        else:
            self.sandbox.broken = "The trial's lease ran out."
        lines = found.get("log", "").split("\n")[self.collected : -1]
        self.collected += len(lines)
        steps = [Message.model_validate(message) for line in lines for message in json.loads(line)]
        if not steps and isinstance(self.environment, Recording):
            return  # It may have called its own tools. The judges must see those, as they saw production's.
        _add_reported(steps, conversation.messages[asked:])
        conversation.messages[asked:] = [*steps, *reply]
        conversation.has_steps = True

    def _row(self) -> Any:
        return HostedSandbox.objects.filter(key_digest=digest(self.key))

    def _open_row(self, task: Task) -> None:
        sandbox = self.sandbox
        setup = Setup(
            trial=sandbox.trial,
            tools=sandbox.tools,
            faults=list(self.faults),
            dice=self.dice,
            start=sandbox.start if isinstance(self.environment, Service) else None,
            task_state=task.state,
        )
        fields = {
            "attempt": self.attempt.number,
            "key_digest": digest(self.key),
            "environment_id": self.environment_id,
            "setup": setup.model_dump(mode="json"),
            "progress": sandbox.progress(),
        }
        if self.attempt.number > 1:  # A dead worker may have left one.
            earlier = HostedSandbox.objects.filter(attempt__lt=self.attempt.number)
            earlier.filter(trial_id=self.attempt.trial_id).delete()
        HostedSandbox.objects.create(trial_id=self.attempt.trial_id, **fields)

    def _read_row(self) -> dict[str, Any] | None:
        """None while a call is under way, and empty if the row is gone."""
        idle = self._row().filter(Q(busy_until=None) | _abandoned())
        found: dict[str, Any] | None = idle.values("progress", "log", "busy_until").first()
        return found or (None if self._row().exists() else {})


def _add_reported(steps: list[Message], reported: list[Message]) -> None:
    """Only the agent knows its reasoning and its ids, so they are kept for the calls that it did make."""
    told = [(call, message) for message in reported for call in message.tool_calls]
    for step, answer in zip(steps[::2], steps[1::2], strict=True):
        made = step.tool_calls[0]
        if told and told[0][0].name == made.name:
            call, message = told.pop(0)
            step.reasoning = message.reasoning if call is message.tool_calls[0] else ""
            made.id = answer.tool_call_id = call.id or made.id


# The web process's side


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
            if self.rows.filter(_abandoned()).exists():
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
