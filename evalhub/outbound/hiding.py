"""Secrets taken out of a reply, also where it escapes one or sends it in pieces, as a stream does."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from evalhub.text import dump_json, storable

# A shorter key is a placeholder such as "none", and hiding that word would change what the agent said.
SHORTEST_HIDDEN_SECRET = 8

_PARTS = re.compile(
    r"^event:(?P<event>[^\r\n]*)"
    r'|^data: ?+(?:(?=[{\["])|(?P<plain>[^\r\n]*))'
    r'|(?P<quoted>"(?:[^"\\\r\n]++|\\.)*+"?)(?P<colon>\s*:)?',
    re.MULTILINE,
)


@dataclass(slots=True)
class _Piece:
    """A JSON string, or an event's plain data."""

    span: tuple[int, int]
    text: str
    is_quoted: bool
    has_changed: bool = False


def hide_secrets(reply: str, names: Mapping[str, str]) -> str:
    """`names` gives each secret's name, which takes its place. The rest of the reply stays as it is."""
    marks = {secret: f"‹{name}›" for secret, name in names.items() if len(secret) >= SHORTEST_HIDDEN_SECRET}
    if not marks:
        return reply
    for secret, mark in marks.items():
        reply = reply.replace(secret, mark)
    pieces, runs = _read_pieces(reply)
    for run in runs:
        for secret, mark in marks.items():
            _hide_across(run, secret, mark)
    kept, end = [], 0
    for piece in pieces:
        if piece.has_changed:
            text = dump_json(storable(piece.text)) if piece.is_quoted else piece.text
            kept += [reply[end : piece.span[0]], text]
            end = piece.span[1]
    return "".join([*kept, reply[end:]])


def _read_pieces(reply: str) -> tuple[list[_Piece], list[list[_Piece]]]:
    """All pieces, and the runs that a reader may join: those under one key, in any event or in one kind."""
    pieces: list[_Piece] = []
    runs: dict[tuple[str, str], list[_Piece]] = defaultdict(list)
    event = key = ""
    for part in _PARTS.finditer(reply):
        if part["event"] is not None:
            event = part["event"].strip()
        elif part["colon"]:
            key = part["quoted"]
        else:
            key = key if part["quoted"] else ""
            if kind := part.lastgroup:
                pieces.append(piece := _Piece(part.span(kind), part[kind], is_quoted=False))
                if kind == "quoted":
                    with suppress(ValueError):
                        piece.text, piece.is_quoted = json.loads(piece.text), True
                for among in {"", event}:
                    runs[among, key].append(piece)
    return pieces, list(runs.values())


def _hide_across(run: list[_Piece], secret: str, mark: str) -> None:
    """The piece in which the secret starts gets the mark, and the others lose their part of it."""
    joined = "".join(piece.text for piece in run)
    if secret not in joined:
        return
    letters, start = list(joined), 0
    for found in re.finditer(re.escape(secret), joined):
        letters[found.start() : found.end()] = [mark, *[""] * (len(secret) - 1)]
    for piece in run:
        end = start + len(piece.text)
        text, start = "".join(letters[start:end]), end
        if text != piece.text:
            piece.text, piece.has_changed = text, True
