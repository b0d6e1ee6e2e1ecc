"""How far a judge, or a campaign's automatic outcome, can be trusted."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from campaigns.agents.models import JudgeVersion
from evalhub.stats import agreement
from evalhub.stats.agreement import Agreement, Pair, Standing
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.wording import percent
from review.calibration.models import TrustPolicy
from review.calibration.readings import Reading, counted_readings, judged_campaigns, once_each
from review.queue.labels import current_labels
from review.queue.models import Label, Sample, Verdict

NEARLY_PERFECT = 0.85
FEW_MISSES = 5


@dataclass(frozen=True)
class Assessment:
    readings: list[Reading]  # Each trial once: the confusion table's cells.
    rates: Agreement  # From part-done samples too. Its own standing is not the one that holds.
    standing: Standing  # From completed samples alone.
    short_of: list[str]
    policy: TrustPolicy
    has_lapsed: bool
    lapses_at: datetime | None
    is_provisional: bool
    may_flatter: bool
    lacks_failures: bool
    is_simulated: bool


def trust_policy() -> TrustPolicy:
    return TrustPolicy.objects.first() or TrustPolicy()


@transaction.atomic
def set_trust_policy(member: Membership, bar: float, days: int) -> None:
    TrustPolicy.objects.update_or_create(team=member.team, defaults={"bar": bar, "days": days})
    summary = f"set the bar for trusting a judge to {percent(bar)}, for {days:,} days"
    audit.record(member, "trust_policy.saved", summary, bar=bar, days=days)


def assess(readings: list[Reading]) -> Assessment:
    policy = trust_policy()
    life = timedelta(days=policy.days)

    def agreement_of(chosen: list[Reading]) -> Agreement:
        return agreement.assess(list(_pairs(chosen)), policy.bar)

    ends = {r.sample.pk: r.sample.completed_at + life for r in readings if r.sample.completed_at}
    fresh_ends = {sample: end for sample, end in ends.items() if end > timezone.now()}
    ever = agreement_of([r for r in readings if r.sample.pk in ends])
    fresh = agreement_of([r for r in readings if r.sample.pk in fresh_ends])
    # Trust lapses; distrust does not, until newer labels decide.
    is_open = fresh["standing"] == "needs_labels"
    deciding = ever if is_open and ever["standing"] == "not_trusted" else fresh
    rates, distinct = agreement_of(readings), once_each(readings)
    rates["confusion"] = agreement.confusion(Pair(r.task, r.reviewer, r.judge) for r in distinct)._asdict()
    lacks_failures = any(reading.lacks_failures for reading in readings)
    if lacks_failures and not rates["catches_failures"]:
        rates["kappa"] = None  # On the passes alone it would be 0, however good the judge.
    return Assessment(
        readings=distinct,
        rates=rates,
        standing=deciding["standing"],
        short_of=deciding["short_of"],
        policy=policy,
        has_lapsed=is_open and ever["standing"] == "trusted",
        lapses_at=max(fresh_ends.values()) if deciding["standing"] == "trusted" else None,
        is_provisional=any(r.sample.pk not in ends for r in readings),
        may_flatter=bool(rates["catches_failures"]) and _may_flatter(readings),
        lacks_failures=lacks_failures,
        is_simulated=any(reading.item.is_simulated for reading in readings),
    )


def _pairs(readings: list[Reading]) -> Iterator[Pair]:
    """A slice with a sample of its own has more labels for its size, so each of them weighs less."""
    by_campaign = defaultdict(list)
    for reading in (reading for reading in readings if reading.weight):
        by_campaign[reading.campaign.pk].append(reading)
    for own in by_campaign.values():
        labels: dict[Sample, float] = defaultdict(float)
        for reading in own:
            labels[reading.sample] += reading.weight
        density = {sample: count / sample.drawn_from for sample, count in labels.items()}
        weights = [r.weight / sum(density[s] for s in density if r.task in s.population) for r in own]
        scale = sum(labels.values()) / sum(weights)
        for r, weight in zip(own, weights, strict=True):
            yield Pair((r.task, r.fingerprint), r.reviewer, r.judge, weight * scale)


def _may_flatter(readings: list[Reading]) -> bool:
    """Among a nearly perfect agent's many passes, a sample by trial meets few of the failures missed."""
    by_trial = [reading for reading in readings if reading.weight and reading.sample.by == "trial"]
    passed = [reading for reading in by_trial if reading.judge]
    if not passed or sum(r.weight for r in passed) < NEARLY_PERFECT * sum(r.weight for r in by_trial):
        return False
    samples = {reading.sample for reading in passed}
    has_unread = any(sample.size < sample.drawn_from for sample in samples)
    return has_unread and sum(not reading.reviewer for reading in passed) < FEW_MISSES


def assess_judge(judge: Mapping[str, Any], *, at_worst: bool = False) -> Assessment:
    """Over every campaign that this version graded at this address. At another, another model may answer."""
    name, version = judge["name"], judge["version"]
    used = judge if "url" in judge else JudgeVersion.objects.get(name=name, version=version).settings
    judged = judged_campaigns(name, version, used["url"])
    return assess([r for campaign, one in judged for r in counted_readings(campaign, one, at_worst=at_worst)])


@dataclass(frozen=True)
class ReviewerAgreement:
    items: int  # That two or more reviewers passed or failed.
    agreed: int
    alpha: float | None


def reviewer_agreement(sample_ids: set[int]) -> ReviewerAgreement:
    verdicts = defaultdict(list)
    labels = Label.objects.filter(item__sample__in=sample_ids, item__votes__gt=1, is_ruling=False)
    for label in current_labels(labels):
        if label.verdict != Verdict.UNSURE:
            verdicts[label.item_id].append(label.verdict)
    shared = [given for given in verdicts.values() if len(given) > 1]
    agreed = sum(len(set(given)) == 1 for given in shared)
    return ReviewerAgreement(len(shared), agreed, agreement.krippendorff_alpha(shared))
