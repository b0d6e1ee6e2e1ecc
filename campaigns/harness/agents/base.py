from abc import abstractmethod
from typing import ClassVar, Self

from pydantic import Field, model_validator
from yarl import URL

from campaigns.golden.task import Task
from campaigns.harness.agents.reset import Reset
from campaigns.harness.conversation import Conversation
from evalhub.outbound.calls import Caller
from evalhub.outbound.endpoints import Endpoint, SecretRef
from evalhub.schema import ADVANCED, Versioned
from evalhub.transcripts.messages import Message


class Agent(Endpoint, Versioned):
    # The settings that make it another agent. The rest only say how to reach it.
    behaviour: ClassVar[set[str]]
    has_own_loop: ClassVar[bool] = True  # So it reaches an environment's tools at a URL.

    kind: str
    reset: Reset | None = Field(None, title="It acts on a system that needs a reset before each try")
    wait_for_spans: float | None = Field(
        None,
        ge=0,
        le=120,
        title="Seconds to wait for its spans",
        description="Leave empty to wait only if it has sent spans before, or a check needs its steps.",
        json_schema_extra=ADVANCED,
    )

    @model_validator(mode="after")
    def _can_be_reset(self) -> Self:
        try:
            self.secret_refs()
        except ValueError as error:
            raise ValueError(f"the reset URL {error}") from None
        return self

    def secret_refs(self) -> list[SecretRef]:
        return super().secret_refs() + (Endpoint.secret_refs(self.reset.endpoint(self)) if self.reset else [])

    def check_reset(self, task: Task) -> None:
        """Raise ValueError if the reset's body cannot be filled in for the task."""
        if self.reset:
            self.reset.body(Conversation("", task))

    async def prepare(self, conversation: Conversation, caller: Caller) -> None:
        """What comes before a trial. Raises Blocked, whatever goes wrong: no fault here is the agent's."""
        if self.reset:
            await self.reset.send(self, conversation, caller)

    def default_name(self) -> str:
        return URL(self.url).host or "agent"

    @abstractmethod
    async def answer(self, conversation: Conversation, caller: Caller) -> None:
        """Add the agent's steps and its reply to the conversation, or raise a CallFailed."""

    def opening(self) -> list[Message]:
        """The messages that come before the task's."""
        return []

    def check_task(self, task: Task) -> None:
        """Raise ValueError if the task cannot be put to this agent."""
