"""The pages on which an editor settles what reviewers leave open."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from campaigns.golden.models import GoldenSet
from campaigns.golden.task import Task
from evalhub.errors import Refusal
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability
from review.queue.claims import note_opened
from review.queue.desk import load_item, reading_context, task_of
from review.queue.disputes import accept_dispute, disputed_tasks, golden_task, open_disputes, reject_dispute
from review.queue.forms import read_label, typed, wording_of
from review.queue.labels import current_labels, settle_item, unsettled
from review.queue.models import Dispute, Label


@requires(Ability.EDIT)
def settle_list(request: TeamRequest) -> HttpResponse:
    items = unsettled().select_related("sample__campaign", "trial", "task").defer("sample__population")
    page = Paginator(items.order_by("id"), 25).get_page(request.GET.get("page"))
    labels = current_labels(Label.objects.filter(item__in=list(page)).select_related("reviewer"))
    context = {
        "page": page,
        "rows": [(item, task_of(item), [one for one in labels if one.item_id == item.pk]) for item in page],
        "disputes": open_disputes().select_related("label__reviewer", "task__campaign")[:100],
    }
    return render(request, "review/queue/settle_list.html", context)


@requires(Ability.EDIT)
def settle(request: TeamRequest, item_id: int) -> HttpResponse:
    """The editor sees the reviewers' labels, but not the automatic verdict that they are a check on."""
    item, refusal = load_item(item_id), ""
    note_opened(request.member, item)
    if request.method == "POST":
        try:
            settle_item(request.member, item, read_label(request.POST, task_of(item)))
        except Refusal as cause:
            refusal = str(cause)
        else:
            following = unsettled().order_by("id").first()
            return redirect("settle-item", following.pk) if following else redirect("settle")
    labels = current_labels(item.labels.select_related("reviewer"))
    context = reading_context(item, next((label for label in labels if label.is_ruling), None))
    context |= {"labels": labels, "refusal": refusal, "left": unsettled().count(), "is_settling": True}
    return render(request, "review/queue/settle.html", context)


@requires(Ability.EDIT)
def dispute_page(request: TeamRequest, dispute_id: int) -> HttpResponse:
    dispute = get_object_or_404(Dispute, pk=dispute_id)
    row = golden_task(dispute)
    now = wording_of(Task.model_validate(row.content if row else dispute.task.content))
    better = {name: getattr(dispute.label, f"better_{name}") or text for name, text in now.items()}
    context: dict[str, Any] = {"dispute": dispute, "row": row, "now": now, "better": better}
    if request.method == "POST":
        better |= {name: typed(request.POST[name]) for name in now if name in request.POST}
        try:
            if "accept" not in request.POST:
                reject_dispute(request.member, dispute)
            else:
                changes = {name: text for name, text in better.items() if text != typed(now[name])}
                if version := accept_dispute(request.member, dispute, changes):
                    messages.success(request, f"The task is corrected in {version}.")
            return redirect("settle")
        except Refusal as refusal:
            context["refusal"] = str(refusal)
    return render(request, "review/queue/dispute.html", context)


@requires(Ability.VIEW)
def set_disputes(request: TeamRequest, set_id: int) -> HttpResponse:
    tasks = sorted(disputed_tasks(get_object_or_404(GoldenSet, pk=set_id)))
    return render(request, "review/queue/_set_disputes.html", {"tasks": tasks})
