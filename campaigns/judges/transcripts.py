"""The stored transcripts that a judge can be tried and studied on."""

import random

from django.db.models import Exists, OuterRef, QuerySet

from campaigns.engine.models import Campaign, Trial
from campaigns.engine.regrade import origin_of
from campaigns.harness.results import Outcome
from evalhub.errors import Refusal


def _gradable() -> QuerySet[Trial]:
    return Trial.objects.filter(state=Trial.State.DONE, transcript__isnull=False).exclude(
        outcome=Outcome.ERROR
    )


def campaigns_with_transcripts() -> QuerySet[Campaign]:
    ended = Campaign.objects.filter(is_listed=True, ended_at__isnull=False).defer("spec")
    return ended.filter(Exists(_gradable().filter(campaign=OuterRef("pk")))).order_by("-id")


def gradable_trials(campaign: Campaign) -> QuerySet[Trial]:
    trials = _gradable().filter(campaign=campaign)
    if not trials.exists():
        raise Refusal(f"The campaign {campaign} has no transcript that a judge could grade.")
    return trials


def draw_trials(campaign: Campaign, count: int) -> list[int]:
    """Ids of the origin's trials, at random, and from as many tasks as can be: the task is the unit."""
    rows = list(gradable_trials(origin_of(campaign)).order_by("id").values_list("number", "id"))
    random.Random(0).shuffle(rows)
    return [id for _, id in sorted(rows, key=lambda row: row[0])[:count]]
