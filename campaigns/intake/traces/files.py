"""Files of conversations, each record recognised by its content."""

from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

from campaigns.intake.formats.source import reading
from campaigns.intake.traces import langfuse, otlp
from campaigns.intake.traces.chat import Chat
from campaigns.intake.traces.dialects import first
from campaigns.intake.traces.span import Span
from evalhub.errors import Refusal
from evalhub.files.decoding import open_text
from evalhub.files.json_stream import JsonStream
from evalhub.files.limits import MAX_FILE_BYTES, check_size, starts_with
from evalhub.text import digest, shorten

FORMATS = "OTLP JSON, a list of spans, a Langfuse export or OpenAI chat JSON Lines"


def read_traces(file: IO[bytes]) -> Iterator[Span]:
    """Stream a file's spans. A Refusal can come after some of them, so store them in one transaction."""
    check_size(file, MAX_FILE_BYTES)
    if starts_with(file, b"\x1f\x8b") or starts_with(file, b"PK\x03\x04"):
        raise Refusal(f"The file is compressed, or a workbook. It should be {FORMATS}, unpacked.")
    stream = JsonStream(open_text(file))
    if stream.peek() not in ("{", "["):
        raise Refusal(f"The file is not JSON. It should be {FORMATS}.")
    chats: Counter[str] = Counter()
    for number, record in enumerate(_records(stream), 1):
        with reading(f"record {number}"):
            yield from _spans(record, chats)


def _records(stream: JsonStream) -> Iterator[Any]:
    while stream.peek():
        for record in stream.items() if stream.peek() == "[" else [stream.value()]:
            # A page of an API's list.
            page = first(record, "data", "spans") if isinstance(record, dict) else None
            yield from page if isinstance(page, list) else [record]


def _spans(record: Any, chats: Counter[str]) -> list[Span]:
    keys = record.keys() if isinstance(record, dict) else set()
    if keys & {"resourceSpans", "resource_spans", "batches"}:
        export = otlp.read_json(record)
        if export.rejections:
            raise ValueError(export.rejections[0].rstrip("."))
        return export.spans
    if keys & {"span_id", "spanId"} or ("context" in keys and "start_time" in keys):
        return [otlp.json_span(record, {})]
    if "messages" in keys:
        given = {name: record[name] for name in Chat.model_fields if record.get(name) is not None}
        chat = Chat.model_validate({"conversation_id": record.get("id") or None} | given)
        chats[content := digest(given)] += 1  # Two users may well say the same.
        return [chat.span(salt=chats[content])]
    if keys and langfuse.recognises(record):
        return langfuse.read(record)
    found = f"it has the keys {shorten(', '.join(keys), 80)}" if keys else "it is not a JSON object with keys"
    raise ValueError(f"{found}. The file should be {FORMATS}")
