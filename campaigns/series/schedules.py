"""A series runs again daily or weekly. Every worker looks for due schedules, and the database picks one."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import Literal, get_args

from django.db import transaction
from django.db.models.functions import Now
from django_scopes import scope, scopes_disabled
from pydantic import Field, field_validator

from campaigns.engine.lifecycle import lock
from campaigns.engine.models import Campaign
from campaigns.engine.start import run_again
from campaigns.series.history import history_of
from campaigns.series.models import Schedule
from evalhub.errors import Refusal
from evalhub.schema import Schema, only_for
from evalhub.teams import audit
from evalhub.teams.models import Ability, Membership, Topic
from evalhub.teams.notices import notify

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WEEKDAYS = get_args(Weekday)


class Timing(Schema):
    every: Literal["day", "week"] = Field("day", json_schema_extra={"labels": {"day": "Day", "week": "Week"}})
    on: Weekday = Field(
        "monday",
        json_schema_extra={"labels": {day: day.title() for day in WEEKDAYS}} | only_for("every", "week"),
    )
    at: str = Field("03:00", title="At, in UTC")

    @field_validator("at")
    @classmethod
    def _is_a_time(cls, given: str) -> str:
        if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", given):
            raise ValueError("should be a time of day, such as 03:00 or 17:30")
        return given.zfill(5)

    def __str__(self) -> str:
        return f"every {self.on.title() if self.every == 'week' else 'day'} at {self.at} UTC"

    def next_after(self, moment: datetime) -> datetime:
        due = datetime.combine(moment.astimezone(UTC).date(), time.fromisoformat(self.at), UTC)
        while due <= moment or (self.every == "week" and WEEKDAYS[due.weekday()] != self.on):
            due += timedelta(days=1)
        return due


def run_to_repeat(series: str) -> Campaign | None:
    return history_of(series).filter(source=Campaign.Source.RUN, by_relay=False).first()


def _repeatable_run(series: str) -> Campaign:
    campaign = run_to_repeat(series)
    if not campaign:
        raise Refusal("The series has no run to repeat: imports, try-outs, relays and branches do not count.")
    return campaign


@transaction.atomic
def set_schedule(member: Membership, series: str, timing: Timing) -> Schedule:
    now = lock(_repeatable_run(series).pk)[1]
    fields = {"timing": timing.dump(), "set_by": member.user, "next_at": timing.next_after(now)}
    schedule, _ = Schedule.objects.update_or_create(
        team=member.team, series=series, defaults=fields | {"problem": ""}
    )
    audit.record(member, "schedule.set", f"set the series {series} to run {timing}")
    return schedule


@transaction.atomic
def stop_schedule(member: Membership, series: str) -> None:
    if Schedule.objects.filter(series=series).delete()[0]:
        audit.record(member, "schedule.stopped", f"stopped the schedule of the series {series}")


@scopes_disabled()
def start_due_schedules() -> None:
    """The claim and the new campaign are one transaction, so a worker that dies loses and doubles nothing."""
    due = Schedule.objects.filter(next_at__lte=Now())
    for schedule_id in list(due.order_by("next_at").values_list("id", flat=True)):
        with transaction.atomic():
            claim = due.select_for_update(skip_locked=True).filter(pk=schedule_id).annotate(now=Now())
            if schedule := claim.first():
                # From now, not from when it was due: however many were missed, one runs.
                schedule.next_at = Timing.parse(schedule.timing).next_after(schedule.now)
                with scope(team=schedule.team):
                    schedule.problem = _start(schedule)
                schedule.save()


def _start(schedule: Schedule) -> str:
    """Why it started nothing, if so."""
    member = Membership.objects.filter(user=schedule.set_by).first()
    try:
        campaign = _repeatable_run(schedule.series)
        if not member or not member.can(Ability.EDIT):
            raise Refusal(f"{schedule.set_by}, who set the schedule, is no longer an editor. Save it again.")
        if campaign.status == Campaign.Status.RUNNING:
            raise Refusal(f"{campaign} was still running.")
        run_again(member, campaign)
    except Refusal as refusal:
        latest = Campaign.objects.filter(name=schedule.series).last()
        path = f"{latest.get_absolute_url()}?tab=history#details" if latest else ""
        subject = f"The scheduled run of {schedule.series} did not start"
        notify(schedule.team, Topic.CAMPAIGN_PAUSED, subject, str(refusal), path)
        return str(refusal)
    return ""
