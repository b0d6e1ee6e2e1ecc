"""A reply that comes as server-sent events."""

import re
from collections import Counter
from typing import Any, Literal, NamedTuple

from pydantic import Field, model_validator

from campaigns.harness.templates import WHOLE_REPLY, find
from evalhub.outbound.client import BadReply
from evalhub.schema import Name, Schema
from evalhub.text import json_or_text, shorten, storable
from evalhub.transcripts.dialects import spoken_text

USUAL_END = "[DONE]"
_FAILURES = ("error", "response.failed", "response.incomplete")


class Event(NamedTuple):
    name: str
    text: str
    data: Any  # The text as JSON, if it is.
    is_whole: bool = True

    def is_called(self, name: str) -> bool:
        """Many servers name an event only inside its data."""
        fields = self.data if isinstance(self.data, dict) else {}
        return name in (self.name, fields.get("type"), fields.get("event"))

    def is_failure(self, is_last: bool) -> bool:
        """Earlier in a stream, an error among other fields may be a tool's, which the agent got over."""
        fields = self.data if isinstance(self.data, dict) else {}
        if fields.get("error") and (is_last or len(fields) == 1):
            return True
        match fields.get("choices"):
            case [{"finish_reason": "error"}, *_]:
                return True
        return any(map(self.is_called, _FAILURES))


class Stream(Schema):
    """The paths of the answer, the steps and the thread's id are then read in each event's data."""

    event: Name | None = Field(
        None, title="Only events named", description="Those that carry the answer. Empty for all."
    )
    pieces: Literal["join", "last"] = Field(
        "join",
        title="The answer is",
        json_schema_extra={"labels": {"join": "All the pieces, joined", "last": "The last piece"}},
    )
    end: Name | None = Field(
        None,
        title="It ends with",
        description="The name or the data of its closing event. A stream without it has broken off.",
        examples=[USUAL_END],
    )

    @model_validator(mode="before")
    @classmethod
    def _read_the_short_form(cls, data: Any) -> Any:
        if isinstance(data, str) and data != "sse":
            raise ValueError("must be “sse”, or a mapping with any of event, pieces and end")
        return {} if data == "sse" else data

    def check_whole(self, events: list[Event], body: str) -> None:
        if not events:
            raise BadReply(
                f"The reply holds no server-sent event: {shorten(body, 200) or 'it is empty'}. "
                "Check that the request asks for a stream."
            )
        last = len(events) - 1 - self._is_the_end(events[-1])
        for place, event in enumerate(events):
            if event.is_failure(place >= last):
                raise BadReply(f"The stream reported an error: {shorten(event.text, 300)}")
        if self.end and not any(map(self._is_the_end, events)):
            raise BadReply(f"The stream broke off before “{self.end}”. It held {summary(events)}.")
        if not events[-1].is_whole and not self._is_the_end(events[-1]):
            raise BadReply(f"The stream broke off within an event: {shorten(events[-1].text, 200)}")

    def _is_the_end(self, event: Event) -> bool:
        marker = self.end or USUAL_END
        return event.is_called(marker) or event.text.strip() == marker

    def answer(self, events: list[Event], path: str) -> str | None:
        chosen = [e for e in events if self.event in (None, e.name) and e.text.strip() != USUAL_END]
        if path == WHOLE_REPLY:
            chosen = [event for event in chosen if self.event or not self._is_the_end(event)]
            # A piece of plain text may happen to be JSON, such as “ 1.10”, and must stay as it is.
            are_quoted = all(isinstance(e.data, str) and e.data != e.text for e in chosen)
            found = [event.data if are_quoted else event.text for event in chosen]
        else:
            found = [piece for event in chosen if (piece := find(path, event.data)) is not None]
        if not found:
            return None
        return (
            spoken_text(found[-1])
            if self.pieces == "last"
            else "".join(spoken_text(p) for p in found if p != [])
        )


def read_events(body: str) -> list[Event]:
    """As the HTML standard reads them. Unlike a library's reader, it says which event was cut short."""
    events: list[Event] = []
    name, data = "", list[str]()
    *lines, rest = re.split(r"\r\n|\n|\r", body)
    for line in [*lines, rest] if rest else lines:
        field, _, value = line.partition(":")
        if field == "event":
            name = value.strip()
        elif field == "data":
            data.append(value.removeprefix(" "))
        elif not line and (data or name):
            events.append(_event(name, data))
            name, data = "", []
    return [*events, _event(name, data)._replace(is_whole=False)] if data or name else events


def _event(name: str, lines: list[str]) -> Event:
    text = storable("\n".join(lines))
    return Event(storable(name) or "message", text, json_or_text(text))


def summary(events: list[Event]) -> str:
    names = Counter(event.name for event in events).most_common(8)
    return ", ".join(f"{count:,} × “{shorten(name, 40)}”" for name, count in names)


def gather_steps(events: list[Event], path: str) -> Any:
    """An event may bring the next steps, or all of them so far."""
    steps: list[Any] | None = None
    for event in events:
        found = find(path, event.data)
        if found is not None:
            found, steps = found if isinstance(found, list) else [found], steps or []
            steps += found[len(steps) :] if found[: len(steps)] == steps else found
    return steps
