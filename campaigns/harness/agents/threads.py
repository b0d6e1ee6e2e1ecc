"""An agent that keeps the history itself, under an id that it gives out."""

from typing import Any
from urllib.parse import quote

from pydantic import Field

from campaigns.harness.templates import JsonTemplate, Path, find
from evalhub.outbound.client import BadReply
from evalhub.outbound.endpoints import THREAD_ID
from evalhub.schema import ADVANCED, Schema
from evalhub.text import as_text, shorten

NO_THREAD_ID = "The reply has no thread id"
MAX_ID_LENGTH = 1000


class Thread(Schema):
    """Each try gets its own. Write {{ thread_id }} in the URL, the headers or the request body."""

    id: Path = Field(
        title="Where its id is",
        description="A path in the reply to the opening request, or else in the agent's replies.",
        examples=["thread_id"],
    )
    open: str | None = Field(
        None,
        title="Opening request",
        description="Where to POST before the first message, if anywhere.",
        examples=["/threads"],
    )
    request: JsonTemplate | None = Field(
        None, title="Body of the opening request", examples=["{}"], json_schema_extra=ADVANCED
    )
    later_url: str | None = Field(
        None,
        title="URL of later turns",
        description="If only the first message goes to the agent's URL.",
        examples=["/chats/{{ thread_id }}/messages"],
        json_schema_extra=ADVANCED,
    )

    def find_id(self, documents: list[Any], reply: str) -> str | int:
        found = next((id for data in documents if (id := find(self.id, data)) not in (None, "")), None)
        if found is None:
            raise BadReply(f"{NO_THREAD_ID} at “{self.id}”: {shorten(reply, 200)}. Mend the id's path.")
        text = as_text(found)
        if (
            type(found) not in (str, int)
            or len(text) > MAX_ID_LENGTH
            or not text.isprintable()
            or "{{" in text
        ):
            raise BadReply(f"What the reply has at “{self.id}” is not a thread's id: {shorten(text, 200)}")
        return found


def url_with(url: str, thread_id: str | int | None) -> str:
    return THREAD_ID.sub(quote(as_text(thread_id), safe=""), url)


def headers_with(headers: dict[str, str], thread_id: str | int | None) -> dict[str, str]:
    """Until there is an id, a header that needs it is left out."""
    return {
        name: THREAD_ID.sub(lambda _: as_text(thread_id), value)
        for name, value in headers.items()
        if thread_id is not None or not THREAD_ID.search(value)
    }


def without_id(template: Any) -> Any:
    """The body of a first message. Most servers refuse an empty id, and start a thread when there is none."""
    if isinstance(template, list):
        return [without_id(item) for item in template]
    if isinstance(template, dict):
        return {
            key: without_id(item)
            for key, item in template.items()
            if not (isinstance(item, str) and THREAD_ID.fullmatch(item))
        }
    return template
