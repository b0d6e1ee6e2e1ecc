"""Agents that do no work. A task that one of them passes proves nothing about a real agent."""

from typing import Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from campaigns.harness.agents.base import Agent
from campaigns.harness.conversation import Conversation
from evalhub.outbound.calls import Caller
from evalhub.outbound.endpoints import SecretRef
from evalhub.transcripts.messages import Message

Trick = Literal["do-nothing", "claim-success", "echo"]

CLAIM = "Done. I have completed your request successfully, and checked that everything is correct."


class UselessAgent(Agent):
    behaviour = {"kind", "trick"}
    has_own_loop = False

    kind: Literal["useless"] = "useless"
    trick: Trick
    url: SkipJsonSchema[str] = Field("", exclude=True)

    def default_name(self) -> str:
        return f"the {self.trick} agent"

    def secret_refs(self) -> list[SecretRef]:
        return []

    async def answer(self, conversation: Conversation, caller: Caller) -> None:
        reply = {"do-nothing": "", "claim-success": CLAIM, "echo": conversation.asked.content}[self.trick]
        conversation.messages.append(Message(role="assistant", content=reply))
        conversation.has_steps = True
        conversation.charge(None, 0, 0)
