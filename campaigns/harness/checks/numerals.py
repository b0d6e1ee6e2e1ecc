"""Finds the numbers in a text, and reads them as the task's language writes them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from campaigns.harness.checks.languages import decimal_sign, is_turkish
from evalhub.text import searchable

MAX_LENGTH = 100

_POWERS = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_TURKISH_POWERS = _POWERS | {"bin": 3, "milyon": 6, "milyar": 9, "trilyon": 12}
_NUMERAL = r"""
    \d{1,4}[-/.]\d\d?[-/.]\d{4}(?!\d) | \d{4}[-/.]\d\d[-/.]\d\d(?!\d) | \d\d?(?::\d\d)+   # A date or time,
  | [a-z](?<!\b(?:usd|eur|gbp|try))(?<!\btl)-?\d[\da-z]*                                 # or a code: skipped.
  | (?P<minus>(?<![\da-z%%)])[-−–][$€£₺%%]?)?
    (?P<digits>(?:\d{1,3}(?:[%s]\d{3}(?!\d))+|\d+|(?<![\w.])\.\d+)(?:[.,]\d+)*)
    (?:e(?P<exponent>[-+]?\d{1,3})(?!\d) | /(?P<divisor>[1-9]\d{0,8})(?![\d/]))?
    (?:\ ?(?P<scale>%s)(?:d[iu]r)?\b)?
"""
_GROUPING = "'’\u00a0\u202f\u2009"
_STYLES = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?"),
    ",": re.compile(r"(\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?"),
}


@dataclass(frozen=True)
class Numeral:
    text: str
    start: int
    value: Decimal
    doubts: tuple[Decimal, ...]  # What else the writer may have meant.


def find_numerals(text: str, language: str | None, *, maybe_plain: bool = False) -> Iterator[Numeral]:
    """`maybe_plain`: the text may be a number that a program wrote, with a point in any language."""
    sign = decimal_sign(language)
    powers = _TURKISH_POWERS if is_turkish(language) else _POWERS
    grouping = _GROUPING + (" " if sign == "," else "")
    for found in re.finditer(_NUMERAL % (grouping, "|".join(powers)), text, re.X | re.I):
        if not found["digits"] or len(found[0]) > MAX_LENGTH:
            continue
        digits = re.sub(f"[{grouping}]", "", found["digits"])
        readings = _readings(digits, sign or ".")
        if not readings:  # A list such as 1,2,3. With points it is a version or an address.
            items = [item for item in digits.split(",") if item.isdigit()]
            yield from (Numeral(item, found.start(), Decimal(item), ()) for item in items)
            continue
        if sign and not (maybe_plain and "," not in digits):
            readings = readings[:1]
        bare = [Decimal(f"{(found['minus'] and '-') or ''}{r}e{found['exponent'] or 0}") for r in readings]
        values = bare
        if found["scale"] or found["divisor"]:
            scale = Decimal(10) ** powers.get(searchable(found["scale"] or ""), 0) / int(
                found["divisor"] or 1
            )
            values = [value * scale for value in bare] + bare
        yield Numeral(found[0], found.start(), values[0], tuple(v for v in values if v != values[0]))


def _readings(digits: str, preferred: str) -> list[str]:
    """The number with each decimal sign under which it is well formed, the preferred one first."""
    forms = (_STYLES[sign].fullmatch(digits) for sign in sorted(_STYLES, key=lambda sign: sign != preferred))
    return [re.sub("[.,]", "", form[1]) + (f".{form[2]}" if form[2] else "") for form in forms if form]
