"""Erasing one end user's data, wherever it went. Every task made of a conversation names it and its user."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from django.db import transaction
from django.db.models import Q, QuerySet
from pydantic import BaseModel, Field, model_validator

from campaigns.agents.models import JudgeVersion
from campaigns.engine.models import Campaign, CampaignTask, Trial
from campaigns.golden.models import GoldenSet, GoldenTask, StoredFile
from campaigns.golden.task import Task
from campaigns.golden.versions import drop_tasks, lock_newest
from campaigns.judges.models import Study
from campaigns.production.conversations import delete_conversations, end_user_digest, lock_conversations
from campaigns.production.models import MARK_LENGTH, Conversation, TracePart
from campaigns.production.privacy.blanking import Reach, blank_tasks
from campaigns.production.privacy.blanks import BLANK, blank_task
from campaigns.production.watch.models import Watch
from evalhub.db import update_rows
from evalhub.errors import Refusal
from evalhub.schema import Schema
from evalhub.teams import audit
from evalhub.teams.access import demand
from evalhub.teams.models import Ability, Membership, Team
from evalhub.text import counted

MARKS_AT_ONCE = 100  # SQLite limits how deep a condition may be.

Row = TypeVar("Row", CampaignTask, GoldenTask)


class ErasureSpec(Schema):
    end_user: str | None = Field(
        None, pattern=r"\S", max_length=2000, title="The end user's id", description="As your agent sends it."
    )
    conversation: int | None = Field(
        None, ge=1, le=10**18, description="Instead: this one, and all others of its user, if it has one."
    )

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.end_user is None) == (self.conversation is None):
            raise ValueError("give either end_user or conversation")
        return self


class Extent(BaseModel):
    """What an erasure reaches."""

    conversations: int
    golden_tasks: int
    campaigns: int
    trials: int

    @property
    def is_empty(self) -> bool:
        return not any(dict(self).values())

    def __str__(self) -> str:
        return (
            f"{counted(self.conversations, 'conversation')}, {counted(self.golden_tasks, 'golden task')}, "
            f"and {counted(self.trials, 'trial')} in {counted(self.campaigns, 'campaign')}"
        )


@dataclass
class Found:
    user: str  # Their digest, if they have an id.
    conversations: list[int]
    golden: list[GoldenTask]
    tasks: list[CampaignTask]  # Those too that are blank already: a judge's example may outlast them.

    def extent(self) -> Extent:
        golden, tasks = _unerased(self.golden), _unerased(self.tasks)
        return Extent(
            conversations=len(self.conversations),
            golden_tasks=len({(row.golden_set_id, row.key) for row in golden}),
            campaigns=len({task.campaign_id for task in tasks}),
            trials=Trial.objects.filter(task__in=tasks).count(),
        )


def find_data(team: Team, spec: ErasureSpec) -> Found:
    rows = Conversation.objects.only("created_at", "end_user")
    if spec.end_user:
        user = end_user_digest(team, spec.end_user)
    elif one := rows.filter(pk=spec.conversation or 0).first():
        user = one.end_user
    else:
        raise Refusal(f"There is no conversation {spec.conversation}. It may have been erased already.")
    conversations = list(rows.filter(end_user=user) if user else rows.filter(pk=spec.conversation or 0))
    # A task may be older than the span that named its user, so each conversation's own mark is sought too.
    marks = [*filter(None, [user[:MARK_LENGTH]]), *(one.provenance.mark for one in conversations)]
    return Found(
        user,
        [one.pk for one in conversations],
        _marked(GoldenTask.objects.all(), marks),
        _marked(CampaignTask.objects.all(), marks),
    )


@transaction.atomic
def erase_user(admin: Membership, spec: ErasureSpec) -> Extent:
    demand(admin, Ability.MANAGE)
    lock_conversations(admin.team)
    found = find_data(admin.team, spec)
    extent, golden, tasks = found.extent(), _unerased(found.golden), _unerased(found.tasks)
    sets = list(GoldenSet.objects.filter(pk__in=[row.golden_set_id for row in golden]).order_by("id"))
    for golden_set in sets:
        lock_newest(golden_set)
    shown = [Task.model_validate(row.content) for row in found.golden]
    shown += [Task.model_validate(row.content) for row in found.tasks]
    blank_tasks(Reach(admin, tasks, {golden_set.pk for golden_set in sets}))
    _drop_examples(shown)
    for row in golden:
        blank = blank_task(Task.model_validate(row.content))
        row.content, row.search_text = blank.dump(), blank.search_text()
    update_rows(GoldenTask, golden, ["content", "search_text"])
    for golden_set in sets:
        drop_tasks(admin, golden_set, [row.pk for row in golden], "Erased the tasks of one end user")
    _drop_files({file.digest for task in shown for file in task.all_files})
    _drop_loose_spans(found.user)
    delete_conversations(admin.team, found.conversations)
    audit.record(admin, "end_user.erased", f"erased one end user's data: {extent}", **dict(extent))
    return extent


def _marked(rows: QuerySet[Row], marks: list[str]) -> list[Row]:
    found: dict[int, Row] = {}
    rows = rows.filter(content__contains='"from_conversation"')
    for start in range(0, len(marks), MARKS_AT_ONCE):
        some = marks[start : start + MARKS_AT_ONCE]
        for row in rows.filter(Q(*(("content__contains", mark) for mark in some), _connector=Q.OR)):
            source = row.content.get("from_conversation", {})
            if source.get("mark") in some or source.get("user") in some:
                found[row.pk] = row
    return list(found.values())


def _unerased(rows: list[Row]) -> list[Row]:
    return [row for row in rows if not row.content["from_conversation"].get("is_erased")]


def _drop_loose_spans(user: str) -> None:
    """Those that wait to be put into a conversation, or that showed no agent at work."""
    if user:
        loose = TracePart.objects.filter(conversation=None)
        theirs = TracePart.objects.filter(
            Q(conversation__end_user=user) | Q(conversation=None, spans__contains=user)
        )
        loose.filter(trace_id__in=theirs.values("trace_id")).delete()


def _drop_files(digests: Iterable[str | None]) -> None:
    """Unless another task has the same file."""
    for digest in filter(None, digests):
        tables: Any = (GoldenTask, CampaignTask)
        if not any(table.objects.filter(content__contains=digest).exists() for table in tables):
            StoredFile.objects.filter(digest=digest).delete()


def _drop_examples(tasks: list[Task]) -> None:
    """From every copy of a judge's settings alike, so that they still are one version."""
    openings: dict[str, set[str]] = {}
    for task in tasks:
        # An id that we gave names no other task. One that a person gave may, so its text must fit too.
        is_ours = task.from_conversation and task.id.endswith(f"-{task.from_conversation.id}")
        is_told = not is_ours and task.messages and task.text != BLANK
        openings.setdefault(task.id, set()).add(task.text if is_told else "")

    def is_theirs(example: dict[str, str]) -> bool:
        return any(text in example["transcript"] for text in openings.get(example["task"], ()))

    for table, name in _JUDGES_KEPT_IN if tasks else ():
        rows = table.objects.filter(**{f"{name}__contains": '"transcript"'}).only(name)
        for row in rows.iterator(100):
            judges = [one for one in _judges_in(getattr(row, name)) if any(map(is_theirs, one["examples"]))]
            for judge in judges:
                judge["examples"] = [example for example in judge["examples"] if not is_theirs(example)]
            if judges:
                row.save(update_fields=[name])


_JUDGES_KEPT_IN: list[tuple[Any, str]] = [
    (JudgeVersion, "settings"),
    (Study, "draft"),
    (Campaign, "spec"),
    (Watch, "settings"),
]


def _judges_in(settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    held = [settings, *settings.get("judges", ()), settings.get("policy_judge"), settings.get("claim_judge")]
    return (judge for judge in held if judge and judge.get("examples"))
