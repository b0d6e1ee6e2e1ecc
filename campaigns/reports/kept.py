"""A campaign that has ended never changes, so each process works its figures out once."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.core.cache import cache

from campaigns.engine.models import Campaign
from evalhub.text import digest

T = TypeVar("T")


def kept(what: Any, campaigns: list[Campaign], work_out: Callable[[], T]) -> T:
    """`what` is a JSON value that names the result, with all that it depends on besides the campaigns."""
    if not all(campaign.has_ended for campaign in campaigns):
        return work_out()
    # With the times, as an id comes again after a restore, and an ending may be rolled back.
    # With the trials, as production's late arrivals add to a day that has ended.
    key = digest(
        [what, *(f"{one.pk} {one.created_at} {one.ended_at} {one.trials_done}" for one in campaigns)]
    )
    found: Any = cache.get_or_set(key, work_out, timeout=None)
    return found
