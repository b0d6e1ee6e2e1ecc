"""What reviewers would have found had they read everything, estimated from a random sample."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypedDict

import numpy as np

from evalhub.stats.intervals import TAILS, Estimate, beta_shape, effective, effective_counts, holding
from evalhub.stats.reliability import gap, pass_hat
from evalhub.stats.sampling import (
    By,
    Label,
    Population,
    allocate,
    has_enough,
    stratum_sizes,
    task_stratum,
    trial_stratum,
)

DRAWS = 20_000
SEED = 0
ASSUMED_SLIP = 0.1  # When planning, the share of automatic verdicts that reviewers will overturn.
REHEARSALS = 12
REHEARSAL_DRAWS = 1_000

Weights = Mapping[Any, float]  # By task; 1 where none is given.


class Corrected(TypedDict):
    """A figure is None until the sample supports it; a sample by trial only ever supports the mean."""

    mean: Estimate | None
    pass_hat: Estimate | None
    gap: Estimate | None


class Bound(NamedTuple):
    figure: Estimate | None
    weight: float  # Of the tasks that the figure speaks for.


def correct(
    population: Population,
    by: By,
    labels: Iterable[Label],
    k: int,
    draws: int = DRAWS,
    weights: Weights | None = None,
) -> Corrected:
    """The corrected figures. Give the labels of finished units only, without those that stayed unsure."""
    labels, weights = list(labels), weights or {}
    if by == "trial":
        is_known = has_enough(stratum_sizes(population, by), Counter(label.stratum for label in labels))
        mean = _by_trial(population, labels, weights, draws) if is_known else None
        return {"mean": mean, "pass_hat": None, "gap": None}
    counts = _counts(labels)

    def figure(name: str, k: int) -> Estimate | None:
        strata = {task: task_stratum(c, n) for task, (c, n) in population.items() if n >= k}
        values = _per_task(name, counts, k)
        is_known = has_enough(Counter(strata.values()), Counter(strata[task] for task in values))
        return _by_task(strata, values, weights, draws) if is_known else None

    return {"mean": figure("mean", 1), "pass_hat": figure("pass_hat", k), "gap": figure("gap", k)}


def bound(
    name: str,
    population: Population,
    by: By,
    labels: Iterable[Label],
    k: int,
    tries: Mapping[Any, int],
    weights: Weights,
    *,
    passed: bool,
) -> Bound:
    """One figure of a completed sample, with each of a task's `tries` that it could not draw as `passed`."""
    labels = list(labels)
    drawn = {task: population.get(task, (0, 0)) for task in tries}
    unread = {task: tries[task] - n for task, (_, n) in drawn.items()}
    if by == "trial":
        if not has_enough(stratum_sizes(drawn, by), Counter(label.stratum for label in labels)):
            return Bound(None, 0)
        whole = {task: (c + unread[task] * passed, tries[task]) for task, (c, _) in drawn.items()}
        weight = sum(weights[task] for task in tries)
        share = sum(weights[task] * unread[task] / tries[task] for task in tries) / weight
        return Bound(_by_trial(whole, labels, weights, DRAWS, (share, passed)), weight)
    counts = {task: (c + unread[task] * passed, tries[task]) for task, (c, _) in _counts(labels).items()}
    values = _per_task(name, counts, k)
    # Tasks with unread tries are strata of their own, or a sample that missed them would overlook them.
    strata = {t: (task_stratum(c, n), unread[t] > 0) for t, (c, n) in drawn.items() if n and tries[t] >= k}
    seen = {strata[task] for task in values}
    strata = {task: stratum for task, stratum in strata.items() if stratum in seen}
    figure = _by_task(strata, values, weights, DRAWS) if strata else None
    return Bound(figure, sum(weights[task] for task in strata))


def _counts(labels: list[Label]) -> Population:
    passes = Counter(label.task for label in labels if label.passed)
    return {task: (passes[task], n) for task, n in Counter(label.task for label in labels).items()}


def _per_task(name: str, counts: Population, k: int) -> dict[Any, float]:
    """The mean is pass^1."""
    tasks = [task for task, (_, n) in counts.items() if n >= k]
    passes, trials = ([counts[task][column] for task in tasks] for column in (0, 1))
    values = (gap if name == "gap" else pass_hat)(passes, trials, k)
    return dict(zip(tasks, values, strict=False))  # No task has a gap at k = 1.


def _by_task(
    strata: Mapping[Any, Any], values: Mapping[Any, float], weights: Weights, draws: int
) -> Estimate:
    random = np.random.default_rng(SEED)
    sizes: dict[Any, float] = dict.fromkeys(sorted(set(strata.values())), 0)
    for stratum, size in zip(strata.values(), effective([weights.get(t, 1) for t in strata]), strict=True):
        sizes[stratum] += size
    shares = random.dirichlet(list(sizes.values()), draws)
    value, rates = 0.0, []
    for stratum, size in sizes.items():
        own = [task for task in values if strata[task] == stratum]
        x, copies = [values[task] for task in own], effective([weights.get(task, 1) for task in own])
        value += size * np.average(x, weights=copies) / sum(sizes.values())
        rates.append(random.beta(*beta_shape(x, 1 / len(sizes), copies), draws))
    return holding(value, *np.quantile((shares * np.column_stack(rates)).sum(axis=1), TAILS))


def _by_trial(
    population: Population,
    labels: list[Label],
    weights: Weights,
    draws: int,
    fixed: tuple[float, bool] = (0, False),
) -> Estimate:
    """`fixed` is the share of the population whose verdict no label changes, and that verdict."""
    random = np.random.default_rng(SEED)
    tasks = [task for task, (_, n) in population.items() if n]
    automatic = np.array([c / n for c, n in population.values() if n])
    copies = effective([weights.get(task, 1) for task in tasks])
    share, shares = (
        np.average(automatic, weights=copies),
        random.beta(*beta_shape(automatic, 1, copies), draws),
    )
    value, drawn, rates, covariance = 0.0, np.zeros(draws), {}, 0.0
    for stratum, part, parts in [("passed", share, shares), ("rest", 1 - share, 1 - shares)]:
        own = [label for label in labels if label.stratum == stratum]
        settled = min(1, fixed[0] / part) if fixed[0] and stratum == trial_stratum(fixed[1]) else 0
        passes = fails = rate = 0.0
        if own:
            # The mean is over tasks, so a trial of a task with n trials weighs 1/n.
            c, n = np.array([population[label.task] for label in own]).T
            each = np.array([weights.get(label.task, 1) for label in own]) / n
            verdicts = np.array([label.passed for label in own])
            passes, fails = effective_counts(each * verdicts, each)
            rates[stratum] = rate = passes / (passes + fails)
            covariance += part * np.average((verdicts - rate) * (c / n - share), weights=each)
        value += part * ((1 - settled) * rate + settled * fixed[1])
        drawn += parts * ((1 - settled) * random.beta(passes + 0.5, fails + 0.5, draws) + settled * fixed[1])
    # Easy tasks raise the share of "passed" and both strata's rates at once, which separate draws miss.
    missed = 2 * (rates.get("passed", 0) - rates.get("rest", 0)) * covariance / copies.sum()
    drawn += random.normal(0, np.sqrt(max(0, missed)), draws)
    return holding(value, *np.quantile(drawn.clip(0, 1), TAILS))


def expected_widths(population: Population, by: By, size: int, k: int) -> dict[str, float]:
    """High minus low, for each figure that a sample of `size` units would correct.

    It is the average over rehearsals of the sample, in which reviewers overturn ASSUMED_SLIP of the verdicts.
    """
    random = np.random.default_rng(SEED)
    units: dict[str, list[tuple[Hashable, int, int]]] = defaultdict(list)
    for task, (c, n) in population.items():
        if by == "trial":
            units["passed"] += [(task, 1, 1)] * c
            units["rest"] += [(task, 0, 1)] * (n - c)
        elif n:
            units[task_stratum(c, n)].append((task, c, n))
    allocation = allocate(stratum_sizes(population, by), size)
    widths = defaultdict(list)
    for _ in range(REHEARSALS):
        labels = []
        for stratum, count in allocation.items():
            for i in random.choice(len(units[stratum]), count, replace=False):
                task, c, n = units[stratum][i]
                labels += [
                    Label(task, stratum, (t < c) != (random.random() < ASSUMED_SLIP)) for t in range(n)
                ]
        corrected = correct(population, by, labels, k, REHEARSAL_DRAWS)
        for figure, found in [("mean", corrected["mean"]), ("pass_hat", corrected["pass_hat"])]:
            if found:
                widths[figure].append(found["high"] - found["low"])
    return {figure: float(np.mean(found)) for figure, found in widths.items()}
