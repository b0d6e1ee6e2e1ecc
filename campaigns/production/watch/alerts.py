"""What people are told of production."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby
from typing import Any

from django.db import transaction
from django.dispatch import receiver

from campaigns.engine.lifecycle import Status, campaign_paused
from campaigns.engine.models import Campaign
from campaigns.production.watch.judging import has_spent_its_cap
from campaigns.production.watch.models import Day, Watch
from evalhub.stats.drift import BASELINE_DAYS, Count, Period, find_drift
from evalhub.teams.models import Topic
from evalhub.teams.notices import notify
from evalhub.text import counted
from evalhub.wording import day_and_month, percent

NEWS_FOR = timedelta(days=7)  # An import of old traffic may hold episodes that are long over.


@dataclass(frozen=True)
class Episode:
    days: Sequence[Day]
    first: Period
    began_until: date  # The last of the days that were pooled in its first period.
    is_over: bool

    @property
    def sentence(self) -> str:
        assert self.first.baseline
        start, end = day_and_month(self.days[0].date), day_and_month(self.began_until)
        when = f"On {start}" if start == end else f"From {start} to {end}"
        return (
            f"{when}, {percent(self.first.rate)} of {counted(self.first.judged, 'judged conversation')} "
            f"passed, against {percent(self.first.baseline.mean)} before. That is more than chance explains."
        )


class Drift:
    """Over all of an agent's days that have a rate which speaks for them."""

    def __init__(self, watch: Watch) -> None:
        summed = watch.days.filter(last_summed__gt=0).defer("traffic", "verdicts").order_by("date")
        self.days = [day for day in summed if day.judged and not day.is_partial]
        self.periods = find_drift(Count(day.passed, day.judged, day.graders["digest"]) for day in self.days)

    @property
    def episodes(self) -> list[Episode]:
        groups = [
            list(same) for start, same in groupby(self.periods, lambda p: p.episode) if start is not None
        ]
        return [
            Episode(
                self.days[group[0].first : group[-1].last + 1],
                group[0],
                self.days[group[0].last].date,
                is_over=group[-1] is not self.periods[-1],
            )
            for group in groups
        ]

    def periods_under(self, graders_digest: str) -> int:
        """How many the next one can have as its baseline, of the BASELINE_DAYS that it needs."""
        since = self.days[self.periods[-1].last :] if self.periods else []
        if not since or any(day.graders["digest"] != graders_digest for day in since):
            return 0
        return min(self.periods[-1].earlier + 1, BASELINE_DAYS)


@transaction.atomic
def tell_of_drops(watch: Watch, today: date) -> None:
    """Its days remember that an episode was told, as late arrivals can move the day on which it began."""
    Watch.objects.select_for_update(no_key=True).get(pk=watch.pk)
    for episode in Drift(watch).episodes:
        if episode.days[-1].date < today - NEWS_FOR:
            continue
        if not any(day.was_told for day in episode.days):
            subject = f"{watch} passes less often in production"
            text = episode.sentence + (" It has come back since." if episode.is_over else "")
            notify(watch.team, Topic.PRODUCTION_DROPPED, subject, text, watch.get_absolute_url())
        Day.objects.filter(pk__in=[day.pk for day in episode.days if not day.was_told]).update(was_told=True)


@receiver(campaign_paused)
def tell_of_pause(campaign: Campaign, **details: Any) -> None:
    """A day's cap is meant to be reached, and one cause may pause many days."""
    day = Day.objects.filter(campaign=campaign).select_related("watch").first()
    if not day or has_spent_its_cap(campaign):
        return
    others = Campaign.objects.filter(day__watch=day.watch, status=Status.PAUSED).exclude(pk=campaign.pk)
    if not others.filter(pause_reason=campaign.pause_reason, day__date__gte=day.date - NEWS_FOR).exists():
        subject = f"The judging of {day.watch} in production is paused"
        # Not the reason itself: it may quote a conversation, which an erasure could not take back.
        text = "Until it goes on, a drop would go unnoticed. Its page says why it stopped."
        notify(campaign.team, Topic.CAMPAIGN_PAUSED, subject, text, day.watch.get_absolute_url())
