"""Users' patterns run on RE2, whose time is linear in the text whatever the pattern."""

from typing import Any

import re2

from evalhub.text import shorten, storable

# An i of either kind, or a piece of syntax in which a letter does not stand for itself.
_LETTER_I_OR_SYNTAX = re2.compile(
    r"(?s)\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\."
    r"|\(\?P?<[^>]*>|\(\?[a-zA-Z-]*[:)]"
    r"|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]"
    r"|[iİıI]"
)
_TURKISH_PAIRS = {letter: f"(?-i:[{pair}])" for pair in ("iİ", "ıI") for letter in pair}


def compile_pattern(pattern: str, *, case_sensitive: bool = True) -> Any:
    """Raises ValueError with the cause."""
    options = re2.Options()
    options.log_errors = False
    options.case_sensitive = case_sensitive
    try:
        return re2.compile(storable(pattern), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise ValueError(
            f"“{shorten(pattern, 60)}” is not an RE2 pattern ({shorten(cause, 80)}); "
            "RE2 has no lookarounds or backreferences"
        ) from None


def with_turkish_case(pattern: str) -> str:
    """RE2 pairs I with i when it ignores case, so spell out the Turkish pairs."""
    return str(_LETTER_I_OR_SYNTAX.sub(lambda found: _TURKISH_PAIRS.get(found[0], found[0]), pattern))
