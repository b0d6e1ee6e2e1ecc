"""Sets one trial in its environment, and hands the agent the tools."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from campaigns.golden.task import Task
from campaigns.harness.agents.base import Agent
from campaigns.harness.conversation import Conversation
from campaigns.harness.record import record_trial
from campaigns.harness.results import Outcome, SandboxRecord, TrialResult
from campaigns.harness.sandbox.environments import Broken, Environment
from campaigns.harness.sandbox.faults import Fault
from campaigns.harness.sandbox.sandbox import Sandbox
from campaigns.harness.user import Player
from evalhub.outbound.calls import Caller
from evalhub.outbound.client import ProviderFault
from evalhub.transcripts.messages import Message, ToolCall

BROKE = "The environment broke."
UNRECORDED = "The recording has no answer to this call, so the try was stopped:"


@dataclass
class Stage:
    """For an agent whose tool loop EvalHub runs. The engine has another for one that calls a URL."""

    environment: Environment
    faults: Sequence[Fault]
    dice: Any
    caller: Caller  # The environment's own: its calls are not the agent's.
    sandbox: Sandbox = field(init=False)

    async def record(
        self, agent: Agent, task: Task, conversation_id: str, caller: Caller, player: Player | None = None
    ) -> TrialResult:
        """As `record_trial`, with what became of the state."""
        try:
            self.sandbox = await Sandbox.open(
                self.environment, conversation_id, task, self.caller, faults=self.faults, dice=self.dice
            )
        except Broken as cause:
            sandbox = SandboxRecord(is_broken=True)
            return TrialResult(outcome=Outcome.UNSCORED, reason=f"{BROKE} {cause}", sandbox=sandbox)
        record = await self.play(agent, task, caller, player)
        await self.sandbox.look_again(self.caller)
        record.sandbox = self.sandbox.record(task, record.messages)
        if self.sandbox.broken:  # Whatever the agent did next.
            lead = UNRECORDED if self.sandbox.unrecorded else BROKE
            record.outcome, record.reason = Outcome.UNSCORED, f"{lead} {self.sandbox.broken}"
        return record

    async def play(self, agent: Agent, task: Task, caller: Caller, player: Player | None) -> TrialResult:
        return await record_trial(agent, task, self.sandbox.trial, caller, player, self.answer)

    async def answer(self, agent: Agent, conversation: Conversation, caller: Caller) -> None:
        conversation.tools, conversation.call_tool = self.sandbox.tools, self._call
        await agent.answer(conversation, caller)
        if self.sandbox.unrecorded:  # Later turns would be paid for, and count for nothing.
            raise ProviderFault(UNRECORDED)

    async def _call(self, call: ToolCall) -> Message:
        if self.sandbox.broken:
            raise ProviderFault(BROKE)
        return (await self.sandbox.call(call, self.caller)).message
