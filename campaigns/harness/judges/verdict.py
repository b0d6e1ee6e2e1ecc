"""Reading a judge's reply. In doubt there is no verdict."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evalhub.text import as_text, storable

LONGEST_READ = 50_000  # Characters, from the reply's end.

_VERDICTS = {"pass": True, "fail": False}
_OBJECT_START = re.compile(r'\{\s*"')
_decoder = json.JSONDecoder(strict=False)  # Models break lines inside strings.


def read_verdict(reply: str, shown: str) -> tuple[bool, str] | None:
    """The verdict and its reason. An object that stands in what the judge was `shown` is only a quotation."""
    text = _after_thinking(reply)
    quotable = _squeezed(shown) if "verdict" in shown else ""
    own = [
        (found, start, end)
        for found, start, end in _objects(text)
        if "verdict" in found and _squeezed(text[start:end]) not in quotable
    ]
    if not own:
        return None
    verdicts = [_VERDICTS.get(as_text(found["verdict"]).strip().lower()) for found, _, _ in own]
    last, start, end = own[-1]
    is_last_word = not text[end:].strip("` \r\n")
    if verdicts[-1] is None or (len(set(verdicts)) > 1 and not is_last_word):
        return None
    reason = as_text(last.get("reason")) or text[:start].strip().removesuffix("json").rstrip("`")
    return verdicts[-1], storable(reason.strip())


def own_objects(reply: str, shown: str) -> list[dict[str, Any]]:
    """The JSON objects in a reply, without those that it only quotes."""
    text, quotable = reply[-LONGEST_READ:].rpartition("</think>")[2], _squeezed(shown)
    return [found for found, start, end in _objects(text) if _squeezed(text[start:end]) not in quotable]


def _after_thinking(reply: str) -> str:
    """A verdict among its thoughts is a draft. Some servers leave out the tag that opens them."""
    if reply.lstrip().startswith("<think>"):
        return reply.partition("</think>")[2][-LONGEST_READ:].strip()
    text = reply[-LONGEST_READ:].strip()
    thoughts, tag, rest = text.partition("</think>")
    is_in_a_reason = any(start < len(thoughts) < end for _, start, end in _objects(text))
    return rest if tag and not is_in_a_reason else text


def _objects(text: str) -> Iterator[tuple[dict[str, Any], int, int]]:
    """The outermost JSON objects, and where each starts and ends."""
    end = 0
    while opening := _OBJECT_START.search(text, end):
        try:
            found, end = _decoder.raw_decode(text, opening.start())
        except json.JSONDecodeError as broken:
            end = max(broken.pos, opening.end())  # What lies inside a broken object is not the answer.
        except (ValueError, RecursionError):
            return
        else:
            yield {key.lower(): value for key, value in found.items()}, opening.start(), end


def _squeezed(text: str) -> str:
    return re.sub(r"[\s\\]+", "", text)
