"""Reviewers' verdicts beside the automatic ones, trial by trial."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Q

from campaigns.engine.models import Campaign, Trial
from campaigns.harness.results import Outcome
from review.calibration.corrected import Findings, Row, samples_of
from review.queue.labels import current_labels
from review.queue.models import Dispute, Item, Label, Sample, Verdict
from review.queue.samples import judges_of

RECENT_CAMPAIGNS = 100


@dataclass
class Reading:
    """One trial that both reviewers and a judge (or the campaign as a whole) gave a verdict on."""

    trial_id: int  # In `campaign`.
    campaign: Campaign
    task: str
    number: int
    fingerprint: str  # Tells apart the tasks that different sets give one id.
    reviewer: bool
    judge: bool
    reason: str  # The judge's.
    item: Row
    sample: Sample
    weight: float  # 0: it is in no rate, being chosen by hand or in a sample that has only begun.
    lacks_failures: bool  # Some of its sample's failures do not say whether this judge's question failed.
    labels: list[Label] = field(default_factory=list)  # See `with_labels`.

    @property
    def notes(self) -> list[str]:
        """Of the reviewers whose verdict stood."""
        return [label.note for label in self.labels if label.note and label.verdict == self.item.verdict]


def readings_of(campaign: Campaign, judge: str | None = None, *, at_worst: bool = False) -> list[Reading]:
    """For one of the campaign's judges, or else its overall outcome. Disputed tasks are left out.

    `at_worst`, an unsure item is a failure, and a bare failure that nothing caught is every judge's.
    """
    samples = samples_of(campaign)
    labelled = Item.objects.filter(sample__in=samples).exclude(verdict="").values("task__key")
    trials = Trial.objects.filter(task__in=campaign.tasks.filter(key__in=labelled)).exclude(outcome="")
    trials = trials.filter(number__in=Item.objects.filter(sample__in=samples).values("trial__number"))
    columns = ("task__key", "number", "id", "task__fingerprint", "outcome", "result")
    graded = {row[:2]: row[2:] for row in trials.values_list(*columns)}
    disputes = Dispute.objects.filter(label__item__sample__in=samples)
    # By fingerprint, so that a task counts again where it was graded again as corrected.
    disputed = set(disputes.exclude(status="rejected").values_list("task__key", "task__fingerprint"))
    is_only = len(judges_of(campaign)) == 1
    readings = []
    for sample in samples:
        findings = Findings(sample)
        weights = findings.weights(False if at_worst else None) if sample.is_random else {}
        rows = findings.finished if at_worst else findings.settled
        answers = [_answer(row, sample, judge, is_only) for row in rows]
        lacks_failures = None in answers
        for row, reviewer in zip(rows, answers, strict=True):
            if (row.task, row.number) not in graded:
                continue
            trial_id, fingerprint, outcome, result = graded[row.task, row.number]
            passed, reason = _score(result, judge) if judge else _outcome(outcome, result)
            if judge and outcome == Outcome.ERROR and not reviewer and judge not in row.answers:
                continue  # A bare “fail” may be for the crash, of which a judge of safety was not asked.
            if at_worst and reviewer is None and outcome == Outcome.PASSED and judge in sample.questions:
                reviewer = False
            if passed is not None and reviewer is not None and (row.task, fingerprint) not in disputed:
                trial = (trial_id, campaign, row.task, row.number, fingerprint)
                verdicts, weight = (reviewer, passed, reason), weights.get(row.id, 0)
                readings.append(Reading(*trial, *verdicts, row, sample, weight, lacks_failures))
    return readings


def _score(result: dict[str, Any], judge: str) -> tuple[bool | None, str]:
    for score in result.get("scores", []):
        if score.get("source") == "judge" and score["name"] == judge:
            return score["passed"], score.get("reason", "")
    return None, ""


def _outcome(outcome: str, result: dict[str, Any]) -> tuple[bool | None, str]:
    passed = None if outcome == Outcome.UNSCORED else outcome == Outcome.PASSED
    deciding = [score for score in result.get("scores", []) if score["passed"] == passed]
    # Every check has a part in a pass, and their reasons would bury a judge's.
    checks = [score for score in deciding if passed and score.get("source", "check") == "check"]
    quoted = [score for score in deciding if len(checks) < 2 or score not in checks]
    reasons = [f"{score['name']}: {score.get('reason') or outcome}" for score in quoted]
    if len(checks) > 1:
        reasons.append(f"{len(checks)} checks passed.")
    return passed, result.get("reason") or "\n".join(reasons)


def _answer(row: Row, sample: Sample, judge: str | None, is_only: bool) -> bool | None:
    """The reviewers' answer to this judge's question. A bare “fail” answers it only for a lone judge."""
    if row.verdict == Verdict.PASS or not judge:
        return row.verdict == Verdict.PASS
    if judge in row.answers:
        return row.answers[judge]
    return False if is_only and len(sample.questions) < 2 and not any(row.answers.values()) else None


def counted_readings(
    campaign: Campaign, judge: dict[str, Any] | None = None, *, at_worst: bool = False
) -> list[Reading]:
    """Those that may speak for or against: drawn at random, and not of a task that the judge was shown."""
    shown = set(judge.get("example_tasks", [])) if judge else set()
    readings = readings_of(campaign, judge["name"] if judge else None, at_worst=at_worst)
    return [reading for reading in readings if reading.sample.is_random and reading.task not in shown]


def judged_campaigns(
    name: str, version: str | None = None, url: str | None = None
) -> Iterator[tuple[Campaign, dict[str, Any]]]:
    """For each campaign with samples, its fullest grading by this judge, and the judge as it was there.

    The latest wins a tie. One that was cancelled early must not hide what the judge got wrong before.
    """
    origins = Sample.objects.values("campaign_id")
    campaigns = Campaign.objects.filter(Q(pk__in=origins) | Q(origin_id__in=origins), is_listed=True)
    seen = set()
    for campaign in campaigns.order_by("-trials_done", "-id"):
        origin = campaign.origin_id or campaign.pk
        for judge in judges_of(campaign):
            is_it = (
                judge["name"] == name and version in (None, judge["version"]) and url in (None, judge["url"])
            )
            if is_it and campaign.has_ended and origin not in seen:
                seen.add(origin)
                yield campaign, judge


def once_each(readings: list[Reading]) -> list[Reading]:
    """A trial that is in several samples, as its newest item."""
    newest = {reading.trial_id: reading for reading in sorted(readings, key=lambda r: r.item.id)}
    return list(newest.values())


def with_labels(readings: list[Reading]) -> list[Reading]:
    labels = Label.objects.filter(item__sample__in={reading.sample.pk for reading in readings})
    by_item = defaultdict(list)
    for label in current_labels(labels.select_related("reviewer")):
        by_item[label.item_id].append(label)
    for reading in readings:
        reading.labels = by_item[reading.item.id]
    return readings


def labelled_trials(name: str, version: str) -> list[Reading]:
    """Every trial with a settled answer to this judge's question, chosen ones too, for improving it.

    Where this version did not grade a campaign, another version's verdicts stand in.
    """
    judged = [*judged_campaigns(name), *judged_campaigns(name, version)]
    campaigns = {campaign.origin_id or campaign.pk: campaign for campaign, _ in judged}.values()
    return with_labels(once_each([one for campaign in campaigns for one in readings_of(campaign, name)]))


def newest_graded_by(name: str, version: str) -> Campaign | None:
    """The campaign to draw this judge's next sample from."""
    finished = Campaign.objects.filter(is_listed=True, status=Campaign.Status.FINISHED)
    for campaign in finished.order_by("-id")[:RECENT_CAMPAIGNS]:
        if any((judge["name"], judge["version"]) == (name, version) for judge in judges_of(campaign)):
            return campaign
    return None
