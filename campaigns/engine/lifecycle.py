"""Pause, resume and cancel. Whatever changes a campaign or its trials first takes the campaign's lock."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models.functions import Now
from django.dispatch import Signal
from django_scopes import scope
from kombu.exceptions import OperationalError

from campaigns.engine.models import Campaign, Trial
from campaigns.reports.figures import Figures
from campaigns.reports.latency import measure_latency
from evalhub.celery import app
from evalhub.db import read_columns
from evalhub.errors import Conflict, Refusal
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.wording import money

log = logging.getLogger(__name__)
Status = Campaign.Status

# Sent with `campaign`, in its team's scope and the transaction that changed it. Cancelled ones and imports
# end too. A receiver's error is logged, as it must not cost the campaign its results.
campaign_ended, campaign_paused = Signal(), Signal()


def lock(campaign_id: int) -> tuple[Campaign, datetime]:
    """The campaign, locked until the transaction ends, and the database's time: workers' clocks differ."""
    campaign = (
        Campaign.objects.select_for_update(no_key=True).defer("spec").annotate(now=Now()).get(pk=campaign_id)
    )
    return campaign, campaign.now


def set_status(campaign: Campaign, status: Campaign.Status, now: datetime, reason: str = "") -> None:
    if campaign.running_since:
        campaign.seconds_running += max(0, (now - campaign.running_since).total_seconds())
    campaign.status, campaign.pause_reason = status, reason
    campaign.running_since = now if status == Status.RUNNING else None
    if campaign.has_ended:
        figures = Figures(read_columns(campaign.tasks.order_by("id"), "tally")[0])
        campaign.ended_at, campaign.headline = now, figures.headline(campaign.k)
        campaign.latency = measure_latency(campaign).model_dump()
    campaign.next_call_at = campaign.held_until = None
    campaign.save()
    facts = {"campaign": campaign.pk, "trials": campaign.trials_done}
    transaction.on_commit(lambda: log.info("Campaign %s is %s", campaign.pk, status, extra=facts))
    if status == Status.RUNNING:
        transaction.on_commit(_wake_a_worker)
        return
    with scope(team=campaign.team):
        (campaign_ended if campaign.has_ended else campaign_paused).send_robust(Campaign, campaign=campaign)


def begin(campaign: Campaign) -> None:
    """Hand one that has just been written to the workers."""
    set_status(campaign, Status.RUNNING, now=lock(campaign.pk)[1])


def status_of(campaigns: Iterable[Campaign], first: str = "running") -> str:
    """Of several that make one whole. `first` wins where some run and some are paused."""
    statuses = {campaign.status for campaign in campaigns}
    return next((one for one in (first, "running", "paused", "cancelled") if one in statuses), "finished")


def _wake_a_worker() -> None:
    try:
        app.send_task("campaigns.tasks.wake")
    except OperationalError:
        log.warning("The broker does not answer. Workers will find the campaign on their next round.")


@transaction.atomic
def pause_campaign(member: Membership, campaign_id: int) -> Campaign:
    """Trials under way finish and count; no more are started."""
    campaign, now = _lock_unfinished(campaign_id)
    if campaign.status == Status.RUNNING:
        set_status(campaign, Status.PAUSED, now, f"{member.user} paused it.")
        audit.record(member, "campaign.paused", f"paused the campaign {campaign}", campaign=campaign.pk)
    return campaign


@transaction.atomic
def resume_campaign(member: Membership, campaign_id: int, **changes: Any) -> Campaign:
    """`max_cost` sets a new spending cap, and as None lifts it. `count_denials` holds from now on."""
    campaign, now = _lock_unfinished(campaign_id)
    campaign.counts_denials = changes.get("count_denials", campaign.counts_denials)
    campaign.max_cost = changes.get("max_cost", campaign.max_cost)
    if campaign.max_cost is not None and campaign.spent >= campaign.max_cost:
        raise Refusal(f"It has spent {money(campaign.spent)} already. To go on, set a higher cap (max_cost).")
    if campaign.status == Status.PAUSED or changes:
        set_status(campaign, Status.RUNNING, now)
        audit.record(
            member, "campaign.resumed", f"resumed the campaign {campaign}", campaign=campaign.pk, **changes
        )
    return campaign


@transaction.atomic
def cancel_campaign(member: Membership, campaign_id: int) -> Campaign:
    """Finished trials stay in the report; the others are dropped."""
    campaign, now = _lock_unfinished(campaign_id)
    unfinished = Trial.objects.filter(campaign=campaign, state__in=[Trial.State.WAITING, Trial.State.RUNNING])
    unfinished.update(state=Trial.State.CANCELLED, lease="", leased_until=None)
    if campaign.origin_id:  # It may hold those that its origin dropped.
        campaign.trials_total = campaign.trials.count()
    set_status(campaign, Status.CANCELLED, now)
    audit.record(member, "campaign.cancelled", f"cancelled the campaign {campaign}", campaign=campaign.pk)
    return campaign


def cancel_unfinished(member: Membership, campaign_ids: Iterable[int]) -> None:
    for campaign_id in campaign_ids:
        with suppress(Conflict):  # It has ended.
            cancel_campaign(member, campaign_id)


def _lock_unfinished(campaign_id: int) -> tuple[Campaign, datetime]:
    campaign, now = lock(campaign_id)
    if campaign.has_ended:
        raise Conflict(f"The campaign {campaign} is {campaign.status} already.")
    return campaign, now
