"""Bytes into text, a piece at a time."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import chardet

from evalhub.errors import Refusal
from evalhub.files.limits import MAX_RECORD_SIZE, MB, too_large
from evalhub.text import shorten

# What an upload page offers. Any other name that Python knows is accepted too.
ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-16": "UTF-16",
    "cp1254": "Turkish (Windows-1254)",
    "cp1252": "Western European (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp1253": "Greek (Windows-1253)",
    "cp1256": "Arabic (Windows-1256)",
    "gb18030": "Chinese (GB 18030)",
    "cp932": "Japanese (Shift JIS)",
    "cp949": "Korean (Windows-949)",
}

# Short texts don't tell Latin code pages apart, so one stands for them: Windows-1254 reads Western
# European text too, as it differs from Windows-1252 only in Icelandic letters and Ž.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_GUESSED = [*_UNICODE, "cp1254", "cp1251", "gb18030", "cp932", "cp949"]


@dataclass(frozen=True)
class TextFile:
    """Every reading starts at the top and keeps its own position, which `io.TextIOWrapper`s would share."""

    file: IO[bytes]
    encoding: str

    def pieces(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding)()
        lines = 1
        try:
            for number, block in enumerate(_blocks(self.file)):
                piece = decoder.decode(block)
                lines += piece.count("\n")
                yield piece if number else piece.removeprefix("\ufeff")
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                lines += error.object.count(b"\n", 0, error.start)
            raise Refusal(
                f"Line {lines} is not {self.encoding} text. Choose the file's encoding, or save it as UTF-8."
            ) from None

    def lines(self) -> Iterator[str]:
        rest = ""
        for piece in self.pieces():
            if len(rest) > MAX_RECORD_SIZE:
                raise too_large("A line of the file", MAX_RECORD_SIZE)
            if "\n" not in piece and "\r" not in piece:
                rest += piece
                continue
            *whole, rest = io.StringIO(rest + piece, newline="")
            yield from whole
        if rest:
            yield rest

    def first_character(self) -> str:
        return next(self.pieces(), "").lstrip()[:1]


def open_text(file: IO[bytes], encoding: str | None = None) -> TextFile:
    name = encoding or _guess_encoding(file)
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise Refusal(f"Unknown encoding “{shorten(name, 40)}”; try {', '.join(ENCODINGS)}.") from None
    return TextFile(file, codecs.lookup(name).name.removesuffix("-sig"))


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    position = file.seek(0)
    while block := file.read(MB):
        position += len(block)
        yield block
        file.seek(position)


def _guess_encoding(file: IO[bytes]) -> str:
    guess = chardet.detect(_telling_part(file), include_encodings=_GUESSED, no_match_encoding="utf-8")
    return guess["encoding"] or "utf-8"


def _telling_part(file: IO[bytes]) -> bytes:
    """Plain ASCII says nothing about the encoding, so start shortly before the first other byte."""
    for number, block in enumerate(_blocks(file)):
        if (b"\0" in block or not block.isascii()) and (other := re.search(rb"[^\x01-\x7f]", block)):
            file.seek(max(0, number * MB + other.start() - 200))
            return file.read(64 * 1024)
    return b""
