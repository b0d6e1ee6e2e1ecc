"""The pages that a reviewer sees. None may show, or be ordered by, anyone else's verdict."""

import re
from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django_htmx.http import push_url, trigger_client_event

from campaigns.diagnosis.models import FailureType
from campaigns.golden.task import Task
from evalhub.errors import Refusal
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability
from evalhub.transcripts.display import lines_of, turns_of, whole_text
from evalhub.transcripts.messages import Message
from review.queue.claims import (
    claim_item,
    demand_assigned,
    free_items,
    note_opened,
    progress_of,
    samples_for,
    skip_item,
    unread_items,
)
from review.queue.forms import read_label, wording_of
from review.queue.labels import submit_label
from review.queue.models import Item, Label, Sample

DIGITS = "123456789"
ANSWERED = (
    "task__content",
    "sample__by",
    "sample__instructions",
    "sample__questions",
    "sample__campaign__name",
)
SHOWN = (*ANSWERED, "trial__number", "trial__result", "trial__transcript__messages")


def load_item(item_id: int, related: Sequence[str] = SHOWN) -> Item:
    """With only these fields of other rows: Django takes longer to ask for a column than to get it."""
    items = Item.objects.select_related(*(field.rpartition("__")[0] for field in related))
    return get_object_or_404(items.only(*(field.name for field in Item._meta.fields), *related), pk=item_id)


def task_of(item: Item) -> Task:
    return Task.model_validate(item.task.content)


def _messages(item: Item) -> list[Message]:
    transcript = item.trial.transcript
    return [Message.model_validate(message) for message in transcript.messages] if transcript else []


def _expected_state(task: Task) -> str:
    if task.expected_state == "unchanged":
        return "Nothing should change."
    lines = lines_of(task.expected_state) if task.expected_state else ()
    return "\n".join(re.sub(r": \*$", ": anything", line) for line in lines)


def reading_context(item: Item, own: Label | None) -> dict[str, Any]:
    """The conversation, the task and the label form, filled in from `own`."""
    task, messages, keys = task_of(item), _messages(item), iter(DIGITS)
    is_said = any(message.role == "user" and message.content == task.text for message in messages[:2])
    return {
        "item_id": item.pk,
        "try_number": item.trial.number if item.sample.by == Sample.By.TASK else None,
        "task": {"id": task.id, "text": task.text, "expected": task.reference, "is_said": is_said},
        "expected_state": _expected_state(task),
        "sandbox": (item.trial.result or {}).get("sandbox") is not None and item.trial.full_result().sandbox,
        "wording": {
            name: getattr(own, f"better_{name}", "") or text for name, text in wording_of(task).items()
        },
        "turns": turns_of(messages),
        "has_tools": any(message.role == "tool" or message.tool_calls for message in messages),
        "ends_silent": bool(messages) and not any(m.role == "assistant" for m in messages),
        "text_url": reverse("review-item", args=[item.pk]),
        "instructions": item.sample.instructions,
        "questions": [(next(keys, ""), *question) for question in item.sample.questions.items()],
        "failure_types": [(next(keys, ""), *choice) for choice in FailureType.choices],
        "own": own,
    }


def _own_labels(request: TeamRequest, sample: Sample) -> dict[int, int]:
    """The id of the newest, by item, in the order in which the items were first read."""
    labels = Label.objects.filter(item__sample=sample, reviewer=request.user, is_ruling=False)
    return dict(labels.order_by("id").values_list("item", "id"))


def _progress_context(sample: Sample, in_order: list[int], own: Label | None) -> dict[str, Any]:
    earlier = in_order[: in_order.index(own.item_id)] if own else in_order
    return {
        "sample_id": sample.pk,
        "title": sample.campaign.name,
        "labelled": len(in_order),
        "previous_id": earlier[-1] if earlier else None,
    }


def _show(request: TeamRequest, item: Item, refusal: str = "") -> HttpResponse:
    labelled = _own_labels(request, item.sample)
    own = Label.objects.get(pk=labelled[item.pk]) if item.pk in labelled else None
    context = reading_context(item, own) | _progress_context(item.sample, list(labelled), own)
    context["total"] = context["labelled"] + unread_items(request.member).filter(sample=item.sample).count()
    context["was_skipped"] = item.reservations.filter(member=request.member, was_skipped=True).exists()
    context |= {"refusal": refusal, "is_extra": not own and item.votes >= item.needed}
    return render(request, "review/queue/item.html", context)


def _waiting_for(request: TeamRequest) -> QuerySet[Item]:
    return free_items(request.member).filter(sample__in=samples_for(request.member))


def _show_next(request: TeamRequest, sample: Sample) -> HttpResponse:
    """With htmx the answer to a label is the next item itself, so that it takes one round trip."""
    item = claim_item(request.member, sample)
    if not item:
        context = _progress_context(sample, list(_own_labels(request, sample)), None)
        context |= {"total": context["labelled"], "elsewhere": _waiting_for(request).count()}
        page = render(request, "review/queue/done.html", context | {"team": progress_of([sample])[sample.pk]})
        return push_url(page, reverse("review-next", args=[sample.pk]))
    address = reverse("review-item", args=[item.pk])
    return push_url(_show(request, load_item(item.pk)), address) if request.htmx else redirect(address)


@requires(Ability.REVIEW)
def start(request: TeamRequest) -> HttpResponse:
    """Where a reviewer lands: the oldest sample with something for them, random ones first."""
    waiting = _waiting_for(request)
    samples = Sample.objects.filter(pk__in=waiting.values("sample")).defer("population").order_by("id")
    sample = samples.exclude(by=Sample.By.CHOICE).first() or samples.first()
    return redirect("review-next", sample.pk) if sample else redirect("review")


@requires(Ability.REVIEW)
def next_item(request: TeamRequest, sample_id: int) -> HttpResponse:
    return _show_next(request, get_object_or_404(Sample.objects.defer("population"), pk=sample_id))


@requires(Ability.REVIEW)
def item_page(request: TeamRequest, item_id: int) -> HttpResponse:
    if request.method == "POST":
        return _answer(request, load_item(item_id, ANSWERED))
    item = load_item(item_id)
    if not request.member.can(Ability.EDIT):
        demand_assigned(request.member, item.sample)
    note_opened(request.member, item)
    if "part" in request.GET:
        try:
            text = whole_text(_messages(item), request.GET["part"])
        except (LookupError, ValueError):
            raise Http404 from None
        return render(request, "parts/whole_text.html", {"text": text})
    return _show(request, item)


def _answer(request: TeamRequest, item: Item) -> HttpResponse:
    if request.POST.get("answer") == "skip":
        skip_item(request.member, item)
        return _show_next(request, item.sample)
    try:
        submit_label(request.member, item, read_label(request.POST, task_of(item)))
    except Refusal as refusal:
        demand_assigned(request.member, item.sample)
        note_opened(request.member, item)
        return _show(request, item, str(refusal))
    return trigger_client_event(_show_next(request, item.sample), "labelled", {"item": item.pk})
