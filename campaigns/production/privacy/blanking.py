"""Takes the text out of campaigns' tasks and all that was made of them, and leaves every figure."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from campaigns.consistency.models import GuidelineSet
from campaigns.diagnosis.models import Failure, TaskDiagnosis, TaskScan
from campaigns.diagnosis.reading import read_batch, unread
from campaigns.engine.lifecycle import lock
from campaigns.engine.models import Campaign, CampaignTask, RelayCall, Transcript, Trial
from campaigns.environments.models import HostedSandbox
from campaigns.golden.task import Task
from campaigns.harness.tracing import agent_prefix
from campaigns.production.models import TracePart
from campaigns.production.privacy.blanks import (
    BLANK,
    Names,
    blank_fields,
    blank_message,
    blank_result,
    blank_task,
    name_in,
    renamed_tally,
)
from evalhub.db import update_rows
from evalhub.teams.models import Membership, Notice, Team
from evalhub.text import dump_json

# Sent with `reach`, under the campaigns' locks and before anything changes. An error stops the erasure.
blanking = Signal()

# What a pause's reason says before it quotes a reply, which may quote the request.
_QUOTES_A_REPLY = "could not be called."
BATCH = 500
LONGEST_TRIAL = timedelta(hours=1)


@dataclass
class Reach:
    """The tasks to blank. A receiver of `blanking` adds to `afterwards` what it must do once they are."""

    actor: Membership | Team
    tasks: list[CampaignTask]
    golden_sets: set[int] = field(default_factory=set)
    names: dict[str, dict[str, str]] = field(default_factory=dict)  # By task key.
    afterwards: list[Callable[[], None]] = field(default_factory=list)

    @property
    def campaigns(self) -> set[int]:
        return {task.campaign_id for task in self.tasks}

    @property
    def keys(self) -> set[str]:
        return {task.key for task in self.tasks}

    @property
    def trials(self) -> QuerySet[Trial]:
        return Trial.objects.filter(task__in=self.tasks)


def blank_tasks(reach: Reach) -> None:
    """The caller holds a transaction."""
    campaigns = [lock(id)[0] for id in sorted(reach.campaigns)]
    # Again, now that no worker can add to their tallies.
    reach.tasks = list(CampaignTask.objects.filter(pk__in=[task.pk for task in reach.tasks]).order_by("id"))
    for campaign in campaigns:  # Failures are typed from their text, so it is now or never.
        while read_batch(unread(campaign).filter(pk__in=[task.pk for task in reach.tasks]), campaign):
            pass
    for task in reach.tasks:
        _name_anew(task, reach)
    blanking.send(Reach, reach=reach)
    _blank_trials(reach)
    _blank_diagnoses(reach)
    _blank_lessons(reach)
    for task in reach.tasks:
        blank = blank_task(Task.model_validate(task.content))
        task.content, task.search_text = blank.dump(), blank.search_text()
        task.tally = renamed_tally(task.tally, reach.names[task.key])
    update_rows(CampaignTask, reach.tasks, ["content", "search_text", "tally"])
    for campaign in campaigns:
        _blank_campaign(campaign, reach.keys)
    for agent_name in {campaign.agent_name for campaign in campaigns if not campaign.only_grades}:
        _blank_returned_spans(agent_name)
    for work in reach.afterwards:
        work()


def _name_anew(task: CampaignTask, reach: Reach) -> None:
    """A task's own check is named by what it looks for. A name that other tasks have too is nobody's."""
    names = reach.names.setdefault(task.key, {})
    own = tuple(check.name or check.describe() for check in Task.model_validate(task.content).checks)
    if not own:
        return
    others = CampaignTask.objects.filter(campaign=task.campaign_id).exclude(
        pk__in=[t.pk for t in reach.tasks]
    )
    for name in map(name_in, task.tally):
        is_own = name.startswith(own) and name not in names
        if is_own and not others.filter(tally__contains=f".{dump_json(name)[1:]}").exists():
            names[name] = f"Erased check {len(names) + 1}"


def _blank_trials(reach: Reach) -> None:
    # A result that is on its way holds the text too. Without its lease it is not accepted.
    running = reach.trials.filter(state=Trial.State.RUNNING)
    running.update(state=Trial.State.WAITING, lease="", leased_until=None)
    HostedSandbox.objects.filter(trial__in=reach.trials).delete()
    names: dict[int, Names] = {task.pk: reach.names[task.key] for task in reach.tasks}
    ids = list(reach.trials.filter(result__isnull=False).values_list("id", flat=True))
    for start in range(0, len(ids), BATCH):
        trials = list(Trial.objects.filter(pk__in=ids[start : start + BATCH]))
        transcripts = list(Transcript.objects.filter(pk__in=[trial.transcript_id for trial in trials]))
        for trial in trials:
            trial.result = blank_result(trial.result, names[trial.task_id])
        for transcript in transcripts:
            transcript.messages = [blank_message(message) for message in transcript.messages]
        update_rows(Trial, trials, ["result"])
        update_rows(Transcript, transcripts, ["messages"])


def _blank_diagnoses(reach: Reach) -> None:
    Failure.objects.filter(trial__in=reach.trials).update(reason=BLANK)
    diagnoses = list(TaskDiagnosis.objects.filter(task__in=reach.tasks).select_related("task"))
    for diagnosis in diagnoses:
        diagnosis.fork = blank_fields(diagnosis.fork, ["summary", "sentence", "arguments"])
        diagnosis.tally = renamed_tally(diagnosis.tally, reach.names[diagnosis.task.key])
    update_rows(TaskDiagnosis, diagnoses, ["fork", "tally"])
    scans = list(TaskScan.objects.filter(campaign__in=reach.campaigns))
    for scan in scans:
        scan.flags = blank_about(scan.flags, reach.keys)
    update_rows(TaskScan, scans, ["flags"])


def blank_about(value: Any, keys: set[str]) -> Any:
    """Wherever a part of it is about one of these tasks, what it quotes."""
    if isinstance(value, list):
        return [blank_about(item, keys) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("task"), str) and value["task"] in keys:
        return blank_fields(value, ["input", "reason", "note", "text", "values"])
    return {name: blank_about(item, keys) for name, item in value.items()}


def _blank_lessons(reach: Reach) -> None:
    """Rules that a person has accepted are a part of an agent by now, and stay."""
    for guidelines in GuidelineSet.objects.filter(campaign__in=reach.campaigns).select_for_update(
        of=["self"]
    ):
        lost = {place for place, lesson in enumerate(guidelines.lessons) if lesson["task"] in reach.keys}
        guidelines.lessons = blank_about(guidelines.lessons, reach.keys)
        guidelines.refused = blank_fields(guidelines.refused, ["text", "reason"])  # They name tasks' values.
        if not guidelines.accepted_by_id:
            guidelines.rules = [rule for rule in guidelines.rules if lost.isdisjoint(rule["lessons"])]
        guidelines.save()


def _blank_returned_spans(agent_name: str) -> None:
    """They name only their agent, so all go that no trial can still be waiting for."""
    parts = TracePart.objects.filter(trace_id__startswith=agent_prefix(agent_name))
    if Trial.objects.filter(campaign__agent_name=agent_name, leased_until__isnull=False).exists():
        parts = parts.filter(received_at__lt=timezone.now() - LONGEST_TRIAL)
    parts.update(spans=[])  # The rows tell the engine that this agent sends spans.


def _blank_campaign(campaign: Campaign, keys: Iterable[str]) -> None:
    campaign.erasures += 1
    campaign.save(update_fields=["erasures"])
    if corrected := campaign.spec.get("expected"):
        campaign.spec["expected"] = corrected | dict.fromkeys(corrected.keys() & keys, BLANK)
        campaign.save(update_fields=["spec"])
    lead, quotes, _ = campaign.pause_reason.partition(_QUOTES_A_REPLY)
    if quotes:
        campaign.pause_reason = f"{lead}{quotes} {BLANK}"
        campaign.save(update_fields=["pause_reason"])
    about = Q(link__endswith=f"/campaigns/{campaign.pk}/") | Q(subject__startswith=f"{campaign} ")
    Notice.objects.filter(about, text__contains=_QUOTES_A_REPLY).update(text=BLANK)
    if campaign.status != Campaign.Status.RUNNING:  # Else a worker deletes each when it has the reply.
        RelayCall.objects.filter(campaign=campaign).delete()
