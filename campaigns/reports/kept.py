"""Each process works out the figures of a campaign that has ended only once."""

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
    found: Any = cache.get_or_set(digest([what, *map(_state, campaigns)]), work_out, timeout=None)
    return found


def _state(campaign: Campaign) -> str:
    """An id comes again after a restore, an ending may be rolled back, and production may add late trials."""
    return str([campaign.pk, campaign.created_at, campaign.ended_at, campaign.trials_done, campaign.erasures])
