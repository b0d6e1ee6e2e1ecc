"""The geometry of line charts of rates. templates/parts/line_chart.html draws them, with no script."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evalhub.stats.intervals import Estimate

WIDTH, HEIGHT = 600, 270
LEFT, RIGHT, TOP, BOTTOM = 46, 586, 12, 238
MAX_TICKS = 10


@dataclass(frozen=True)
class Line:
    name: str
    look: str  # A class of the stylesheet: "main", "second" or "guide". A guide has no band and no dots.
    estimates: Sequence[Estimate | None]


def line_chart(title: str, labels: Sequence[str], lines: Sequence[Line]) -> dict[str, Any]:
    """Rates from 0 to 1 over evenly spaced labels. A missing estimate leaves a gap."""
    step = (RIGHT - LEFT - 40) / max(len(labels) - 1, 1)
    xs = [round(LEFT + 20 + place * step, 1) for place in range(len(labels))]
    every = max(1, math.ceil(len(labels) / MAX_TICKS))
    return {
        "title": title,
        "box": {"width": WIDTH, "height": HEIGHT, "left": LEFT, "right": RIGHT, "bottom": BOTTOM},
        "levels": [{"y": _y(level / 4), "value": level / 4} for level in range(5)],
        "ticks": [{"x": x, "label": label} for x, label in list(zip(xs, labels, strict=True))[::every]],
        "lines": [_drawn(line, xs, labels) for line in lines],
    }


def _y(rate: float) -> float:
    return round(BOTTOM - rate * (BOTTOM - TOP), 1)


def _drawn(line: Line, xs: list[float], labels: Sequence[str]) -> dict[str, Any]:
    runs: list[list[tuple[float, Estimate]]] = [[]]
    dots = []
    for x, label, estimate in zip(xs, labels, line.estimates, strict=True):
        if estimate:
            runs[-1].append((x, estimate))
            dots.append({"x": x, "y": _y(estimate["value"]), "label": label, "estimate": estimate})
        else:
            runs.append([])
    path = band = ""
    for run in filter(None, runs):
        path += "M" + "L".join(f"{x} {_y(estimate['value'])}" for x, estimate in run)
        edge = [(x, e["high"]) for x, e in run] + [(x, e["low"]) for x, e in reversed(run)]
        band += "M" + "L".join(f"{x} {_y(rate)}" for x, rate in edge) + "Z"
    is_guide = line.look == "guide"
    return {
        "name": line.name,
        "look": line.look,
        "path": path,
        "band": "" if is_guide else band,
        "dots": [] if is_guide else dots,
    }
