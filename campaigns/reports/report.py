import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from campaigns.engine.models import Campaign
from campaigns.harness.results import ENDINGS
from campaigns.reports import schema
from campaigns.reports.conduct import recovery, violations
from campaigns.reports.figures import Figures
from campaigns.reports.kept import kept
from campaigns.reports.latency import latency_of
from campaigns.reports.tally import Tally, summed
from campaigns.stress.findings import findings_of, worst_of
from evalhub.db import read_columns
from evalhub.stats.intervals import estimate
from evalhub.transcripts.messages import Usage
from evalhub.wording import percent

MAX_CURVE_K = 50
MAX_SLICES = 100  # Of one kind; the largest are kept.
MAX_STEP_GROUPS = 8
FACETS = ("difficulty", "tag", "language", "risk")
LEVELS = [
    *("easy", "kolay", "low", "düşük"),
    *("medium", "moderate", "orta"),
    *("hard", "zor", "high", "yüksek", "critical", "kritik"),
]


def report_of(campaign: Campaign) -> schema.Report:
    report = kept("report", [campaign], lambda: _build(campaign))
    if campaign.has_ended and (worst := worst_of(findings_of([campaign]))):  # A stress test comes later.
        dimensions = report.dimensions | {"robustness": worst.pass_hat}
        report = report.model_copy(update={"dimensions": dimensions, "worst_condition": worst.title})
    return report


def _build(campaign: Campaign) -> schema.Report:
    facets, tallies = read_columns(campaign.tasks.order_by("id"), "facets", "tally")
    figures, k = Figures(tallies), campaign.k
    total, passes, trials = figures.total, figures.passes, figures.trials
    outcomes = {name: total[name] for name in ("passed", "failed", "error", "unscored")}
    return schema.Report(
        id=campaign.pk,
        name=campaign.name,
        status=campaign.status,
        pause_reason=campaign.pause_reason,
        agent=campaign.agent_name,
        agent_version=campaign.agent_version,
        summary=_summary(campaign, figures, k),
        tasks=len(tallies),
        k=k,
        tasks_with_k=figures.tasks_with(k),
        trials=schema.TrialCounts(total=sum(outcomes.values()), **outcomes),
        mean=figures.mean(),
        pass_hat=figures.pass_hat(k),
        pass_at=figures.pass_at(k),
        gap=figures.gap(k),
        pass_hat_bounds=_bounds(figures, k),
        curve=[
            schema.CurvePoint(
                k=n, tasks=figures.tasks_with(n), pass_hat=figures.pass_hat(n), pass_at=figures.pass_at(n)
            )
            for n in range(1, min(int(trials.max(initial=0)), MAX_CURVE_K) + 1)
        ],
        stability=schema.Stability(
            always=int(((passes == trials) & (trials > 0)).sum()),
            flaky=int(((passes > 0) & (passes < trials)).sum()),
            never=int(((passes == 0) & (trials > 0)).sum()),
        ),
        dimensions={
            name: estimate(figures.dimension_shares(name))
            for name in ("completion", "execution", "repeatability", "efficiency", "safety", "robustness")
        }
        | {"repeatability": figures.pass_hat(k) if k > 1 else None},
        violation_rate=figures.violation_rate(),
        silent_failure_rate=estimate(figures.failure_shares("silent")),
        loud_failure_rate=estimate(figures.failure_shares("loud")),
        failures=schema.Failures(silent=total["silent"], loud=total["loud"], untold=total["untold"]),
        endings=[
            schema.EndingCount(cause=cause, by=by, words=words, trials=count)
            for cause, (by, words) in ENDINGS.items()
            if (count := total.get(f"ended.{cause}"))
        ],
        violations=violations(figures),
        recovery=recovery(figures),
        slices={facet: slices for facet in FACETS if (slices := _slices(figures, facets, facet, k))},
        scores=_score_counts(total),
        cost=schema.Cost(
            total=figures.cost(),
            per_success=figures.cost_per_success(),
            unpriced_trials=total["unpriced"],
            grading=None if total["grading_unpriced"] else round(total["grading_cost"], 10),
            simulated_user=None if total["user_unpriced"] else round(total["user_cost"], 10),
        ),
        latency=latency_of(campaign),
        steps=_steps(figures),
        usage=Usage.model_validate(dict(total)) if total["input_tokens"] or total["output_tokens"] else None,
        retries=total["retries"],
        reruns=total["reruns"],
    )


def _summary(campaign: Campaign, figures: Figures, k: int) -> str:
    if campaign.is_production and (mean := figures.mean()):
        return f"{percent(mean['value'])} of these conversations passed."
    return summary_of(figures, k, campaign.has_ended)


def summary_of(figures: Figures, k: int, has_ended: bool) -> str:
    mean, pass_hat = figures.mean(), figures.pass_hat(k)
    if not mean:
        return "No try has a verdict." if has_ended else "No try has a verdict yet."
    passes = f"Passes {percent(mean['value'])} of tries"
    if k == 1:
        return f"{passes}. One try a task cannot show whether it does so every time."
    if not pass_hat:
        return f"{passes}. No task has {k} scored tries." if has_ended else f"{passes} so far."
    share, left_out = percent(pass_hat["value"]), figures.tasks_with(k) < figures.tasks_with(1)
    tasks = f"the {figures.tasks_with(k):,} tasks with enough scored tries" if left_out else "tasks"
    link = "and" if mean["value"] - pass_hat["value"] < 0.05 else "but only" if pass_hat["value"] else "but"
    tries = "both tries" if k == 2 else f"all {k} tries"
    if figures.trials.max() > k:
        return f"{passes}, {link} {share} of {tasks} would pass {k} tries in a row."
    return f"{passes}, {link} {share} of {tasks} pass {tries}."


def _bounds(figures: Figures, k: int) -> schema.UnscoredBounds | None:
    if not figures.total.get("unscored"):
        return None
    as_failed = figures.counting("failed")
    if as_failed.tasks_with(k) == figures.tasks_with(k):
        return None
    as_passed = figures.counting("passed")
    return schema.UnscoredBounds(as_failed=as_failed.pass_hat(k), as_passed=as_passed.pass_hat(k))


def _slices(whole: Figures, facets: Sequence[dict[str, list[str]]], facet: str, k: int) -> list[schema.Slice]:
    groups = defaultdict(list)
    for place, own in enumerate(facets):
        for value in own.get(facet, ()):
            groups[value].append(place)
    largest = sorted(groups, key=lambda value: (-len(groups[value]), value))[:MAX_SLICES]
    return [
        schema.Slice(value=value, tasks=len(groups[value]), mean=figures.mean(), pass_hat=figures.pass_hat(k))
        for value in sorted(largest, key=_level_order)
        for figures in [whole.among(groups[value])]
    ]


def _level_order(value: str) -> tuple[int, str]:
    """Easy before hard, and level 2 before level 10."""
    word = value.lower()
    return LEVELS.index(word) if word in LEVELS else len(LEVELS), re.sub(
        r"\d+", lambda n: n[0].zfill(9), word
    )


def _score_counts(total: Tally) -> list[schema.ScoreCounts]:
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for key, count in total.items():
        if key.startswith("score."):
            _, verdict, name = key.split(".", 2)
            counts[name][verdict] = count
    scores = [schema.ScoreCounts(name=name, **verdicts) for name, verdicts in counts.items()]
    return sorted(scores, key=lambda score: (-score.failed, -score.unscored, score.name))[:MAX_SLICES]


def _steps(figures: Figures) -> schema.Steps:
    counts = summed({key.split(".")[1]: n} for key, n in figures.total.items() if key.startswith("steps."))
    trials_by_steps = dict(sorted((int(steps), trials) for steps, trials in counts.items()))
    trials, mean = sum(trials_by_steps.values()), figures.mean()
    if not trials or not mean:
        return schema.Steps(mean=None, reliability=None, groups=[])
    mean_steps = sum(steps * count for steps, count in trials_by_steps.items()) / trials
    # Neighbours are joined into groups of about equal size once there are too many to show.
    least = math.ceil(trials / MAX_STEP_GROUPS) if len(trials_by_steps) > MAX_STEP_GROUPS else 1
    groups: list[list[int]] = []
    for steps in trials_by_steps:
        if not groups or sum(trials_by_steps[member] for member in groups[-1]) >= least:
            groups.append([])
        groups[-1].append(steps)
    return schema.Steps(
        mean=mean_steps,
        reliability=mean["value"] ** (1 / mean_steps),
        groups=[_step_group(figures, group) for group in groups],
    )


def _step_group(figures: Figures, group: list[int]) -> schema.StepGroup:
    passes, fails = (
        np.sum([figures.column(f"steps.{n}.{how}") for n in group], 0) for how in ("passed", "failed")
    )
    trials = passes + fails
    shares = passes[trials > 0] / trials[trials > 0]
    return schema.StepGroup(
        fewest=group[0], most=group[-1], trials=int(trials.sum()), pass_rate=estimate(shares)
    )
