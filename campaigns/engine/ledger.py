"""A worker's dealings with the database, which owns the work. Each is one short transaction."""

import json
import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connection, transaction
from django.db.models.functions import Now
from django.utils import timezone

from campaigns.engine.lifecycle import Status, lock, set_status
from campaigns.engine.locks import take_locks
from campaigns.engine.models import Campaign, Trial
from campaigns.engine.rows import count_results, keep_records
from campaigns.harness.results import Outcome, TrialResult
from campaigns.reports.tally import is_unpriced
from evalhub.db import load_rows, select_rows, update_rows
from evalhub.wording import money

MAX_RERUNS = 3

_CHANGING = [
    "state",
    "lease",
    "leased_until",
    "reruns",
    "outcome",
    "seconds",
    "steps",
    "transcript",
    "result",
]

# Plain SQL, as the ORM would take longer to write these than the database does to run them.
_CAMPAIGN = "SELECT {columns}, {{now}} AS now FROM campaigns_campaign WHERE id = %s".format(
    columns=", ".join(f'"{field.column}"' for field in Campaign._meta.fields if field.name != "spec")
)
_IN_STATE = "WHERE campaign_id = %s AND state = %s"
_TAKE = """
    UPDATE campaigns_trial SET state = 'running', lease = %s, leased_until = %s, attempts = attempts + 1
    WHERE id IN ({ids})
    RETURNING id, attempts, number,
        (SELECT content FROM campaigns_campaigntask task WHERE task.id = task_id),
        result,
        (SELECT messages FROM campaigns_transcript transcript WHERE transcript.id = transcript_id)
"""


class Attempt(NamedTuple):
    trial_id: int
    number: int


@dataclass(frozen=True)
class Job:
    attempt: Attempt
    task: dict[str, Any]
    record: TrialResult | None  # The agent's half is done already.
    number: int  # Of the trial, within its task.


@dataclass(frozen=True)
class Ended:
    """An attempt that is over. Unless it `is_graded`, its trial waits again, and keeps any record."""

    attempt: Attempt
    result: TrialResult | None = None
    is_graded: bool = False
    blocked_by: str = ""
    wasted: float = 0  # What it spent on turns that left no record.


@dataclass
class Standing:
    status: str
    trials_done: int
    held_for: float
    counts_denials: bool
    jobs: list[Job] = field(default_factory=list)


@transaction.atomic
def exchange(
    campaign_id: int, lease: str, *, ended: list[Ended], renew: list[int], room: int, hold_for: float = 0
) -> Standing:
    """Hand in what ended, renew leases, and take up to `room` more trials."""
    campaign, now = _lock(campaign_id)
    if hold_for > _seconds_until(campaign.held_until, now):
        campaign.held_until = now + timedelta(seconds=hold_for)
    until = now + timedelta(seconds=settings.LEASE_SECONDS)
    if renew:
        Trial.objects.filter(pk__in=renew, lease=lease).update(leased_until=until)
    if ended:
        _accept(campaign, lease, ended, now)
    elif hold_for:
        campaign.save(update_fields=["held_until"])
    held_for = _seconds_until(campaign.held_until, now)
    standing = Standing(campaign.status, campaign.trials_done, held_for, campaign.counts_denials)
    if room > 0 and campaign.status == Status.RUNNING and not standing.held_for:
        standing.jobs = _lease(campaign, lease, until, room)
    return standing


def _lock(campaign_id: int) -> tuple[Campaign, datetime]:
    """As `lifecycle.lock`, without the ORM. SQLite is locked already, and has this machine's clock."""
    if connection.vendor == "sqlite":
        return Campaign._base_manager.raw(_CAMPAIGN.format(now="NULL"), [campaign_id])[0], timezone.now()
    locking = _CAMPAIGN.format(now="STATEMENT_TIMESTAMP()") + " FOR NO KEY UPDATE"
    campaign: Any = Campaign._base_manager.raw(locking, [campaign_id])[0]
    return campaign, campaign.now


def _accept(campaign: Campaign, lease: str, ended: list[Ended], now: datetime) -> None:
    rows = load_rows(Trial, [item.attempt.trial_id for item in ended])
    held = {Attempt(trial.pk, trial.attempts): trial for trial in rows if trial.lease == lease}
    # A result counts only while its lease holds: else the trial was given to someone else, or cancelled.
    accepted = [(held[item.attempt], item) for item in ended if item.attempt in held]
    for trial, item in accepted:
        trial.state, trial.lease, trial.leased_until = Trial.State.WAITING, "", None
        campaign.spent += item.wasted
        if item.result:
            item.result.reruns = max(item.result.reruns, trial.reruns)
    graded = [(trial, item.result) for trial, item in accepted if item.result and item.is_graded]
    keep_records(campaign, [(trial, item.result) for trial, item in accepted if item.result])
    count_results(campaign, graded)
    update_rows(Trial, [trial for trial, _ in accepted], _CHANGING)
    blocked_by = next((_why_blocked(campaign, *pair) for pair in accepted if pair[1].blocked_by), "")
    _settle(campaign, now, blocked_by or _over_the_cap(campaign, [result for _, result in graded]))


def _why_blocked(campaign: Campaign, trial: Trial, ended: Ended) -> str:
    """Once other calls have got through, the cause may lie in one task, as when a firewall refuses it."""
    if not campaign.trials_done:
        return ended.blocked_by
    return f"{ended.blocked_by} It stopped at the task “{trial.task.as_task().mention}”."


def _settle(campaign: Campaign, now: datetime, pause_for: str = "") -> None:
    if campaign.trials_done == campaign.trials_total and not campaign.has_ended:
        # Grading a cancelled campaign again does not make it whole.
        dropped = campaign.trials.filter(state=Trial.State.CANCELLED).count() if campaign.origin_id else 0
        campaign.trials_total += dropped
        set_status(campaign, Status.CANCELLED if dropped else Status.FINISHED, now)
    elif pause_for and campaign.status == Status.RUNNING:
        set_status(campaign, Status.PAUSED, now, pause_for)
    else:
        update_rows(Campaign, [campaign], ["trials_done", "spent", "held_until"])


def _over_the_cap(campaign: Campaign, results: list[TrialResult]) -> str:
    if campaign.max_cost is None:
        return ""
    if campaign.spent >= campaign.max_cost:
        return f"It reached its spending cap of {money(campaign.max_cost)}. Raise the cap to go on."
    if any(
        result.grading_cost is None
        or ((is_unpriced(result) or result.user_cost is None) and not campaign.only_grades)
        for result in results
    ):
        return "A try's cost is not known, so the spending cap cannot hold. Lift the cap to go on."
    return ""


def _lease(campaign: Campaign, lease: str, until: datetime, room: int) -> list[Job]:
    ((running,),) = select_rows(f"SELECT count(*) FROM campaigns_trial {_IN_STATE}", campaign.pk, "running")
    room = min(room, _allowed_in_flight(campaign) - running)
    if room <= 0:
        return []
    if campaign.has_locks:
        ids = take_locks(campaign.trials.filter(state=Trial.State.WAITING).order_by("id"), room, until)
    else:
        first = f"SELECT id FROM campaigns_trial {_IN_STATE} ORDER BY id LIMIT %s"
        ids = [id for (id,) in select_rows(first, campaign.pk, "waiting", room)]
    if not ids:
        return []
    moment = connection.ops.adapt_datetimefield_value(until)
    rows = select_rows(_TAKE.format(ids=", ".join(["%s"] * len(ids))), lease, moment, *ids)
    return [
        Job(Attempt(id, attempt), json.loads(task), _record(result, messages), number)
        for id, attempt, number, task, result, messages in sorted(rows)
    ]


def _record(result: str | None, messages: str | None) -> TrialResult | None:
    return TrialResult(**json.loads(result), messages=json.loads(messages or "[]")) if result else None


def _allowed_in_flight(campaign: Campaign) -> int:
    """Under a cap, no more than what is left would pay for, so it is passed by about one trial at most."""
    if campaign.max_cost is None:
        return campaign.concurrency
    if not campaign.spent or not campaign.trials_done:
        return min(campaign.concurrency, campaign.trials_done + 1)
    affordable = (campaign.max_cost - campaign.spent) / campaign.spent * campaign.trials_done
    return math.ceil(min(campaign.concurrency, affordable))


@transaction.atomic
def reserve_call(campaign_id: int, interval: float) -> float:
    """Take the next free moment under the request rate. Returns the seconds until it comes."""
    campaign, now = lock(campaign_id)
    wait = _seconds_until(campaign.next_call_at, now)
    campaign.next_call_at = now + timedelta(seconds=wait + interval)
    campaign.save(update_fields=["next_call_at"])
    return wait


def sweep(alive: Collection[int] = (), everything: bool = False) -> None:
    """Free the leases that ran out, but not the trials that the calling worker knows to be `alive`."""
    leased = Trial.objects.filter(leased_until__isnull=False)
    dead = leased if everything else leased.filter(leased_until__lt=Now())
    by_campaign = defaultdict(list)
    for campaign_id, trial_id in dead.values_list("campaign_id", "id"):
        if trial_id not in alive:
            by_campaign[campaign_id].append(trial_id)
    for campaign_id, trial_ids in by_campaign.items():
        with transaction.atomic():
            campaign, now = lock(campaign_id)
            _free(campaign, list(dead.filter(pk__in=trial_ids)))
            _settle(campaign, now)


def _free(campaign: Campaign, trials: list[Trial]) -> None:
    given_up = []
    for trial in trials:
        trial.state, trial.lease, trial.leased_until = Trial.State.WAITING, "", None
        if trial.reruns < MAX_RERUNS:
            trial.reruns += 1
        else:
            reason = f"Its worker stopped {MAX_RERUNS + 1} times before it ended."
            given_up.append(
                (trial, TrialResult(outcome=Outcome.UNSCORED, reason=reason, reruns=trial.reruns))
            )
    keep_records(campaign, given_up)
    count_results(campaign, given_up)
    update_rows(Trial, trials, _CHANGING)


def running_campaigns() -> list[int]:
    return list(Campaign.objects.filter(status=Status.RUNNING).order_by("id").values_list("id", flat=True))


def _seconds_until(moment: datetime | None, now: datetime) -> float:
    return max(0, (moment - now).total_seconds()) if moment else 0
