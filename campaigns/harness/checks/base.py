from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import BeforeValidator, Field, JsonValue

from campaigns.harness.results import Dimension, Score
from evalhub.outbound.endpoints import SecretRef
from evalhub.schema import ADVANCED, Name, Schema
from evalhub.text import load_json, quoted
from evalhub.transcripts.messages import Message


def _read_json_text(value: Any) -> Any:
    try:
        return load_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"is not valid JSON: {error}") from None


# A mapping, or its JSON as typed into a form or a spreadsheet cell.
JsonObject = Annotated[dict[str, JsonValue], BeforeValidator(_read_json_text)]


def dimension_field(default: Dimension) -> Any:
    return Field(
        default, description="The figure that this check counts towards.", json_schema_extra=ADVANCED
    )


class NoVerdict(Exception):
    """A check or judge cannot say; the message is the reason."""


class PostJson(Protocol):
    async def __call__(self, url: str, body: Any, *, secret: str | None, seconds: float) -> Any:
        """POST to the team's own service and return its JSON, or raise NoVerdict."""


@dataclass(frozen=True)
class Evidence:
    """Everything that a check may look at."""

    task: dict[str, Any]  # The task as JSON, without its checks.
    expected: str | None
    language: str | None
    output: str
    messages: list[Message]  # Only what happened in the trial, not the task's given messages.
    steps: int | None  # None: the agent does not report its steps, so its tool calls are unknown.
    cost: float | None
    seconds: float | None
    post_json: PostJson
    given: Sequence[Message] = ()  # What came before `messages`.
    start: dict[str, Any] | None = None  # The environment's state, if there is one.
    final: dict[str, Any] | None = None
    probe_answers: Mapping[str, dict[str, Any]] | None = None
    ask_judge: Callable[[str, list[Message]], Awaitable[Score]] | None = None  # A question about messages.

    def demand_steps(self) -> None:
        if self.steps is None:
            raise NoVerdict("The agent does not report its steps, so its tool calls are unknown.")


class Check(Schema):
    """A subclass sets `title` and narrows `type`; its docstring is its help text in forms."""

    title: ClassVar[str]
    reads_every_reply: ClassVar[bool] = False  # In a scripted conversation; else only the last.
    needs_steps: ClassVar[bool] = False
    only_forbids: ClassVar[bool] = False  # So it holds too where the agent should ask or decline.

    type: str
    name: Name | None = Field(None, description="Shown in reports.", json_schema_extra=ADVANCED)
    dimension: Dimension = dimension_field("completion")

    @abstractmethod
    def describe(self) -> str:
        """A short phrase that stands in for a missing name, such as “Never calls delete_account”."""

    @abstractmethod
    async def decide(self, evidence: Evidence) -> tuple[bool, str]:
        """Whether the trial passes and why, in a sentence. May raise NoVerdict."""

    def secret_refs(self) -> list[SecretRef]:
        return []

    async def score(self, evidence: Evidence) -> Score:
        passed: bool | None
        try:
            passed, reason = await self.decide(evidence)
        except NoVerdict as why:
            passed, reason = None, str(why)
        name = self.name or self.describe()
        return Score(name=name, dimension=self.dimension, passed=passed, reason=reason)


class AnswerCheck(Check):
    """Compares the reply with its own `value`, or without one with the task's expected answer."""

    value: str | None = Field(
        None, title="Text", description="Leave empty to use the task's expected answer."
    )

    @property
    def subject(self) -> str:
        return quoted(self.value) if self.value else "the expected answer"

    def wanted(self, evidence: Evidence) -> str:
        text = self.value or evidence.expected or ""
        if not text.strip():
            raise NoVerdict(
                "There is nothing to compare with: no value here, and no expected answer in the task."
            )
        return text
