"""How figures are written, on pages and in the terminal alike. Missing is a dash, never 0."""

import math
from datetime import date
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The command line uses this module, and starts faster without numpy.
    from evalhub.stats.intervals import Estimate

DASH = "–"
CHANGES = {"broke": "Broke", "became_flaky": "Became flaky", "fixed": "Fixed", "partly_fixed": "Partly fixed"}
VERDICTS = {"better": "better", "worse": "worse", "unclear": "no clear difference"}


def tipped(number: float) -> float:
    """So that a half rounds away from zero, as in a spreadsheet. Python would make 22.5 into 22."""
    return number + math.copysign(1e-11, number)


def percent(fraction: float | None, digits: int = 0) -> str:
    """Never rounds to 0% or 100% what is not exactly that: for reliability the difference is the point."""
    if fraction is None:
        return DASH
    step, number = 10**-digits, tipped(fraction * 100)
    if fraction > 1e-14 and number < step / 2:
        return f"<{step:.{digits}f}%"
    if 100 - step / 2 <= number < 100 - 1e-10:
        return f">{100 - step:.{digits}f}%"
    return f"{number:.{digits}f}%"


def digits_to_add_up(whole: float, *parts: float) -> int | None:
    """The decimals, 0 or 1, at which a sum of percentages still holds once rounded. None: at neither."""
    for digits in (0, 1):
        total, *shares = (round(tipped(share * 10 ** (2 + digits))) for share in (whole, *parts))
        if total == sum(shares):
            return digits
    return None


def points(difference: float | None, digits: int = 1) -> str:
    """A signed difference of two rates, in percentage points."""
    if difference is None:
        return DASH
    rounded = round(tipped(difference * 100), digits)
    return f"{rounded:+.{digits}f}".replace("-", "−") if rounded else f"{0:.{digits}f}"


def change_from(new: float | None, base: float | None) -> str:
    """The relative change of a cost or a time, or nothing where there is none to speak of."""
    return f"{points(new / base - 1, 0)}%" if base and new is not None else ""


def span(estimate: "Estimate | None", digits: int = 0) -> str:
    return f"{percent(estimate['low'], digits)} to {percent(estimate['high'], digits)}" if estimate else DASH


def money(dollars: float | None) -> str:
    if dollars is None:
        return DASH
    if dollars == 0:
        return "$0"
    if dollars < 0.000001:
        return "<$0.000001"
    return f"${dollars:,.2f}" if dollars >= 1 else f"${dollars:.{4 if dollars >= 0.001 else 6}f}"


def rough_money(dollars: float | None) -> str:
    """A forecast, to two significant digits: more would promise what it cannot know."""
    if dollars is None or dollars < 0.000001:
        return money(dollars)
    rounded = float(f"{dollars:.2g}")
    if rounded >= 10:
        return f"${rounded:,.0f}"
    whole, _, decimals = f"{rounded:.7f}".rstrip("0").partition(".")
    return f"${whole}.{decimals:0<2}"


def day_and_month(day: date) -> str:
    return f"{day.day} {day:%b}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return DASH
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
