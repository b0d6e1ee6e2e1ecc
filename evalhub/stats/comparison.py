"""The paired comparison: the same tasks under two agents, or under two conditions."""

from typing import Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from evalhub.stats.intervals import TAILS, Estimate, estimate, holding
from evalhub.stats.reliability import pass_hat

Verdict = Literal["better", "worse", "unclear"]


class Comparison(TypedDict):
    tasks: int
    k: int
    mean: Estimate | None
    pass_hat: Estimate | None
    verdict: dict[str, Verdict]


def difference(base: ArrayLike, new: ArrayLike, *, tails: tuple[float, float] = TAILS) -> Estimate | None:
    """The mean of new − base with its 95% interval, for values in [0, 1] in the same order of tasks."""
    changes = np.asarray(new, dtype=float) - np.asarray(base, dtype=float)
    shifted = estimate((changes + 1) / 2, tails)
    return shifted and holding(changes.mean(), 2 * shifted["low"] - 1, 2 * shifted["high"] - 1)


def verdict(change: Estimate | None) -> Verdict:
    if change and change["low"] > 0:
        return "better"
    return "worse" if change and change["high"] < 0 else "unclear"


def compare(base: ArrayLike, new: ArrayLike, k: int) -> Comparison:
    """Each side is one (passes, scored trials) per task, in the same order of tasks.

    A task counts towards the mean if both sides scored it, and towards pass^k if both did so k times.
    """
    before, after = np.reshape(base, (-1, 2)), np.reshape(new, (-1, 2))
    fewer = np.minimum(before[:, 1], after[:, 1])

    def change(tries: int) -> Estimate | None:
        both = fewer >= tries
        return difference(*(pass_hat(side[both, 0], side[both, 1], tries) for side in (before, after)))

    in_mean, in_pass_hat = change(1), change(k)
    return {
        "tasks": int(np.count_nonzero(fewer)),
        "k": k,
        "mean": in_mean,
        "pass_hat": in_pass_hat,
        "verdict": {"mean": verdict(in_mean), "pass_hat": verdict(in_pass_hat)},
    }
