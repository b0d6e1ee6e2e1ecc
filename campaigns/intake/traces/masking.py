"""Replaces personal data in two steps, because a span may arrive before its conversation is known.

A value is first *sealed* as a keyed digest, which is safe to store. Once the conversation is known, each
seal is *numbered*, so that one value reads as “[email 1]” throughout.
"""

import hmac
import json
import re
from collections import Counter
from typing import Any

from campaigns.intake.traces.span import Span, name_of
from evalhub.personal_data import EMAIL, find_personal_data, follows_phone_label, may_hold_personal_data

LABELS = {
    EMAIL: "email",
    "phone number": "phone",
    "card number": "card",
    "IBAN": "iban",
    "identity number": "id",
}

SHORTEST_VALUE = 7

_SEAL = re.compile(rf"⟦({'|'.join(LABELS.values())}):[0-9a-f]{{16}}⟧")
PLACEHOLDER = re.compile(rf"\[({'|'.join(LABELS.values())}) \d+\]")
_ESCAPE = re.compile(r"\\[nrt]")
_JSON_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[0-9.eE+-]++')


class Sealer:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._tools: tuple[Any, Any] = [], []
        self._done: dict[str, str] = {}  # Every model call repeats the conversation so far.

    def digest(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(errors="replace"), "sha256")[:16].hex()

    def span(self, span: Span) -> None:
        """The names of models and tools, and calls' ids, are the code's and stay as they are."""
        if span.kind == "agent":  # It may go by its trace's title, which may say whom it served.
            span.name = name_of(numbered(self.text(span.name), []))
        span.error = self.text(span.error)
        if span.tools and span.tools != self._tools[0]:  # Most calls are offered the same.
            self._tools = span.tools, self.value(span.tools)
        span.tools = self._tools[1] if span.tools else []
        for said in (*span.inputs, *span.outputs):
            said["content"] = self.text(said["content"])
            if "reasoning" in said:
                said["reasoning"] = self.text(said["reasoning"])
            for call in said.get("tool_calls", ()):
                call["arguments"] = self.text(call["arguments"])

    def text(self, text: str) -> str:
        if text not in self._done:
            if "\\u" not in text and not may_hold_personal_data(text):
                self._done[text] = text
            else:
                self._done[text] = (
                    _JSON_VALUE.sub(self._json_value, text) if _is_json(text) else self._plain(text)
                )
        return self._done[text]

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self.value(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _json_value(self, match: re.Match[str]) -> str:
        """Value by value, so that JSON stays JSON and the rest keeps its spelling."""
        if len(match[0]) < SHORTEST_VALUE:
            return match[0]
        is_text = match[0].startswith('"')
        value = json.loads(match[0], strict=False) if "\\" in match[0] else match[0].strip('"')
        if value.isdigit() and follows_phone_label(match.string, match.start()):  # Its key says what it is.
            sealed = self._plain(f"phone {value}").removeprefix("phone ")
        else:
            sealed = self.text(value) if is_text else self._plain(value)
        return match[0] if sealed == value else json.dumps(sealed, ensure_ascii=False)

    def _plain(self, text: str) -> str:
        pieces, place = [], 0
        for found in find_personal_data(_ESCAPE.sub("\n\n", text)):
            pieces += [text[place : found.start], f"⟦{LABELS[found.kind]}:{self.digest(found.value)[:16]}⟧"]
            place = found.end
        return "".join(pieces) + text[place:]


def _is_json(text: str) -> bool:
    if text.lstrip()[:1] not in ("{", "[", '"'):
        return False
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def numbered(value: Any, seals: list[str]) -> Any:
    """`seals` are those that the conversation has met so far, in order. New ones are added to it."""
    numbers: dict[str, int] = {}
    counts: Counter[str] = Counter()

    def number(seal: str) -> None:
        kind = seal.partition(":")[0]
        numbers[seal] = counts[kind] = counts[kind] + 1

    def placeholder(seal: re.Match[str]) -> str:
        if seal[0] not in numbers:
            seals.append(seal[0])
            number(seal[0])
        return f"[{seal[1]} {numbers[seal[0]]}]"

    for seal in seals:
        number(seal)
    text = json.dumps(value, ensure_ascii=False)
    return json.loads(_SEAL.sub(placeholder, text)) if "⟦" in text else value
