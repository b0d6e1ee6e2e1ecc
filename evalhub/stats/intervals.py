"""The interval behind every rate: a Bayesian bootstrap over tasks, matched to a Beta."""

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

TAILS = (0.025, 0.975)


class Estimate(TypedDict):
    value: float
    low: float
    high: float


def beta_shape(values: ArrayLike, prior: float = 0.5) -> tuple[float, float]:
    """The Beta for the mean of values in [0, 1], with `prior` of an imaginary task at 0 and at 1."""
    x = np.asarray(values, dtype=float)
    size = x.size + 2 * prior
    mean = (x.sum() + prior) / size
    variance = (((x * x).sum() + prior) / size - mean * mean) / (size + 1)
    strength = mean * (1 - mean) / variance - 1
    return float(mean * strength), float((1 - mean) * strength)


def holding(value: float, low: float, high: float) -> Estimate:
    """An estimate whose interval is widened, if needed, to hold its value."""
    return {"value": float(value), "low": float(min(low, value)), "high": float(max(high, value))}


def estimate(values: ArrayLike) -> Estimate | None:
    """The mean of per-task values in [0, 1] with its 95% interval; None without any."""
    x = np.asarray(values, dtype=float)
    if not x.size:
        return None
    low, high = betaincinv(*beta_shape(x), TAILS)
    return holding(x.mean(), low, high)
