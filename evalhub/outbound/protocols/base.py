from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field
from yarl import URL

from evalhub.outbound.client import BadReply, ProviderFault, Request
from evalhub.outbound.endpoints import Endpoint
from evalhub.schema import ADVANCED, Name, Schema
from evalhub.transcripts.messages import Message


class ModelSettings(Endpoint):
    """Only what the user set is sent: newer models refuse even the default of some parameters."""

    model: Name = Field(description="Its name at the provider.")
    temperature: float | None = Field(None, ge=0, le=2, json_schema_extra=ADVANCED)
    max_tokens: int | None = Field(None, gt=0, title="Longest reply, in tokens", json_schema_extra=ADVANCED)
    parameters: dict[str, Any] = Field(
        {},
        title="Other parameters",
        description="JSON that is added to each request.",
        examples=['{"reasoning_effort": "low"}'],
        json_schema_extra=ADVANCED,
    )

    def route(self, path: str) -> str:
        """The base URL with `path` added, unless the user gave the whole of it."""
        url = URL(self.url)
        return str(url.with_path(url.path.rstrip("/").removesuffix(path) + path, keep_query=True))


class Tool(Schema):
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: str = ""
    parameters: dict[str, Any] = Field(
        {"type": "object", "properties": {}}, description="A JSON Schema of its arguments."
    )


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    reply_schema: dict[str, Any] | None = None  # Asks for JSON of this shape.


class Unfinished(BadReply):
    """The model gave no answer, yet what it did write is paid for."""

    def __init__(self, reason: str, message: Message) -> None:
        super().__init__(reason)
        self.message = message


class BrokeOff(Unfinished, ProviderFault):
    """The provider answered 200, and told of a fault of its own in the body. It counts as a 5xx."""


@dataclass(frozen=True)
class ModelProtocol:
    title: str
    usual_url: str
    key_header: Callable[[str], str]  # The header that takes the key, at this URL.
    write: Callable[[ModelSettings, Prompt], Request]
    read: Callable[[Any], Message]  # May fail in any way on a reply of another shape.


def without_none(body: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in body.items() if value is not None}
