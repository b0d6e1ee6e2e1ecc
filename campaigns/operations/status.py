"""Workers, backlog and stuck work: a team's own within its scope, and everybody's with scopes off."""

from datetime import datetime, timedelta
from typing import Literal

from django.conf import settings
from django.db.models import Count, Q
from django.db.models.functions import Now
from pydantic import BaseModel, Field

from campaigns.engine.models import Campaign, Trial
from campaigns.operations.presence import known_workers, live_workers
from campaigns.series.models import Schedule
from evalhub.operations.outages import current_stall
from evalhub.teams.models import Notice
from evalhub.text import counted
from evalhub.wording import duration

LONG_TRIAL_SECONDS = 30 * 60
LATE = timedelta(minutes=5)  # For a schedule or a notice.

Cause = Literal["no_worker", "disk_full", "not_taken_up", "dead_leases", "long_trial", "schedule", "notices"]


class WorkerState(BaseModel):
    name: str
    state: Literal["working", "stopping", "silent"]
    slots: int
    trials: int = Field(description="Of this team, under way.")
    started_at: datetime
    seen_at: datetime


class Backlog(BaseModel):
    id: int
    name: str
    status: str
    reason: str = Field(description="Why it is paused or held back, if it is.")
    waiting: int
    running: int
    done: int
    total: int


class Stuck(BaseModel):
    cause: Cause
    subject: str
    advice: str
    campaign: int | None = None


class Status(BaseModel):
    workers: list[WorkerState]
    backlog: list[Backlog]
    stuck: list[Stuck]


def read_status() -> Status:
    unfinished = Campaign.objects.filter(status__in=[Campaign.Status.RUNNING, Campaign.Status.PAUSED])
    campaigns = {
        one.pk: one for one in unfinished.defer("spec").annotate(now=Now()).order_by("-status", "id")
    }
    live = set(live_workers().values_list("pk", flat=True))
    workers, oldest = [], dict[int, int]()
    for row in known_workers().order_by("started_at"):
        shifts = {int(id): load for id, load in row.shifts.items() if int(id) in campaigns and row.pk in live}
        oldest |= {id: max(seconds, oldest.get(id, 0)) for id, (_, seconds) in shifts.items()}
        workers.append(
            WorkerState(
                name=f"{row.host}:{row.pid}",
                state="silent" if row.pk not in live else "stopping" if row.is_stopping else "working",
                slots=row.slots,
                trials=sum(trials for trials, _ in shifts.values()),
                started_at=row.started_at,
                seen_at=row.seen_at,
            )
        )
    a_lease_ago = Now() - timedelta(seconds=settings.LEASE_SECONDS)
    leased = Trial.objects.filter(leased_until__isnull=False).values_list("campaign")
    leases = {
        id: (held, dead)
        for id, held, dead in leased.annotate(Count("id"), dead=Count("id", Q(leased_until__lt=a_lease_ago)))
    }
    backlog, stuck = [], []
    for id, campaign in campaigns.items():
        held, dead = leases.get(id, (0, 0))
        backlog.append(_backlog(campaign, held, campaign.now))
        if campaign.status != Campaign.Status.RUNNING:
            continue
        age = (campaign.now - (campaign.running_since or campaign.created_at)).total_seconds()
        if found := _why_stuck(campaign, age, bool(live), oldest.get(id), dead):
            stuck.append(Stuck(cause=found[0], subject=str(campaign), advice=found[1], campaign=id))
    return Status(workers=workers, backlog=backlog, stuck=stuck + _late_chores())


def _backlog(campaign: Campaign, running: int, now: datetime) -> Backlog:
    reason = campaign.pause_reason
    if campaign.held_until and campaign.held_until > now:
        reason = (
            f"A rate limit holds it back for another {duration((campaign.held_until - now).total_seconds())}."
        )
    left = campaign.trials_total - campaign.trials_done
    return Backlog(
        id=campaign.pk,
        name=str(campaign),
        status=campaign.status,
        reason=reason,
        waiting=max(0, left - running),
        running=running,
        done=campaign.trials_done,
        total=campaign.trials_total,
    )


def _why_stuck(
    campaign: Campaign, age: float, has_workers: bool, oldest_trial: int | None, dead: int
) -> tuple[Cause, str] | None:
    """`oldest_trial` is in seconds, and None if no worker has a shift on the campaign."""
    if stall := current_stall():
        return "disk_full", f"{stall.title}. It goes on by itself once there is room."
    if not has_workers:
        return (
            "no_worker",
            "No worker is running. Whoever runs this server can start one with `evalhub worker`.",
        )
    if age < settings.LEASE_SECONDS:
        return None
    if oldest_trial is None:
        return "not_taken_up", "No worker has taken it up. The workers' logs have the cause."
    if dead:
        return (
            "dead_leases",
            f"Nothing has freed {counted(dead, 'trial')} of a lost worker. See the workers' logs.",
        )
    if oldest_trial > LONG_TRIAL_SECONDS:
        return "long_trial", f"A try has been under way for {duration(oldest_trial)}. Check the agent."
    return None


def _late_chores() -> list[Stuck]:
    stuck = [
        Stuck(
            cause="schedule",
            subject=f"The schedule of {schedule.series}",
            advice=schedule.problem or "It is overdue. Schedules need a running worker.",
        )
        for schedule in Schedule.objects.filter(Q(next_at__lt=Now() - LATE) | ~Q(problem="")).order_by("id")
    ]
    unsent = Notice.objects.filter(due_at__isnull=False, created_at__lt=Now() - LATE)
    if last := unsent.order_by("attempts", "id").last():
        advice = last.problem or "Notices need a running worker."
        stuck.append(Stuck(cause="notices", subject=counted(unsent.count(), "unsent notice"), advice=advice))
    return stuck
