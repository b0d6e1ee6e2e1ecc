"""What the text of a cell means."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

from evalhub.files.json_stream import SpelledNumber
from evalhub.text import as_text, json_or_text, searchable, shorten

_SPACES = " \xa0"
_FORMULA = re.compile(r"(?![-+]?[0-9.]+\Z)[=+\-@\t\r]")
_NO_NUMBER = {"", "-", "–", "—", "n/a", "#n/a", "na", "nan", "null", "none"}


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """A column's name without case, accents, spacing, or the “(2)” that marks a repeat."""
    return "".join(filter(str.isalnum, searchable(re.sub(r" \(\d+\)$", "", name))))


def protect(text: str, *, formulas: bool) -> str:
    """Put an apostrophe before text that would be run as a formula, or lose the spaces around it."""
    bare = text.lstrip("'")
    return f"'{text}" if bare != bare.strip(_SPACES) or (formulas and _FORMULA.match(bare)) else text


def unprotect(cell: str, *, formulas: bool) -> str:
    if cell.startswith("'") and protect(cell[1:], formulas=formulas) == cell:
        return cell[1:]
    return cell.strip(_SPACES)


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def cell_text(value: Any) -> str:
    return value.spelling if isinstance(value, SpelledNumber) else as_text(value)


def cell_json(value: Any) -> Any:
    """The list or mapping that a cell spells as JSON. Any other value comes back as it is."""
    return json_or_text(value) if isinstance(value, str) and value.lstrip().startswith(("[", "{")) else value


def cell_number(value: Any, unit: str = "") -> float | None:
    """A number with either decimal mark, and perhaps the unit (a pattern). Raises ValueError."""
    typed = as_text(value)
    text = "".join(unicodedata.normalize("NFKC", typed[:100]).lower().split())
    if text in _NO_NUMBER:
        return None
    text = re.sub(f"^(?:{unit})|(?:{unit})$", "", text)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"“{typed}” could be {text.replace(',', '.')} or {text.replace(',', '')}; write one")
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", text):
        text = text.replace(",", "")
    elif re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+,\d+", text):
        text = text.replace(".", "")
    is_marked = any(sign.isdigit() and not sign.isdecimal() for sign in typed[:100])  # 0.8¹ is not 0.81.
    if is_marked or len(typed) > 100 or not re.fullmatch(r"-?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?", text):
        raise ValueError(f"“{shorten(typed, 40)}” is not a number")
    return float(text.replace(",", "."))


class DecimalMarks:
    """The numbers of one table. Where its decimal mark is a comma, “1.500” may well be 1500."""

    def __init__(self) -> None:
        self.with_comma = self.in_doubt = ""

    def note(self, value: Any) -> None:
        """Raises ValueError once it has met both kinds, in either order."""
        if not isinstance(value, str):
            return
        digits = re.sub(r"[^\d.,]", "", value[:100])
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits):
            self.in_doubt = digits
        elif re.search(r",\d+$", digits) and not re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", digits):
            self.with_comma = digits
        if self.with_comma and self.in_doubt:
            whole, fraction = self.in_doubt.replace(".", ""), self.in_doubt.replace(".", ",")
            raise ValueError(
                f"“{self.with_comma}” has a decimal comma, so “{self.in_doubt}” could be {whole} or "
                f"{fraction}. Write the numbers with one decimal mark, and none between thousands"
            )
