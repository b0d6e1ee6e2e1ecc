"""A reviewer says that a task is wrong, and an editor decides."""

from django.db import transaction
from django.db.models import QuerySet

from campaigns.golden.models import GoldenSet, GoldenTask, GoldenVersion
from campaigns.golden.task import Task
from campaigns.golden.versions import edit_task
from evalhub.errors import Conflict, Refusal
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.text import shorten
from review.queue.models import Dispute


def open_disputes() -> QuerySet[Dispute]:
    return Dispute.objects.filter(status=Dispute.Status.OPEN).order_by("id")


def disputed_tasks(golden_set: GoldenSet) -> set[str]:
    """The ids of the set's tasks that a reviewer calls wrong, where no editor has decided yet."""
    disputes = open_disputes().filter(task__campaign__golden_version__golden_set=golden_set)
    return set(disputes.values_list("task__key", flat=True))


def golden_task(dispute: Dispute) -> GoldenTask | None:
    """The task in its set's newest version. None for an import, or if it was deleted."""
    version = dispute.task.campaign.golden_version
    return version.golden_set.newest().tasks().filter(key=dispute.task.key).first() if version else None


@transaction.atomic
def accept_dispute(editor: Membership, dispute: Dispute, changes: dict[str, str]) -> GoldenVersion | None:
    """Put the better `input` or `expected` into the set's next version, where there is a set."""
    _decide(editor, dispute, Dispute.Status.ACCEPTED)
    row = golden_task(dispute)
    if not row:
        return None
    task = Task.parse(row.content | changes)
    if task.fingerprint() == dispute.task.fingerprint:
        raise Refusal("Nothing differs from the task that was disputed. Change it, or keep it as it is.")
    return edit_task(editor, row, task)


@transaction.atomic
def reject_dispute(editor: Membership, dispute: Dispute) -> None:
    _decide(editor, dispute, Dispute.Status.REJECTED)


def _decide(editor: Membership, dispute: Dispute, status: Dispute.Status) -> None:
    if not open_disputes().filter(pk=dispute.pk).update(status=status):
        raise Conflict("This has been decided or withdrawn already.")
    summary = f"{status} a reviewer's objection to the task {shorten(dispute.task.as_task().mention, 60)}"
    audit.record(editor, f"dispute.{status}", summary, label_id=dispute.label_id)
