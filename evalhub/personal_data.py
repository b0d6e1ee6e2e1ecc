"""Finds personal data that has a form or a checksum. Names and street addresses have neither."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from phonenumbers import SUPPORTED_REGIONS, PhoneNumberMatcher
from stdnum import iban, luhn
from stdnum.tr import tckimlik

EMAIL = "e-mail address"

_EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]{1,64}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}")
_IBAN = re.compile(r"(?<![A-Za-z0-9])(?=([A-Za-z]{2}[0-9]{2}(?:[ \xa0-]?[A-Za-z0-9]){11,30}))")
_CARD = re.compile(
    r"(?<![^\W_])(?<![0-9][.,])(?=[2-6]|9792)"
    r"(?:[0-9]{13,19}|[0-9]{4}([ \xa0.-])(?:[0-9]{4}\1[0-9]{4}\1[0-9]{4}|[0-9]{6}\1[0-9]{4,5}))(?![^\W_])"
)
_TURKISH_ID = re.compile(
    r"(?<![^\W_])(?<!\+)(?<![0-9][.,])[1-9][0-9]{2} ?[0-9]{3} ?[0-9]{3} ?[0-9]{2}(?![^\W_])"
)
_USUAL_REGIONS = {"en": ["US", "GB"]}


def _compact(text: str) -> str:
    return re.sub(r"[ \xa0().-]", "", text).upper()


@dataclass(frozen=True)
class Found:
    kind: str
    start: int
    end: int
    value: str  # The same however it is spelt.

    @property
    def hint(self) -> str:
        """Enough to find it by, without repeating it."""
        return (
            f"{self.value[0]}…@{self.value.partition('@')[2]}"
            if self.kind == EMAIL
            else f"…{self.value[-4:]}"
        )

    def is_in(self, text: str) -> bool:
        if self.kind == EMAIL:
            return any(found.value == self.value for found in _by_pattern(text) if found.kind == EMAIL)
        return self.value in _compact(text)


def find_personal_data(text: str, language: str | None = None) -> list[Found]:
    """In order, none overlapping. The language says whose phone numbers need no country code."""
    taken, kept = bytearray(len(text)), []
    for found in (*_by_pattern(text), *_phones(text, language)):
        if not any(taken[found.start : found.end]):
            taken[found.start : found.end] = b"\1" * (found.end - found.start)
            kept.append(found)
    return sorted(kept, key=lambda found: found.start)


def _by_pattern(text: str) -> Iterator[Found]:
    for match in _EMAIL.finditer(text):
        yield Found(EMAIL, *match.span(), match[0].lower().lstrip("_"))
    for match in _IBAN.finditer(text):
        # The pattern runs on into the next words, so try each place at which it could end.
        for word in re.finditer(r"\w+", match[1]):
            if word.end() >= 15 and iban.is_valid(match[1][: word.end()], check_country=False):
                yield Found(
                    "IBAN", match.start(), match.start() + word.end(), _compact(match[1][: word.end()])
                )
    for kind, pattern, checksum in [("card number", _CARD, luhn), ("identity number", _TURKISH_ID, tckimlik)]:
        for match in pattern.finditer(text):
            if checksum.is_valid(_compact(match[0])):
                yield Found(kind, *match.span(), _compact(match[0]))


def _phones(text: str, language: str | None) -> Iterator[Found]:
    tags = re.split(r"[-_]", (language or "en").lower())
    named = [tag.upper() for tag in reversed(tags) if tag.upper() in SUPPORTED_REGIONS]
    for region in dict.fromkeys([*(named[:1] or _USUAL_REGIONS.get(tags[0], [])), "TR"]):
        for match in PhoneNumberMatcher(text, region, max_tries=sys.maxsize):
            # A bare run of digits is more often an order's number.
            if not match.raw_string.isdigit() or match.raw_string.startswith("0"):
                yield Found("phone number", match.start, match.end, str(match.number.national_number))
