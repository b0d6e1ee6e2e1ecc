"""What a bias audit and an improvement share: grading chosen transcripts again, and pairing the verdicts."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pydantic import BaseModel

from campaigns.engine.models import Campaign, Trial
from campaigns.engine.regrade import read_regrade, regrade
from campaigns.harness.judges.judge import Judge
from campaigns.harness.judges.prompt import Probe
from campaigns.harness.results import Outcome
from campaigns.judges.models import Study
from evalhub.stats.comparison import Verdict, difference, verdict
from evalhub.stats.intervals import TAILS, Estimate, estimate
from evalhub.teams.models import Membership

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


def add_campaign(
    member: Membership,
    study: Study,
    campaign: Campaign,
    judge: Judge,
    trial_ids: Collection[int],
    probe: Probe | None = None,
) -> None:
    name = f"{judge.name[:80]} {str(judge.version)[:80]}: {probe or 'against the labels'}"
    alone = {"checks": [], "gate": [], "keep_imported": False, "judges": [judge.dump()]}
    spec = read_regrade(campaign, alone | {"name": name, "concurrency": CONCURRENCY, "probe": probe})
    study.campaigns.add(regrade(member, campaign, spec, only=trial_ids))


def readings(campaigns: Iterable[Campaign]) -> dict[int, Reading]:
    """The judge's verdicts, by transcript."""
    rows = Trial.objects.filter(campaign__in=campaigns, state=Trial.State.DONE).order_by("id")
    verdicts = {Outcome.PASSED.value: True, Outcome.FAILED.value: False}
    return {
        transcript: Reading(id, task, verdicts.get(outcome))
        for transcript, id, task, outcome in rows.values_list("transcript_id", "id", "task__key", "outcome")
    }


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


def status_of(campaigns: Iterable[Campaign]) -> str:
    statuses = {campaign.status for campaign in campaigns}
    return next((status for status in ("running", "paused", "cancelled") if status in statuses), "finished")
