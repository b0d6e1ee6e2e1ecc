import unicodedata
from typing import Any, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from campaigns.harness.checks import AnyCheck
from evalhub.schema import Name, Schema
from evalhub.text import as_text, digest, searchable
from evalhub.transcripts.messages import Message


class Task(Schema):
    """One thing to ask of an agent. The input is empty only in imported results that did not record it."""

    id: str = Field("", max_length=500)
    input: str | list[Message] = ""
    expected: str | None = None
    tags: list[Name] = []
    difficulty: Name | None = None
    language: Name | None = None
    risk: Name | None = None
    checks: list[AnyCheck] = []
    metadata: dict[str, Any] = {}

    @field_validator("expected", mode="before")
    @classmethod
    def _expected_is_text(cls, value: Any) -> str | None:
        return as_text(value) or None

    @field_serializer("input")
    def _dump_input(self, value: str | list[Message]) -> str | list[dict[str, Any]]:
        return value if isinstance(value, str) else [message.dump() for message in value]

    @model_validator(mode="after")
    def _derive_id(self) -> Self:
        # From the input, so that it survives reordering.
        asked = self._dump_input(self.input)
        if isinstance(asked, str):
            asked = unicodedata.normalize("NFC", asked).replace("\xa0", " ")
        self.id = self.id.strip() or digest(asked)[:10]
        return self

    @property
    def messages(self) -> list[Message]:
        return [Message(role="user", content=self.input)] if isinstance(self.input, str) else self.input

    @property
    def text(self) -> str:
        """The last thing that the user says."""
        return next((message.content for message in reversed(self.messages) if message.role == "user"), "")

    def search_text(self) -> str:
        words = [self.id, *(message.content for message in self.messages), self.expected or "", *self.tags]
        return searchable("\n".join(words))

    def fingerprint(self) -> str:
        """Changes when the task asks or expects something else, but not when it is only relabelled."""
        content = self.dump()
        for label in ("id", "tags", "difficulty", "risk"):
            content.pop(label, None)
        return digest({key: value for key, value in content.items() if value})
