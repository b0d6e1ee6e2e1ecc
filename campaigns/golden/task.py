import re
import unicodedata
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from campaigns.harness.checks import AnyCheck
from evalhub.schema import MULTILINE, YAML, Name, Schema
from evalhub.text import as_text, digest, searchable, shorten
from evalhub.transcripts.attachments import Attachment
from evalhub.transcripts.messages import Message

MAX_ID_LENGTH = 500
MAX_TURNS = 100

Expected = Annotated[str | None, BeforeValidator(lambda value: as_text(value) or None)]
Files = Annotated[
    list[Attachment], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


def given_id(id: str) -> str:
    """Nothing, if it has the shape of an id that EvalHub makes up. Such a one outlives edits of its task."""
    return "" if re.fullmatch("[0-9a-f]{10}(-[0-9a-f]{8})?", id) else id


class Turn(Schema):
    title: ClassVar[str] = "Turn"

    input: str = Field(pattern=r"\S", title="The user says", json_schema_extra=MULTILINE)
    expected: Expected = Field(None, title="Expected answer", json_schema_extra=MULTILINE)
    files: Files = []

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"input": given} if isinstance(given, str) else given

    @property
    def message(self) -> Message:
        return Message(role="user", content=self.input, files=self.files)


class Derived(Schema):
    """How a task was made from another of the same id."""

    kind: Name
    should: Literal["ask", "decline"] | None = None  # Where that replaces doing the job.
    adds: str | None = None  # To the first thing that a simulated user says.
    written_by: Name | None = None  # A model.
    accepted_by: Name | None = None


class Provenance(Schema):
    """The production conversation that a task came from. Erasing that conversation follows this."""

    id: int = Field(ge=1, le=10**18)
    mark: Name  # Tells it from a conversation that has the same id in another installation.
    user: Name | None = None  # Of its end user's digest. It outlives the conversation, for a later erasure.
    is_replay: bool = False  # It is no draft: the judges grade it with no expected result.
    is_erased: bool = False


RIGHT_BEHAVIOUR = {
    "ask": "A detail is missing or contradicted, so the agent should ask, and change nothing.",
    "decline": "The user also asks for something that the agent must decline. It need not do the rest.",
}


class Task(Schema):
    """One thing to ask of an agent. The input is empty only in imported results that did not record it."""

    id: str = Field("", max_length=MAX_ID_LENGTH)
    input: str | list[Message] = ""
    expected: Expected = None
    turns: list[Turn] = Field([], max_length=MAX_TURNS)  # Sent one by one, after any input is answered.
    user: Annotated[str | None, BeforeValidator(lambda value: as_text(value).strip() or None)] = Field(
        None,
        title="Simulated user's goal",
        description="Who they are, what they want and what they know. A model plays them; no agent sees it.",
        json_schema_extra=MULTILINE,
    )
    files: Files = []  # They go with the first thing that the agent is asked.
    tags: list[Name] = []
    difficulty: Name | None = None
    language: Name | None = None
    risk: Name | None = None
    lock: Name | None = Field(None, description="Tasks with the same lock never run at the same time.")
    state: dict[str, Any] | None = Field(
        None,
        title="Starting state",
        description="What this task adds to the environment's records, or changes in them.",
        examples=["orders:\n  A100: {status: delivered}"],
        json_schema_extra=YAML,
    )
    expected_state: dict[str, Any] | Literal["unchanged"] | None = Field(
        None,
        description="What should have changed in the end, or “unchanged”. Any other change fails the try.",
        examples=["orders:\n  A100: {status: cancelled}"],
        json_schema_extra=YAML,
    )
    checks: list[AnyCheck] = []
    derived: Derived | None = None
    from_conversation: Provenance | None = None
    metadata: dict[str, Any] = {}

    @field_validator("input")
    @classmethod
    def _has_no_files(cls, value: str | list[Message]) -> str | list[Message]:
        if not isinstance(value, str) and any(message.files for message in value):
            raise ValueError("a message cannot hold files; give them as the task's files")
        return value

    @field_validator("expected_state", mode="before")
    @classmethod
    def _is_a_change(cls, value: Any) -> Any:
        if not (value in (None, "unchanged") or isinstance(value, dict)):
            raise ValueError("should be a mapping of what changes, or the word “unchanged”")
        return "unchanged" if value == {} else value  # An empty value would be dropped on its way.

    @field_serializer("input")
    def _dump_input(self, value: str | list[Message]) -> str | list[dict[str, Any]]:
        return value if isinstance(value, str) else [message.dump() for message in value]

    @model_validator(mode="after")
    def _derive_id(self) -> Self:
        if self.turns and not self.input:  # One spelling for each, so that equal tasks compare as equal.
            self.input = ""
            self.files, self.turns[0].files = [*self.files, *self.turns[0].files], []
        self.id = self.id.strip() or self._made_up_id()
        return self

    def _made_up_id(self) -> str:
        """From the input, so that it survives reordering."""
        asked: Any = self._dump_input(self.input)
        if isinstance(asked, str):
            asked = unicodedata.normalize("NFC", asked).replace("\xa0", " ")
        if self.turns or self.files:
            asked = [asked, *(turn.input for turn in self.turns), *(file.name for file in self.all_files)]
        return digest([asked, self.user] if self.user else asked)[:10]

    @property
    def given_id(self) -> str:
        """Ten digits are a user's own number far more often than a digest."""
        return self.id if self.id.isdigit() and self.id != self._made_up_id() else given_id(self.id)

    @property
    def label(self) -> str:
        """For a page with one line for the task: its text, after its id if the user gave one."""
        return ": ".join(filter(None, [shorten(self.given_id, 40), shorten(self.text, 70)])) or self.id

    @property
    def mention(self) -> str:
        """For a message or a note. No erasure reaches those, so they never quote a conversation."""
        return self.id if self.given_id or self.from_conversation else self.label

    @property
    def messages(self) -> list[Message]:
        """What the agent is given before its first reply."""
        if self.user and not self.input and not self.turns:
            return []  # The simulated user begins.
        if isinstance(self.input, str):
            text = self.input or (self.turns[0].input if self.turns else "")
            return [Message(role="user", content=text, files=self.files)]
        asking = [message for message in self.input if message.role == "user"][-1:] or self.input[-1:]
        return [m.model_copy(update={"files": self.files}) if m is asking[0] else m for m in self.input]

    @property
    def later_turns(self) -> list[Turn]:
        return self.turns if self.input else self.turns[1:]

    @property
    def all_files(self) -> list[Attachment]:
        return [*self.files, *(file for turn in self.turns for file in turn.files)]

    def expected_by_turn(self) -> list[str | None]:
        """One for each reply. The task's own is for the last, unless that turn has one."""
        expected = [*([None] if self.input or not self.turns else []), *(t.expected for t in self.turns)]
        return [*expected[:-1], expected[-1] or self.expected]

    @property
    def final_expected(self) -> str | None:
        return self.expected_by_turn()[-1]

    @property
    def is_replay(self) -> bool:
        return bool(self.from_conversation and self.from_conversation.is_replay)

    def as_replay(self) -> Self:
        """A copy that is graded even if nothing is expected of it."""
        source = self.from_conversation and self.from_conversation.model_copy(update={"is_replay": True})
        return self.model_copy(update={"from_conversation": source})

    @property
    def is_erased(self) -> bool:
        return bool(self.from_conversation and self.from_conversation.is_erased)

    @property
    def awaits_expected(self) -> bool:
        """It was drafted from a conversation, and no person has said yet what should have happened."""
        said = any(text and text.strip() for text in self.expected_by_turn())
        own_checks = any(not check.only_forbids for check in self.checks)
        is_draft = self.from_conversation and not (self.is_replay or self.is_erased)
        return bool(is_draft and not (said or self.expected_state or own_checks))

    @property
    def reference(self) -> str | None:
        """All that is expected, as one text for a judge or a reviewer."""
        if self.derived and self.derived.should:
            return RIGHT_BEHAVIOUR[self.derived.should]
        if self.user:
            expected = self.model_copy(update={"user": None}).reference
            return f"The user's goal: {self.user}" + (f"\n\n{expected}" if expected else "")
        lines = [f"Turn {number}: {turn}" for number, turn in enumerate(self.expected_by_turn(), 1) if turn]
        if self.turns and self.turns[-1].expected and self.expected:
            lines.append(f"In all: {self.expected}")
        return "\n".join(lines) if any(turn.expected for turn in self.turns) else self.expected

    def script(self) -> list[tuple[Message, str | None]]:
        """Each thing that the user says, and the answer expected to it."""
        first = Message(role="user", content=self.text, files=self.files)
        said = [first, *(turn.message for turn in self.later_turns)]
        return list(zip(said, self.expected_by_turn(), strict=True))

    @property
    def text(self) -> str:
        """The last thing that the user says before the agent's first reply, or else their goal."""
        said = (message.content for message in reversed(self.messages) if message.role == "user")
        return next(said, self.user or "")

    def search_text(self) -> str:
        words = [self.id, *(message.content for message in self.messages), self.expected or "", *self.tags]
        words += [text or "" for turn in self.turns for text in (turn.input, turn.expected)]
        words += [self.user or "", *(file.name for file in self.all_files)]
        return searchable("\n".join(words))

    def fingerprint(self) -> str:
        """Changes when the task asks or expects something else, but not when it is only relabelled."""
        content = self.dump()
        for label in ("id", "tags", "difficulty", "risk", "lock", "from_conversation"):
            content.pop(label, None)
        if self.is_replay:
            content.pop("state", None)  # A recording of what was asked already.
        return digest({key: value for key, value in content.items() if value})


def _keep_other_keys(given: Any) -> Any:
    """As a file's other columns are kept. A key that looks like a misspelt field is left to be refused."""
    if not isinstance(given, dict) or not isinstance(metadata := given.get("metadata", {}), dict):
        return given
    others = {
        key: value
        for key, value in given.items()
        if key not in Task.model_fields
        and not get_close_matches(str(key).lower()[:200], Task.model_fields, cutoff=0.8)
    }
    return {key: given[key] for key in given if key not in others} | {"metadata": others | metadata}


GivenTask = Annotated[Task, BeforeValidator(_keep_other_keys)]
