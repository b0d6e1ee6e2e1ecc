"""Reads transcripts a batch of tasks at a time, and keeps each task's fork and its failures' types."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from django.db import transaction
from django.db.models import F, QuerySet

from campaigns.diagnosis.forks import Fork, find_fork
from campaigns.diagnosis.models import Failure, TaskDiagnosis
from campaigns.diagnosis.paths import Path, differences
from campaigns.diagnosis.rules import type_by_rules
from campaigns.engine.lifecycle import lock
from campaigns.engine.models import Campaign, CampaignTask, Trial
from campaigns.golden.task import Task
from campaigns.harness.grade import own_messages
from campaigns.harness.results import Outcome, TrialResult
from campaigns.reports.tally import scored
from evalhub.transcripts.messages import Message

BATCH_TRIALS = 1000
MOST_COMPARED = 25  # Different passing paths that a failing trial is set against.

Stability = CampaignTask.Stability


def unread(campaign: Campaign) -> QuerySet[CampaignTask]:
    failing = campaign.tasks.filter(stability__in=[Stability.FLAKY, Stability.NEVER])
    return failing.exclude(diagnosis__tally=F("tally")).order_by("stability", "id")


def read_more(campaign: Campaign) -> int:
    """Diagnose one batch, flaky tasks first. Returns the number of tasks that are left."""
    return read_batch(unread(campaign), campaign)


def read_batch(tasks: QuerySet[CampaignTask], campaign: Campaign) -> int:
    batch, trials = [], 0
    for id, tally in tasks.values_list("id", "tally")[:BATCH_TRIALS]:
        if trials < BATCH_TRIALS:
            batch.append(id)
            trials += scored(tally)
    if not batch:
        return 0
    _diagnose(campaign, list(CampaignTask.objects.filter(pk__in=batch).defer("search_text")))
    return tasks.count()


def flaky_tasks(campaign: Campaign) -> QuerySet[CampaignTask]:
    return campaign.tasks.filter(stability=Stability.FLAKY).order_by("id")


def forks_for(campaign: Campaign, task_ids: Sequence[int]) -> dict[int, Fork]:
    waiting = unread(campaign).filter(pk__in=task_ids)
    for _ in task_ids:  # A running campaign could keep an open loop going.
        if not read_batch(waiting, campaign):
            break
    rows = TaskDiagnosis.objects.filter(task_id__in=task_ids, fork__isnull=False).order_by("task_id")
    return {id: Fork.model_validate(fork) for id, fork in rows.values_list("task_id", "fork")}


def forks_of(campaign: Campaign) -> Iterator[Fork]:
    """One for each flaky task. Transcripts are read only as far as the caller goes."""
    ids = list(flaky_tasks(campaign).values_list("id", flat=True))
    for start in range(0, len(ids), 100):
        yield from forks_for(campaign, ids[start : start + 100]).values()


def _diagnose(campaign: Campaign, tasks: list[CampaignTask]) -> None:
    paths, recorded = _paths(tasks), _recorded(campaign, tasks)
    diagnoses, failures = [], []
    for task in tasks:
        own = paths[task.pk]
        failing = [path for path in own if not path.has_passed]
        passing = _distinct(path for path in own if path.has_passed)
        found = {path.trial: differences(path, passing) for path in failing if passing}
        diagnosis = TaskDiagnosis(task=task, tally=task.tally)
        if found:
            fork = find_fork(task.key, own, found)
            diagnosis.fork = fork.model_dump()
            diagnosis.kind, diagnosis.tool = fork.findings[0].kind, fork.findings[0].tool
        diagnoses.append(diagnosis)
        for path in failing:
            typed = type_by_rules(path, passing, found.get(path.trial, ()))
            failures.append(
                Failure(
                    trial_id=path.trial,
                    campaign_id=campaign.pk,
                    recorded_id=recorded.get((task.key, path.number), path.trial),
                    rule_type=typed.type,
                    is_guess=typed.is_guess,
                    place=typed.place,
                    tool=typed.tool,
                    sub_agent=sub_agent_at(path.result.messages, typed.place),
                    reason=typed.reason,
                )
            )
    with transaction.atomic():
        lock(campaign.pk)  # Two readers may have done the same batch, and would deadlock on its rows.
        TaskDiagnosis.objects.filter(task__in=tasks).delete()
        Failure.objects.filter(trial__task__in=tasks, model_type=None).delete()
        TaskDiagnosis.objects.bulk_create(diagnoses, ignore_conflicts=True)
        Failure.objects.bulk_create(failures, ignore_conflicts=True)


def sub_agent_at(messages: list[Message], place: int | None) -> str:
    return "" if place is None else messages[place].name


def _distinct(passing: Iterable[Path]) -> list[Path]:
    """Other calls come before other words, where not all can be compared."""
    by_calls: dict[object, list[Path]] = defaultdict(list)
    for path in passing:
        by_calls[tuple(act.call for act in path.acts)].append(path)
    ranked = sorted(
        ((n, p) for same in by_calls.values() for n, p in enumerate(same)), key=lambda pair: pair[0]
    )
    return [path for _, path in ranked[:MOST_COMPARED]]


def _paths(tasks: list[CampaignTask]) -> dict[int, list[Path]]:
    with_history = {
        t.pk: Task.model_validate(t.content) for t in tasks if isinstance(t.content.get("input"), list)
    }
    trials = Trial.objects.filter(task__in=tasks, outcome__in=[Outcome.PASSED, Outcome.FAILED, Outcome.ERROR])
    paths = defaultdict(list)
    rows = trials.order_by("number").values_list("task_id", "id", "number", "result", "transcript__messages")
    for task_id, id, number, stored, messages in rows:
        result = TrialResult.model_validate({**stored, "messages": messages or []})
        own = (
            own_messages(result.messages, with_history[task_id])
            if task_id in with_history
            else result.messages
        )
        paths[task_id].append(Path(id, number, result, len(result.messages) - len(own)))
    return paths


def _recorded(campaign: Campaign, tasks: list[CampaignTask]) -> dict[tuple[str, int], int]:
    if not campaign.origin_id:
        return {}
    same = CampaignTask.objects.filter(campaign_id=campaign.origin_id, key__in=[task.key for task in tasks])
    rows = Trial.objects.filter(task__in=same).values_list("task__key", "number", "id")
    return {(key, number): id for key, number, id in rows}
