"""What a campaign will take, before it starts and while it runs."""

from dataclasses import dataclass

from django.db.models import Avg
from django.utils import timezone

from campaigns.engine.models import Campaign
from campaigns.reports.report import report_of
from campaigns.spec import CampaignSpec
from evalhub.stats.intervals import best_lower_bound


@dataclass(frozen=True)
class Forecast:
    tasks: int
    trials: int
    k: int
    best: float  # The lower end of pass^k if every trial passed.
    basis: Campaign | None = None  # The earlier campaign that cost and time are taken from.
    cost: float | None = None
    seconds: float | None = None


def forecast(spec: CampaignSpec, tasks_in_set: int) -> Forecast:
    tasks = min(spec.task_limit or tasks_in_set, tasks_in_set)
    trials, k, best = tasks * spec.trials, spec.k or spec.trials, best_lower_bound(max(tasks, 1))
    earlier = Campaign.objects.filter(
        source=Campaign.Source.RUN, agent_name=spec.agent.name or "", trials_done__gt=0
    )
    basis = earlier.filter(agent_version=spec.agent.version or "").last() or earlier.last()
    if not basis:
        return Forecast(tasks, trials, k, best)
    cost = None if report_of(basis).cost.total is None else basis.spent / basis.trials_done * trials
    each = basis.trials.aggregate(each=Avg("seconds"))["each"] or 0
    by_rate = trials * 60 / spec.requests_per_minute if spec.requests_per_minute else 0
    seconds = max(each * max(1, trials / spec.concurrency), by_rate)
    return Forecast(tasks, trials, k, best, basis, cost, seconds)


def seconds_left(campaign: Campaign) -> float | None:
    if not campaign.running_since or not campaign.trials_done:
        return None
    so_far = campaign.seconds_running + max(0, (timezone.now() - campaign.running_since).total_seconds())
    return so_far / campaign.trials_done * (campaign.trials_total - campaign.trials_done)
