"""Simulated agents, judges and reviewers, whose true figures are known."""

from functools import cache
from itertools import product

import numpy as np

from evalhub.stats.sampling import Label, draw, task_stratum, trial_stratum

# Each task's chance of passing comes from one of these Betas.
AGENTS = {"strong": (9, 0.3), "good": (4, 1), "all or nothing": (0.3, 0.2), "flaky": (5, 5), "weak": (0.5, 2)}
# The chances of accepting good work and of catching a failure.
JUDGES = {"sharp": (0.97, 0.95), "noisy": (0.9, 0.9), "lenient": (0.98, 0.5)}


def true_pass_hat(agent, k):
    a, b = agent
    return np.prod([(a + i) / (a + b + i) for i in range(k)])


def run(random, agent, judge, tasks, trials):
    """The true and the automatic verdicts, a row for each task."""
    truth = random.random((tasks, trials)) < random.beta(*agent, (tasks, 1))
    return truth, truth == (random.random(truth.shape) < np.where(truth, *judge))


def review(truth, automatic, by, size, seed):
    """Draw a sample and label it from the truth: the population, the labels, and the judge's verdicts."""
    truth, automatic = truth.tolist(), automatic.tolist()
    population = {task: (sum(row), len(row)) for task, row in enumerate(automatic)}
    trials = range(len(truth[0]))
    if by == "task":
        strata = {task: task_stratum(*counts) for task, counts in population.items()}
        items = [(task, trial, strata[task]) for task in draw(strata, size, seed) for trial in trials]
    else:
        strata = {(task, t): trial_stratum(automatic[task][t]) for task in population for t in trials}
        items = [(*unit, strata[unit]) for unit in draw(strata, size, seed)]
    labels = [Label(task, stratum, truth[task][trial]) for task, trial, stratum in items]
    return population, labels, [automatic[task][trial] for task, trial, _ in items]


@cache
def reviewed_campaigns(by):
    """For each agent and judge, 100 campaigns of 80 tasks × 4 trials, each with one labelled sample."""
    random, size = np.random.default_rng(4), {"task": 30, "trial": 80}[by]
    return [
        (agent, judge, [review(*run(random, agent, judge, 80, 4), by, size, seed) for seed in range(100)])
        for agent, judge in product(AGENTS.values(), JUDGES.values())
    ]


def holds(found, truth):
    return found["low"] <= truth <= found["high"]


def rounded(found):
    return tuple(round(found[key], 4) for key in ("value", "low", "high"))


def summary(name, shares):
    """Print what docs/statistics.md quotes; `pytest -s` shows it."""
    print(f"\n{name} ({len(shares)}): {min(shares):.3f} to {max(shares):.3f}, mean {np.mean(shares):.3f}")
    return np.array(shares)
