"""Real conversations as an unlisted campaign, in which each is one trial that waits to be graded."""

from collections.abc import Sequence

from campaigns.engine.models import Campaign, Trial
from campaigns.engine.writing import Recorded, add_recorded, add_tasks, write_campaign
from campaigns.production.models import Conversation
from campaigns.production.watch.spec import WatchSpec
from evalhub.teams.models import Membership
from evalhub.text import shorten


def new_campaign(member: Membership, spec: WatchSpec, purpose: str, what: str) -> Campaign:
    grading = spec.grading(f"{shorten(spec.agent, 150)}, {what}")
    return write_campaign(member, grading, purpose, source=Campaign.Source.PRODUCTION, agent_name=spec.agent)


def write_trials(campaign: Campaign, conversations: Sequence[Conversation]) -> list[Trial]:
    """The caller holds the lock on the team's conversations."""
    tasks = [one.as_task() for one in conversations]
    for task, one in zip(tasks, conversations, strict=True):
        task.tags = [shorten(f"version {one.agent_version}", 200)] if one.agent_version else []
    pairs = zip(add_tasks(campaign, tasks), conversations, strict=True)
    return add_recorded(campaign, (Recorded(id, 1, one.transcript_id, one.as_result()) for id, one in pairs))
