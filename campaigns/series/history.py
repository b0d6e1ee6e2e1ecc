"""Campaigns of one name form a series. Its history is those that measured the agent in earnest."""

from django.db.models import QuerySet

from campaigns.engine.models import Campaign


def history_of(series: str) -> QuerySet[Campaign]:
    """Newest first. Transcripts that were graded again are no new run."""
    campaigns = Campaign.objects.filter(name=series, is_in_history=True, is_listed=True)
    return campaigns.exclude(source=Campaign.Source.REGRADE).order_by("-id")


def finished_history(series: str) -> QuerySet[Campaign]:
    return history_of(series).filter(status=Campaign.Status.FINISHED)


def previous_of(campaign: Campaign) -> Campaign | None:
    """What it is natural to compare it with, for a run on a side branch too. It must have a verdict."""
    earlier = finished_history(campaign.name).filter(id__lt=campaign.pk).defer("spec")[:20]
    return next((one for one in earlier if one.headline.get("mean")), None)
