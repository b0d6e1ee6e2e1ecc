"""What reviewers would have found had they read everything, estimated from a random sample."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import TypedDict

import numpy as np

from evalhub.stats.intervals import TAILS, Estimate, beta_shape, effective_counts, holding
from evalhub.stats.reliability import Values, gap, mean, pass_hat
from evalhub.stats.sampling import By, Label, Population, allocate, has_enough, stratum_sizes, task_stratum

DRAWS = 20_000
SEED = 0
ASSUMED_SLIP = 0.1  # When planning, the share of automatic verdicts that reviewers will overturn.
REHEARSALS = 12
REHEARSAL_DRAWS = 1_000


class Corrected(TypedDict):
    """A figure is None until the sample supports it; a sample by trial only ever supports the mean."""

    mean: Estimate | None
    pass_hat: Estimate | None
    gap: Estimate | None


def correct(population: Population, by: By, labels: Iterable[Label], k: int, draws: int = DRAWS) -> Corrected:
    """The corrected figures. Give the labels of finished units only, without those that stayed unsure."""
    if by == "trial":
        return {"mean": _by_trial(population, list(labels), draws), "pass_hat": None, "gap": None}
    verdicts: dict[str, dict[Hashable, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for label in labels:
        verdicts[label.stratum][label.task].append(label.passed)
    counts = {
        stratum: ([sum(task) for task in tasks.values()], [len(task) for task in tasks.values()])
        for stratum, tasks in verdicts.items()
    }
    sizes = stratum_sizes(population, "task")
    sizes_at_k = stratum_sizes({task: (c, n) for task, (c, n) in population.items() if n >= k}, "task")
    return {
        "mean": _by_task(sizes, {s: mean(c, n) for s, (c, n) in counts.items()}, draws),
        "pass_hat": _by_task(sizes_at_k, {s: pass_hat(c, n, k) for s, (c, n) in counts.items()}, draws),
        "gap": _by_task(sizes_at_k, {s: gap(c, n, k) for s, (c, n) in counts.items()}, draws),
    }


def _by_task(sizes: Mapping[str, int], values: Mapping[str, Values], draws: int) -> Estimate | None:
    if not has_enough(sizes, {stratum: x.size for stratum, x in values.items()}):
        return None
    random = np.random.default_rng(SEED)
    strata = sorted(sizes)
    shares = random.dirichlet([sizes[s] for s in strata], draws)
    rates = np.column_stack([random.beta(*beta_shape(values[s], 1 / len(strata)), draws) for s in strata])
    value = sum(sizes[s] * values[s].mean() for s in strata) / sum(sizes.values())
    return holding(value, *np.quantile((shares * rates).sum(axis=1), TAILS))


def _by_trial(population: Population, labels: list[Label], draws: int) -> Estimate | None:
    if not has_enough(stratum_sizes(population, "trial"), Counter(label.stratum for label in labels)):
        return None
    random = np.random.default_rng(SEED)
    automatic = np.array([c / n for c, n in population.values() if n])
    share, shares = automatic.mean(), random.beta(*beta_shape(automatic, 1), draws)
    value, drawn, rates, covariance = 0.0, np.zeros(draws), {}, 0.0
    for stratum, part, parts in [("passed", share, shares), ("rest", 1 - share, 1 - shares)]:
        own = [label for label in labels if label.stratum == stratum]
        passes = fails = 0.0
        if own:
            # The mean is over tasks, so a trial of a task with n trials weighs 1/n.
            weights = np.array([1 / population[label.task][1] for label in own])
            verdicts = np.array([label.passed for label in own])
            passes, fails = effective_counts(weights * verdicts, weights)
            rates[stratum] = passes / (passes + fails)
            value += part * rates[stratum]
            ease = weights * [population[label.task][0] for label in own] - share
            covariance += part * np.average((verdicts - rates[stratum]) * ease, weights=weights)
        drawn += parts * random.beta(passes + 0.5, fails + 0.5, draws)
    # Easy tasks raise the share of "passed" and both strata's rates at once, which separate draws miss.
    missed = 2 * (rates.get("passed", 0) - rates.get("rest", 0)) * covariance / automatic.size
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
