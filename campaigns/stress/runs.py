"""A stress test is one campaign for each condition. They take turns, so the agent's load stays as it was."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import receiver
from pydantic import Field

from campaigns.engine.lifecycle import (
    Status,
    campaign_ended,
    cancel_unfinished,
    lock,
    set_status,
)
from campaigns.engine.models import Campaign
from campaigns.engine.start import read_spec, write_run
from campaigns.stress.conditions import conditions_of
from campaigns.stress.findings import WAITS, stress_runs
from evalhub.errors import Conflict, Refusal
from evalhub.schema import PERCENT, Schema, unknown
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.text import shorten
from evalhub.wording import percent

USUAL_FAULT_RATE = 0.3


class StressSpec(Schema):
    conditions: list[str] | None = Field(None, min_length=1, description="Left out: all that fit.")
    fault_rate: float = Field(
        USUAL_FAULT_RATE, gt=0, le=1, title="Tool calls that a fault strikes, in %", json_schema_extra=PERCENT
    )


def why_not_stressed(campaign: Campaign) -> str:
    if campaign.source != Campaign.Source.RUN or not campaign.is_listed:
        return "Only a campaign that EvalHub ran on a golden set can be stressed."
    if campaign.by_relay:
        return "Its agent is reached by relay. Run a variant with `evalhub run`, and compare the two."
    return "" if campaign.status == Status.FINISHED else f"The campaign is {campaign.status}, not finished."


@transaction.atomic
def start_stress(member: Membership, campaign: Campaign, spec: StressSpec) -> None:
    if cause := why_not_stressed(campaign):
        raise Conflict(cause)
    lock(campaign.pk)
    offered = {condition.key: condition for condition in conditions_of(campaign, spec.fault_rate)}
    unfinished = {run.condition["condition"] for run in _unfinished(campaign.pk)}
    for key in dict.fromkeys(spec.conditions or offered):
        if key not in offered:
            raise Refusal(f"conditions: for this campaign, {unknown('condition', key, offered)}")
        if key in unfinished:  # A double click is one test.
            continue
        condition = offered[key]
        struck = "tools" if key == "fault:schema_drift" else "calls"  # A tool drifts for the whole trial.
        title = condition.title + (
            f", {percent(spec.fault_rate)} of {struck}" if condition.group == "faults" else ""
        )
        name = f"{shorten(campaign.name, 100)}: {shorten(title, 90)}"
        changes: dict[str, Any] = condition.settings | {"name": name, "gate": [], "task_limit": None}
        write_run(
            member,
            read_spec(campaign.spec | changes),
            condition.tasks,
            purpose=Campaign.Purpose.STRESS,
            serves=campaign,
            condition={"condition": key, "group": condition.group, "title": title},
            pause_reason=WAITS,
        )
    _start_next(campaign.pk)
    audit.record(member, "campaign.stressed", f"started a stress test of {campaign}", campaign=campaign.pk)


def stop_stress(member: Membership, campaign: Campaign) -> None:
    """From the last, so that cancelling one starts no other."""
    cancel_unfinished(member, _unfinished(campaign.pk).order_by("-id").values_list("id", flat=True))


def _unfinished(base_id: int) -> QuerySet[Campaign]:
    return stress_runs().filter(serves=base_id, ended_at=None).defer("spec")


def _start_next(base_id: int) -> None:
    """The caller holds the base's lock."""
    runs = _unfinished(base_id)
    if not runs.exclude(pause_reason=WAITS).exists() and (first := runs.first()):
        campaign, now = lock(first.pk)
        if campaign.pause_reason == WAITS:
            set_status(campaign, Status.RUNNING, now)


@receiver(campaign_ended)
def _take_turns(campaign: Campaign, **_: Any) -> None:
    # One that is cancelled while it waits frees no turn, and must not wait for the base's lock.
    if campaign.purpose == Campaign.Purpose.STRESS and campaign.seconds_running and campaign.serves_id:
        lock(campaign.serves_id)
        _start_next(campaign.serves_id)
