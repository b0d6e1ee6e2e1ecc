"""What a campaign will take, before it starts and while it runs."""

from dataclasses import dataclass

from django.db.models import Avg, QuerySet
from django.utils import timezone

from campaigns.engine.models import Campaign, Trial
from campaigns.engine.start import check_tasks
from campaigns.gates import unreachable
from campaigns.golden.task import Task
from campaigns.golden.versions import find_version
from campaigns.harness.checks.base import AnswerCheck
from campaigns.harness.judges.judge import Judge
from campaigns.reports.report import report_of
from campaigns.spec import CampaignSpec
from evalhub.errors import Refusal
from evalhub.sequences import spread
from evalhub.stats.intervals import best_lower_bound
from evalhub.transcripts.messages import Usage

SAMPLED_TRANSCRIPTS = 10
SAMPLED_TASKS = 100
CHARACTERS_PER_TOKEN = 3.5
VERDICT_TOKENS = 150


@dataclass(frozen=True)
class Forecast:
    tasks: int
    trials: int
    k: int
    best: float  # The lower end of pass^k if every trial passed.
    basis: Campaign | None = None  # The earlier campaign that cost and time are taken from.
    cost: float | None = None
    seconds: float | None = None
    judging_cost: float | None = (
        None  # Not a part of `cost`, so that one unpriced party does not hide the other.
    )


def forecast(spec: CampaignSpec, tasks_in_set: int) -> Forecast:
    tasks = min(spec.task_limit or tasks_in_set, tasks_in_set)
    trials, k, best = tasks * spec.trials, spec.k or spec.trials, best_lower_bound(max(tasks, 1))
    earlier = Campaign.objects.filter(
        source=Campaign.Source.RUN, is_listed=True, agent_name=spec.agent.name or "", trials_done__gt=0
    )
    basis = earlier.filter(agent_version=spec.agent.version or "").last() or earlier.last()
    if not basis:
        return Forecast(tasks, trials, k, best)
    spent = report_of(basis).cost.total
    cost = None if spent is None else spent / basis.trials_done * trials
    each = basis.trials.aggregate(each=Avg("seconds"))["each"] or 0
    if spec.judges and basis.spec.get("judges"):  # The judges' time shows only in the time that it all took.
        each = max(each, basis.seconds_running / max(1, basis.trials_done / basis.concurrency))
    by_rate = trials * 60 / spec.requests_per_minute if spec.requests_per_minute else 0
    seconds = max(each * max(1, trials / spec.concurrency), by_rate)
    judging = judging_cost(spec.judges, basis.trials.all(), trials)
    return Forecast(tasks, trials, k, best, basis, cost, seconds, judging)


def judging_cost(judges: list[Judge], like: QuerySet[Trial], trials: int) -> float | None:
    """By the length of some transcripts `like` those to come. None if a judge has no known price."""
    recorded = like.filter(result__isnull=False).select_related("task", "transcript")
    sampled, prices = recorded.order_by("id")[:SAMPLED_TRANSCRIPTS], []
    for trial in sampled if judges else ():
        shown = trial.full_result().messages, trial.task.as_task().reference
        for judge in judges:
            tokens = round(len("".join(judge.prompt_for(*shown))) / CHARACTERS_PER_TOKEN)
            price = judge.price(Usage(input_tokens=tokens, output_tokens=VERDICT_TOKENS))
            if price is None:
                return None
            prices.append(price / len(sampled))
    return sum(prices) * trials


def gate_warnings(spec: CampaignSpec) -> list[str]:
    """The rules that not even a perfect agent could meet on the stored set."""
    if not spec.gate:
        return []
    tasks = find_version(spec.golden_set.name, spec.golden_version).tasks()
    labels = list(tasks.values_list("labels", flat=True))
    chosen = spread(labels, spec.task_limit)
    return unreachable(spec.gate, chosen, spec.trials, spec.k or spec.trials)


def task_warnings(spec: CampaignSpec) -> list[str]:
    """What the stored set's first tasks need and the campaign lacks, or the other way round."""
    rows = find_version(spec.golden_set.name, spec.golden_version).tasks()[:SAMPLED_TASKS]
    tasks = [Task.model_validate(row.content) for row in rows]
    try:
        check_tasks(tasks, spec)
    except Refusal as refusal:
        return [str(refusal)]
    bare = next((task for task in tasks if not any(task.expected_by_turn())), None)
    return [
        f"“{check.title}” needs an expected answer, and the task “{bare.id}” has none, so it could not pass. "
        "Give the check a text, or remove it."
        for check in spec.checks
        if bare and isinstance(check, AnswerCheck) and not check.value
    ]


def seconds_left(campaign: Campaign) -> float | None:
    if not campaign.running_since or not campaign.trials_done:
        return None
    so_far = campaign.seconds_running + max(0, (timezone.now() - campaign.running_since).total_seconds())
    return so_far / campaign.trials_done * (campaign.trials_total - campaign.trials_done)
