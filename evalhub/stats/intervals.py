"""The interval behind every rate: a Bayesian bootstrap over tasks, matched to a Beta."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv
from typing_extensions import TypedDict  # pydantic cannot read typing's before Python 3.12.

TAILS = (0.025, 0.975)
MOST_TASKS = 1_000_000


class Estimate(TypedDict):
    value: float
    low: float
    high: float


def beta_shape(values: ArrayLike, prior: float = 0.5, copies: ArrayLike = 1) -> tuple[float, float]:
    """The Beta for the mean of values in [0, 1], with `prior` of an imaginary task at 0 and at 1.

    `copies` is the number of tasks that each value stands for.
    """
    x = np.asarray(values, dtype=float)
    times = np.full(x.size, copies, dtype=float)
    size = times.sum() + 2 * prior
    mean = ((x * times).sum() + prior) / size
    variance = (((x * x * times).sum() + prior) / size - mean * mean) / (size + 1)
    strength = mean * (1 - mean) / variance - 1
    return float(mean * strength), float((1 - mean) * strength)


def tidy(value: float) -> float:
    """Without the noise of float sums, which would put 0.8 under a bar of 0.8 or show 0 as -0."""
    return round(float(value), 12) + 0.0


def holding(value: float, low: float, high: float) -> Estimate:
    """An estimate whose interval is widened, if needed, to hold its value."""
    value = tidy(value)
    return {"value": value, "low": float(min(low, value)), "high": float(max(high, value))}


def estimate(values: ArrayLike, tails: tuple[float, float] = TAILS) -> Estimate | None:
    """The mean of per-task values in [0, 1] with its 95% interval; None without any."""
    x = np.asarray(values, dtype=float)
    if not x.size:
        return None
    low, high = betaincinv(*beta_shape(x), tails)
    return holding(x.mean(), low, high)


def best_lower_bound(tasks: int) -> float:
    """The interval's lower end when every trial of so many tasks passes. No higher bar can be proved."""
    return float(betaincinv(*beta_shape([1], copies=tasks), TAILS[0])) if tasks else 0.0


def tasks_to_decide(values: ArrayLike, bar: float) -> int | None:
    """The fewest tasks, with the same mix of values, whose interval lies on the mean's side of the bar.

    None when the mean is on the bar, or so near that MOST_TASKS would not do.
    """
    x = np.asarray(values, dtype=float)
    if not x.size or tidy(x.mean()) == bar:
        return None

    def decides(tasks: int) -> bool:
        low, high = betaincinv(*beta_shape(x, copies=tasks / x.size), TAILS)
        return bool(low >= bar if x.mean() >= bar else high < bar)

    if not decides(MOST_TASKS):
        return None
    return x.size + bisect_left(range(x.size, MOST_TASKS), True, key=decides)


def effective(weights: ArrayLike) -> NDArray[np.float64]:
    """The weights, scaled to add up to the effective size (ΣW)² / ΣW²."""
    w = np.asarray(weights, dtype=float)
    return w * (w.sum() / (w * w).sum())


def effective_counts(hits: ArrayLike, weights: ArrayLike) -> tuple[float, float]:
    """Hits and misses that add up to the effective size (ΣW)² / ΣW². Each hit is a part of its weight."""
    h, w = np.asarray(hits, dtype=float), np.asarray(weights, dtype=float)
    scale = w.sum() / (w * w).sum()
    return float(h.sum() * scale), float((w - h).sum() * scale)


def weighted_rate(groups: Sequence[tuple[int, int, float]]) -> Estimate | None:
    """From each group's hits, size and weight for a unit: Jeffreys' interval at the effective size."""
    total = sum(size * weight for _, size, weight in groups)
    if not total:
        return None
    rate = sum(hits * weight for hits, _, weight in groups) / total
    size = total**2 / sum(size * weight**2 for _, size, weight in groups)
    return holding(rate, *betaincinv(rate * size + 0.5, (1 - rate) * size + 0.5, TAILS))


def difference(new: Estimate, base: Estimate) -> Estimate:
    """Of two independent rates, by Newcombe's method: each end adds the two margins in squares."""
    change = new["value"] - base["value"]
    under = math.hypot(new["value"] - new["low"], base["high"] - base["value"])
    over = math.hypot(new["high"] - new["value"], base["value"] - base["low"])
    return holding(change, change - under, change + over)


def quantile_of_counts(counts: Mapping[float, int], share: float) -> float | None:
    """The least value that this share of all are at or under."""
    values = sorted(counts)
    so_far = np.cumsum([counts[value] for value in values])
    return values[int(np.searchsorted(so_far, tidy(share * so_far[-1])))] if values else None
