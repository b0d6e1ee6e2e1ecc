"""What a bias audit and an improvement share: grading chosen transcripts again, and pairing the verdicts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from django.db import transaction
from pydantic import BaseModel, Field

from campaigns.engine.forecast import judging_cost
from campaigns.engine.lifecycle import cancel_campaign, lock, resume_campaign
from campaigns.engine.models import Campaign, Trial
from campaigns.engine.start import refuse_unpriced
from campaigns.harness.judges.judge import Judge
from campaigns.harness.judges.prompt import Probe
from campaigns.harness.results import Outcome
from campaigns.judges.models import Study
from campaigns.judges.regrade import judge_some, read_regrade
from evalhub.errors import Conflict, Refusal
from evalhub.schema import Schema
from evalhub.stats.comparison import Verdict, difference, verdict
from evalhub.stats.intervals import TAILS, Estimate, estimate
from evalhub.teams.models import Membership
from evalhub.wording import money

CONCURRENCY = 4  # For each of a study's campaigns, which run side by side.


class Reading(NamedTuple):
    trial: int
    task: str
    passed: bool | None


class Paired(BaseModel):
    """A share of the same transcripts under two conditions, with the task as the unit."""

    transcripts: int
    tasks: int
    base: Estimate | None
    new: Estimate | None
    change: Estimate | None
    verdict: Verdict


class Grading(NamedTuple):
    """One of a study's campaigns, before it starts."""

    campaign: Campaign
    judge: Judge
    trial_ids: Collection[int]
    probe: Probe | None = None

    def likely_cost(self) -> float | None:
        return judging_cost([self.judge], Trial.objects.filter(pk__in=self.trial_ids), len(self.trial_ids))


class Outlay(NamedTuple):
    calls: int
    cost: float | None  # None: unpriced.


class StudySpec(Schema):
    max_cost: float | None = Field(
        None, gt=0, title="Spending cap, in US dollars", description="It pauses there. Empty: no cap."
    )


def outlay_of(gradings: Sequence[Grading]) -> Outlay:
    costs = [grading.likely_cost() for grading in gradings]
    calls = sum(len(grading.trial_ids) for grading in gradings)
    return Outlay(calls, None if None in costs else sum(filter(None, costs)))


def start_gradings(
    member: Membership, study: Study, gradings: Sequence[Grading], max_cost: float | None
) -> None:
    """The cap is shared out by likely cost: a draft's longer prompt costs more than the old one."""
    refuse_unpriced(max_cost, [grading.judge for grading in gradings])
    shares = [(max_cost and grading.likely_cost()) or 1 for grading in gradings]
    for (campaign, judge, trial_ids, probe), share in zip(gradings, shares, strict=True):
        given = {"checks": [], "gate": [], "keep_imported": False, "judges": [judge.dump()]} | {
            "name": f"{judge.name[:80]} {str(judge.version)[:80]}: {probe or 'against the labels'}",
            "concurrency": CONCURRENCY,
            "probe": probe,
        }
        spec = read_regrade(campaign, given)
        spec.max_cost = max_cost and max_cost * share / sum(shares)
        study.campaigns.add(judge_some(member, campaign, spec, trial_ids, Campaign.Purpose.STUDY))


def cap_of(campaigns: Iterable[Campaign]) -> float | None:
    """What the ended ones spent, and what the others may."""
    caps = [campaign.spent if campaign.has_ended else campaign.max_cost for campaign in campaigns]
    return None if None in caps else sum(filter(None, caps))


def _lock_unfinished(study: Study) -> list[Campaign]:
    campaigns = [lock(id)[0] for id in study.campaigns.order_by("id").values_list("id", flat=True)]
    if not (unfinished := [campaign for campaign in campaigns if not campaign.has_ended]):
        raise Conflict("It has ended already.")
    return unfinished


@transaction.atomic
def resume_study(member: Membership, study: Study, max_cost: float | None) -> None:
    """What is left of the cap is shared out by the likely cost of what each campaign has left to do."""
    unfinished, spent = _lock_unfinished(study), sum(study.campaigns.values_list("spent", flat=True))
    if max_cost and max_cost <= spent:
        raise Refusal(f"It has spent {money(spent)} already. To go on, set a higher cap.")
    is_known = all(campaign.spent for campaign in unfinished)
    shares = [
        (one.trials_total - one.trials_done) * (one.spent / one.trials_done if is_known else 1)
        for one in unfinished
    ]
    for campaign, share in zip(unfinished, shares, strict=True):
        cap = max_cost and campaign.spent + (max_cost - spent) * share / sum(shares)
        resume_campaign(member, campaign.pk, max_cost=cap)


@transaction.atomic
def cancel_study(member: Membership, study: Study) -> None:
    for campaign in _lock_unfinished(study):
        cancel_campaign(member, campaign.pk)


def readings(campaigns: Iterable[Campaign]) -> dict[int, Reading]:
    """The judge's verdicts, by transcript."""
    rows = Trial.objects.filter(campaign__in=campaigns, state=Trial.State.DONE).order_by("id")
    found = rows.values_list("transcript_id", "id", "task__key", "outcome", "result")
    return {said: Reading(id, task, _verdict(outcome, result)) for said, id, task, outcome, result in found}


def _verdict(outcome: str, result: dict[str, Any]) -> bool | None:
    """A crash stays an error, whatever a judge of safety says of its steps."""
    if outcome == Outcome.ERROR:
        return next((one["passed"] for one in result.get("scores", []) if one.get("source") == "judge"), None)
    return None if outcome == Outcome.UNSCORED else outcome == Outcome.PASSED


def paired(pairs: list[tuple[str, bool, bool]], tails: tuple[float, float] = TAILS) -> Paired:
    """Each pair is one transcript's task, its base value and its new one."""
    by_task = defaultdict(list)
    for task, *values in pairs:
        by_task[task].append(values)
    base, new = ([sum(row[side] for row in rows) / len(rows) for rows in by_task.values()] for side in (0, 1))
    change = difference(base, new, tails=tails)
    return Paired(
        transcripts=len(pairs),
        tasks=len(by_task),
        base=estimate(base),
        new=estimate(new),
        change=change,
        verdict=verdict(change),
    )
