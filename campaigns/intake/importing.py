"""An import is a campaign that arrives finished."""

from collections import defaultdict
from pathlib import PurePath
from typing import IO

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from campaigns.engine.lifecycle import Status, set_status
from campaigns.engine.models import Campaign, Trial
from campaigns.engine.rows import count_results, keep_records
from campaigns.engine.writing import Spellings, add_tasks, write_campaign
from campaigns.harness.claims import claim_by_wording
from campaigns.harness.results import Outcome
from campaigns.intake.formats import read_results
from campaigns.intake.trials import ImportedTrial
from campaigns.reports.tally import scored
from campaigns.spec import MAX_TRIALS
from evalhub.errors import Refusal
from evalhub.stats.reliability import usual_count
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.text import shorten

MAX_AGENTS = 500
BATCH_CHARACTERS = 4 * 2**20
BATCH_TRIALS = 1000
CANCELLED = Trial.State.CANCELLED


class _Arrival:
    """One campaign while its trials come in."""

    def __init__(self, member: Membership, name: str, first: ImportedTrial) -> None:
        self.campaign = write_campaign(
            member,
            spec=None,
            source=Campaign.Source.IMPORT,
            name=shorten(name, 200),
            agent_name=shorten(first.agent, 200),
            agent_version=shorten(first.agent_version, 200),
        )
        self.k = first.k
        self.task_ids: dict[str, int] = {}
        self.spellings: Spellings = {}
        self.numbers: dict[str, set[int]] = defaultdict(set)
        self.batch: list[tuple[int, ImportedTrial]] = []

    def add(self, trial: ImportedTrial) -> None:
        taken = self.numbers[trial.task.id]
        number = len(taken) + 1 if trial.number is None else trial.number
        while trial.number is None and number in taken:
            number += 1
        if number in taken:
            raise Refusal(f"{trial.place}: try {number} of the task “{trial.task.id}” is in the file twice.")
        if not 0 <= number < 2**31 - 1:
            raise Refusal(f"{trial.place}: a try's number counts from 0 or 1, and {number} does not.")
        taken.add(number)
        if trial.result.outcome == Outcome.FAILED and not trial.result.claim:
            trial.result.claim = claim_by_wording(trial.result.messages)
        self.batch.append((number, trial))

    def flush(self) -> None:
        campaign = self.campaign
        new = {t.task.id: t.task for _, t in self.batch if t.task.id not in self.task_ids}
        self.task_ids |= zip(new, add_tasks(campaign, new.values(), self.spellings), strict=True)
        rows = [
            Trial(campaign=campaign, task_id=self.task_ids[trial.task.id], number=number, state=CANCELLED)
            for number, trial in self.batch
        ]
        results = [
            (row, trial.result)
            for row, (_, trial) in zip(rows, self.batch, strict=True)
            if not trial.is_cancelled
        ]
        keep_records(campaign, results)
        count_results(campaign, results)
        Trial.objects.bulk_create(rows)
        campaign.trials_total += len(rows)
        self.batch = []

    def finish(self) -> Campaign:
        self.flush()
        campaign = self.campaign
        if any(0 in numbers for numbers in self.numbers.values()):
            campaign.trials.update(number=F("number") + 1)
        counts = map(scored, campaign.tasks.values_list("tally", flat=True))
        campaign.k = self.k if self.k and 0 < self.k <= 10_000 else usual_count(counts)
        is_whole = campaign.trials_done == campaign.trials_total
        set_status(campaign, Status.FINISHED if is_whole else Status.CANCELLED, timezone.now())
        return campaign


@transaction.atomic
def import_results(member: Membership, file: IO[bytes], filename: str, name: str = "") -> list[Campaign]:
    """An ended campaign for each agent in the file, or nothing at all."""
    arrivals: dict[tuple[str, ...], _Arrival] = {}
    held = 0
    for count, trial in enumerate(read_results(file, filename), 1):
        series = name.strip() or trial.campaign or PurePath(filename).stem
        key = (trial.campaign, trial.agent, trial.agent_version)  # One name for all must not pool them.
        if key not in arrivals:
            arrivals[key] = _Arrival(member, series, trial)
        if count > MAX_TRIALS or len(arrivals) > MAX_AGENTS:
            raise Refusal(
                f"{trial.place}: a file may hold {MAX_TRIALS:,} tries of {MAX_AGENTS} agents at most."
            )
        arrivals[key].add(trial)
        held += BATCH_CHARACTERS // BATCH_TRIALS + sum(len(m.content) for m in trial.result.messages)
        if held > BATCH_CHARACTERS:
            held = 0
            for arrival in arrivals.values():
                arrival.flush()
    campaigns = [arrival.finish() for arrival in arrivals.values()]
    ids = [campaign.pk for campaign in campaigns]
    audit.record(member, "campaign.imported", f"imported results from {shorten(filename)}", campaigns=ids)
    return campaigns
