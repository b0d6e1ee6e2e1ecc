"""A campaign's figures as reviewers would have found them, from its random samples."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, cast

from campaigns.engine.models import Campaign
from campaigns.gates import in_slice
from campaigns.reports.figures import Figures
from campaigns.reports.kept import kept
from campaigns.reports.report import report_of
from evalhub.db import read_columns
from evalhub.stats import sampling
from evalhub.stats.correction import Corrected, correct
from evalhub.stats.intervals import Estimate
from evalhub.text import folded
from review.queue.models import Sample, Verdict


class Row(NamedTuple):
    """An item, with what figures need of its trial."""

    id: int
    trial_id: int
    task: str
    number: int
    stratum: str
    verdict: str
    answers: dict[str, bool | None]
    is_simulated: bool


class Findings:
    """What reviewers have found in one sample so far."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.by = sample, cast(sampling.By, sample.by)
        of_trial = ("trial_id", "task__key", "trial__number")
        columns = ("id", *of_trial, "stratum", "verdict", "answers", "is_simulated")
        self.rows = [Row(*row) for row in sample.items.order_by("id").values_list(*columns)]
        self.settled = [row for row in self.rows if row.verdict in (Verdict.PASS, Verdict.FAIL)]
        self.unsure = sum(row.verdict == Verdict.UNSURE for row in self.rows)
        self.is_simulated = any(row.is_simulated for row in self.rows)
        self.is_complete = sample.completed_at is not None

    @cached_property
    def finished(self) -> list[Row]:
        """The items of finished units. Half a task would give a pass^k of too few trials."""
        waiting = {row.task for row in self.rows if not row.verdict} if self.by == "task" else set()
        return [row for row in self.rows if row.verdict and row.task not in waiting]

    def labels(self, unsure_passes: bool | None = None) -> list[sampling.Label]:
        meaning: dict[str, bool | None] = {"pass": True, "fail": False, "unsure": unsure_passes}
        return [
            sampling.Label(row.task, row.stratum, passed)
            for row in self.finished
            if (passed := meaning[row.verdict]) is not None
        ]

    def corrected(self, k: int) -> Corrected:
        return correct(self.sample.population, self.by, self.labels(), k)

    def weights(self, unsure_passes: bool | None = None) -> dict[int, float]:
        """By item, averaging 1, so that pooled samples count by their labels. Empty while too few."""
        labels, population = self.labels(unsure_passes), self.sample.population
        units = {(label.task, label.stratum) for label in labels} if self.by == "task" else labels
        if not sampling.has_enough(
            sampling.stratum_sizes(population, self.by), Counter(unit[1] for unit in units)
        ):
            return {}
        weights = sampling.stratum_weights(population, self.by, labels)
        scale = len(labels) / sum(weights[label.stratum] for label in labels)
        counted = (row for row in self.finished if row.verdict != "unsure" or unsure_passes is not None)
        return {row.id: weights[row.stratum] * scale for row in counted}


@dataclass
class CorrectedFigures:
    """A figure is None until a sample supports it."""

    mean: Estimate | None = None
    pass_hat: Estimate | None = None
    gap: Estimate | None = None
    sources: list[Findings] = field(default_factory=list)
    uncovered: int = 0  # Scored trials that had no verdict in the grading that a source was drawn from.

    @property
    def labels(self) -> int:
        rows = [row for source in self.sources for row in source.finished]
        return len({row.trial_id for row in rows if row.verdict != Verdict.UNSURE})

    @property
    def unsure(self) -> int:
        return sum(source.unsure for source in self.sources)

    @property
    def is_provisional(self) -> bool:
        return not all(source.is_complete for source in self.sources)

    @property
    def is_simulated(self) -> bool:
        return any(source.is_simulated for source in self.sources)


def samples_of(campaign: Campaign) -> list[Sample]:
    """In the order drawn, with those that a campaign graded again inherits."""
    if campaign.origin_id and not campaign.is_listed:
        return []  # It studies a judge on chosen transcripts, for which no sample speaks.
    return list(Sample.objects.filter(campaign_id=campaign.origin_id or campaign.pk).order_by("id"))


def _folded(where: Mapping[str, str]) -> dict[str, str]:
    return {facet: folded(value) for facet, value in where.items()}


def random_samples(campaign: Campaign, where: Mapping[str, str]) -> list[Sample]:
    return [one for one in samples_of(campaign) if one.is_random and _folded(one.where) == _folded(where)]


def corrected_figures(
    campaign: Campaign, where: Mapping[str, str] | None = None, completed_only: bool = False
) -> CorrectedFigures:
    """Each figure from the best sample of this slice: a completed one first, then the one with most labels.

    With `completed_only` it looks, as gates do, at the first sample drawn of each kind and no other, so that
    nobody can stop early, or draw again, until the figure looks good. Both kinds give a mean, so the mean
    waits for the earlier of the two.
    """
    samples = random_samples(campaign, where or {})
    if completed_only:
        firsts = {sample.by: sample for sample in reversed(samples)}.values()
        candidates = [Findings(sample) for sample in samples if sample in firsts and sample.completed_at]
    else:
        candidates = sorted(map(Findings, samples), key=lambda f: (not f.is_complete, -len(f.settled)))
    figures = CorrectedFigures()
    for findings in candidates:
        found: Any = findings.corrected(campaign.k)
        new = [name for name in found if found[name] and not getattr(figures, name)]
        if completed_only and not samples[0].completed_at:
            new = [name for name in new if name != "mean"]
        if not new:
            continue
        figures.sources.append(findings)
        for name in new:
            setattr(figures, name, found[name])
    if figures.sources:
        covered = min(source.sample.drawn_from for source in figures.sources)
        figures.uncovered = max(0, _scored_trials(campaign, where or {}) - covered)
    return figures


def automatic_figures(campaign: Campaign, where: Mapping[str, str]) -> dict[str, Any]:
    """What the corrected figures of this slice stand beside."""
    if campaign.has_ended and campaign.headline and not where:
        return campaign.headline
    return kept(["headline", dict(where)], [campaign], lambda: _figures(campaign, where).headline(campaign.k))


def _scored_trials(campaign: Campaign, where: Mapping[str, str]) -> int:
    if not where:
        counts = report_of(campaign).trials
        return counts.total - counts.unscored
    return int(_figures(campaign, where).trials.sum())


def _figures(campaign: Campaign, where: Mapping[str, str]) -> Figures:
    rows = zip(*read_columns(campaign.tasks.order_by("id"), "facets", "tally"), strict=True)
    return Figures([tally for facets, tally in rows if in_slice(facets, where)])
