"""How well a judge agrees with reviewers, and reviewers with each other. “Positive” means pass."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, NamedTuple, TypedDict

from scipy.special import betaincinv

from evalhub.stats.intervals import TAILS, Estimate, effective_counts, holding, tidy

DEFAULT_BAR = 0.8

Standing = Literal["trusted", "not_trusted", "needs_labels"]


class Pair(NamedTuple):
    """Both verdicts on one trial."""

    task: Hashable
    reviewer: bool
    judge: bool
    weight: float = 1.0  # See sampling.stratum_weights.


class Confusion(NamedTuple):
    both_pass: int
    judge_too_strict: int
    judge_too_lenient: int
    both_fail: int


class Agreement(TypedDict):
    confusion: dict[str, int]
    accepts_good: Estimate | None
    catches_failures: Estimate | None
    kappa: float | None
    standing: Standing
    short_of: list[str]  # "passes", "failures": the reviewers' verdicts of which more are needed.


def assess(pairs: Sequence[Pair], bar: float = DEFAULT_BAR) -> Agreement:
    accepts, catches = rate(pairs, reviewer=True), rate(pairs, reviewer=False)
    rates = {"passes": accepts, "failures": catches}
    short_of = [kind for kind, found in rates.items() if not found or found["low"] < bar]
    standing: Standing = "needs_labels" if short_of else "trusted"
    if any(found and found["high"] < bar for found in rates.values()):
        standing, short_of = "not_trusted", []
    return {
        "confusion": confusion(pairs)._asdict(),
        "accepts_good": accepts,
        "catches_failures": catches,
        "kappa": kappa(pairs),
        "standing": standing,
        "short_of": short_of,
    }


def confusion(pairs: Iterable[Pair]) -> Confusion:
    """Raw counts, without weights."""
    cells = Counter((pair.reviewer, pair.judge) for pair in pairs)
    return Confusion(cells[True, True], cells[True, False], cells[False, True], cells[False, False])


def rate(pairs: Iterable[Pair], *, reviewer: bool) -> Estimate | None:
    """How often the judge agrees where reviewers gave this verdict, with a Jeffreys interval.

    Trials of one task tend to be misjudged together, so the effective size is counted over tasks.
    """
    weights: dict[Hashable, float] = defaultdict(float)
    agreed: dict[Hashable, float] = defaultdict(float)
    for pair in pairs:
        if pair.reviewer == reviewer:
            weights[pair.task] += pair.weight
            agreed[pair.task] += pair.weight * (pair.judge == reviewer)
    if not weights:
        return None
    hits, misses = effective_counts(list(agreed.values()), list(weights.values()))
    return holding(hits / (hits + misses), *betaincinv(hits + 0.5, misses + 0.5, TAILS))


def kappa(pairs: Sequence[Pair]) -> float | None:
    """Cohen's kappa on the weighted table. None when every verdict is the same, so chance explains it all."""
    if len({verdict for pair in pairs for verdict in (pair.reviewer, pair.judge)}) < 2:
        return None
    total = sum(pair.weight for pair in pairs)
    reviewer = sum(pair.weight for pair in pairs if pair.reviewer) / total
    judge = sum(pair.weight for pair in pairs if pair.judge) / total
    differing = sum(pair.weight for pair in pairs if pair.reviewer != pair.judge) / total
    return tidy(1 - differing / (reviewer * (1 - judge) + judge * (1 - reviewer)))


def krippendorff_alpha(items: Iterable[Sequence[Hashable]]) -> float | None:
    """Nominal alpha, from each item's verdicts. Items with one are ignored; None if no verdicts differ."""
    shared = [Counter(verdicts) for verdicts in items if len(verdicts) > 1]
    overall: Counter[Hashable] = sum(shared, Counter())
    if len(overall) < 2:
        return None
    return tidy(1 - sum(map(_disagreement, shared)) / _disagreement(overall))


def _disagreement(counts: Counter[Hashable]) -> float:
    size = counts.total()
    return (size * size - sum(count * count for count in counts.values())) / (size - 1)
