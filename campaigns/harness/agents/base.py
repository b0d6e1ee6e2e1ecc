from abc import abstractmethod
from typing import ClassVar

from pydantic import Field

from campaigns.golden.task import Task
from campaigns.harness.conversation import Conversation
from evalhub.outbound.calls import Caller
from evalhub.outbound.endpoints import Endpoint
from evalhub.schema import Name, Schema
from evalhub.transcripts.messages import Message


class Versioned(Schema):
    name: Name | None = None
    version: Name | None = Field(None, description="Leave empty to derive it from the settings.")


class Agent(Endpoint, Versioned):
    # The settings that make it another agent. The rest only say how to reach it.
    behaviour: ClassVar[set[str]]

    kind: str

    @abstractmethod
    def default_name(self) -> str: ...

    @abstractmethod
    async def answer(self, conversation: Conversation, caller: Caller) -> None:
        """Add the agent's steps and its reply to the conversation, or raise a CallFailed."""

    def opening(self) -> list[Message]:
        """The messages that come before the task's."""
        return []

    def check_task(self, task: Task) -> None:
        """Raise ValueError if the task cannot be put to this agent."""
