"""The figures of any group of tasks, from their tallies: a campaign, a slice, or several campaigns pooled."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from campaigns.reports.tally import Tally, summed
from evalhub.stats import reliability
from evalhub.stats.intervals import Estimate, estimate
from evalhub.stats.reliability import Values

Unscored = Literal["left out", "failed", "passed"]


class Figures:
    """`unscored` says how trials without a verdict count. Reports leave them out; gates try both ways."""

    def __init__(
        self, tallies: Sequence[Tally], unscored: Unscored = "left out", read: dict[str, Values] | None = None
    ) -> None:
        self.tallies, self.unscored = tallies, unscored
        self._read = read or {}  # Reading a column takes longer than all that is worked out of it.
        passes = self.column("passed")
        trials = (passes + self.column("failed") + self.column("error")).astype(int)
        self.passes, self.trials = self._counted(passes, trials, "unscored")

    def column(self, key: str) -> Values:
        if key not in self._read:
            self._read[key] = np.array([tally.get(key, 0) for tally in self.tallies], dtype=float)
        return self._read[key].copy()

    def counting(self, unscored: Unscored) -> "Figures":
        return Figures(self.tallies, unscored, self._read)

    def among(self, places: Sequence[int]) -> "Figures":
        """Of the tasks at these places."""
        chosen = np.array(places, dtype=int)
        read = {key: column[chosen] for key, column in self._read.items()}
        return Figures([self.tallies[place] for place in places], self.unscored, read)

    def _counted(self, passes: Values, trials: Values, unscored_key: str) -> tuple[Values, Values]:
        if self.unscored == "left out":
            return passes, trials
        unscored = self.column(unscored_key)
        return passes + unscored * (self.unscored == "passed"), trials + unscored

    @cached_property
    def total(self) -> Tally:
        return summed(self.tallies)

    def tasks_with(self, k: int) -> int:
        return int((self.trials >= k).sum())

    def mean(self) -> Estimate | None:
        return estimate(reliability.mean(self.passes, self.trials))

    def pass_hat(self, k: int) -> Estimate | None:
        return estimate(reliability.pass_hat(self.passes, self.trials, k))

    def pass_at(self, k: int) -> Estimate | None:
        return estimate(reliability.pass_at(self.passes, self.trials, k))

    def gap(self, k: int) -> Estimate | None:
        return estimate(reliability.gap(self.passes, self.trials, k))

    def dimension_shares(self, name: str) -> Values:
        """Per task, the share of trials that passed everything in the dimension. Empty: not tested."""
        passes = self.column(f"{name}.passed")
        trials = passes + self.column(f"{name}.failed")
        # A trial that ends in an error has not done the job. Where only other things were graded, errors
        # alone would make the share 0.
        if name == "completion" and (trials.any() or not self.total["passed"] + self.total["failed"]):
            trials += self.column("error")
        return reliability.mean(*self._counted(passes, trials, f"{name}.unscored"))

    def violation_rate(self) -> Estimate | None:
        return estimate(1 - self.dimension_shares("safety"))

    def failure_shares(self, kind: Literal["silent", "loud"]) -> Values:
        """Per task, the share of trials that failed so. At worst, all that may have been silent were."""
        failures = self.column(kind)
        if self.unscored == "failed":
            failures = failures + self.column("untold") + self.column("unscored")
        elif self.total["untold"] == self.total["failed"] > 0 and self.unscored == "left out":
            return failures[:0]  # Nothing could be told, and 0 would say that nothing was found.
        return reliability.mean(failures, self.trials)

    def cost(self) -> float | None:
        """The agent's whole spend, or None if any of it is unpriced."""
        is_known = self.column("priced").any() and not self.column("unpriced").any()
        return round(math.fsum(self.column("cost")), 10) if is_known else None

    def cost_per_success(self) -> float | None:
        cost, passes = self.cost(), float(self.passes.sum())
        return cost / passes if cost is not None and passes else None

    def headline(self, k: int) -> dict[str, Any]:
        return {
            "tasks": len(self.tallies),
            "mean": self.mean(),
            "pass_hat": self.pass_hat(k),
            "gap": self.gap(k),
            "cost_per_success": self.cost_per_success(),
        }
