from django import forms
from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from campaigns.golden.models import GoldenSet, GoldenTask
from campaigns.golden.task import Task
from campaigns.production.drafts.drafting import TAG, Draft, DraftSpec, add_drafts, drafts_of
from campaigns.production.models import Conversation
from evalhub.errors import Refusal
from evalhub.forms import Form
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability
from evalhub.text import counted, storable
from evalhub.transcripts.messages import final_reply


class Destination(Form):
    golden_set = forms.ChoiceField(required=False, help_text="The tasks go into its next version.")
    name = forms.CharField(label="Name of the new set", max_length=200, required=False)
    form = forms.ChoiceField(
        label="The agent is asked by",
        choices=[("input", "The user's own messages"), ("goal", "A simulated user with their goal")],
    )

    def __init__(self, data: QueryDict | None) -> None:
        sets = list(GoldenSet.objects.order_by("-id").values_list("name", flat=True))
        latest = GoldenTask.objects.filter(key__startswith=f"{TAG}-").order_by("id").last()
        usual = latest.golden_set.name if latest else next(iter(sets), "")
        self.usual = {"golden_set": usual, "name": "From production", "form": "input"}
        super().__init__(self.usual | data.dict() if data else self.usual)
        self.fields["golden_set"].choices = [*zip(sets, sets, strict=True), ("", "A new set")]  # type: ignore[attr-defined]
        if self.data["golden_set"]:
            self.fields["name"].widget = forms.HiddenInput()

    @property
    def values(self) -> dict[str, str]:
        given = self.cleaned_data if self.is_valid() else self.usual
        return {
            "golden_set": given["golden_set"] or given["name"] or self.usual["name"],
            "form": given["form"],
        }


def _ids(texts: list[str]) -> list[int]:
    return [int(text) for text in texts if text.isdecimal() and len(text) < 19]


@requires(Ability.EDIT)
def new_tasks(request: TeamRequest) -> HttpResponse:
    """A change of the destination posts the form too, to show the duplicates there and keep what is typed."""
    ids, form = _ids(request.GET.getlist("conversation")), Destination(request.POST or None)
    typed = {id: storable(request.POST.get(f"expected-{id}", "")).replace("\r\n", "\n") for id in ids}
    ticked, drafts = _ids(request.POST.getlist("add")), list[Draft]()
    unticked = set(_ids(request.POST.getlist("offered"))) - set(ticked)
    is_saving = "save" in request.POST
    form.is_valid()
    with form.showing_refusals():
        drafts = drafts_of(DraftSpec.parse(form.values | {"conversations": ids})) if ids else []
        if is_saving and form.is_valid():
            if not ticked:
                raise Refusal("Tick at least one conversation.")
            chosen = {"conversations": ticked, "expected": {id: typed.get(id, "") for id in ticked}}
            return _save(request, DraftSpec.parse(form.values | chosen | {"with_duplicates": True}))
    conversations = Conversation.objects.select_related("transcript").in_bulk(
        [d.conversation for d in drafts]
    )
    is_alone = len(drafts) == 1  # Then even a duplicate starts ticked, as there is nothing else to add.
    rows = [
        {
            "draft": draft,
            "conversation": conversations[draft.conversation],
            "reply": final_reply(conversations[draft.conversation].messages),
            "expected": typed[draft.conversation],
            "is_offered": draft.is_wanted(is_alone),
            "can_add": draft.is_wanted(True),
            "is_ticked": draft.conversation in ticked
            if is_saving
            else draft.is_wanted(is_alone) and draft.conversation not in unticked,
        }
        for draft in drafts
        if draft.conversation in conversations
    ]
    return render(request, "campaigns/production/drafts/new.html", {"form": form, "rows": rows})


def _save(request: TeamRequest, spec: DraftSpec) -> HttpResponse:
    version, drafts = add_drafts(request.member, spec)
    added = [draft.task for draft in drafts if draft.task and draft.is_wanted(True)]
    text = f"Added {counted(len(added), 'task')}. {version.golden_set} is at version {version.number}."
    if waiting := sum(task.awaits_expected for task in added):
        text += f" {counted(waiting, 'task')} will get no verdict until the expected result is filled in."
    messages.success(request, text)
    return redirect(reverse("golden-set", args=[version.golden_set_id], query={"tag": TAG}))


@requires(Ability.VIEW)
def tasks_from(request: TeamRequest, conversation_id: int) -> HttpResponse:
    """A card for the conversation's page."""
    mark = get_object_or_404(Conversation, pk=conversation_id).provenance.mark
    rows = GoldenTask.objects.filter(until=None, content__contains=mark).select_related("golden_set")
    tasks = [(row, Task.model_validate(row.content)) for row in rows.order_by("id")[:20]]
    return render(request, "campaigns/production/drafts/_tasks.html", {"tasks": tasks})


@requires(Ability.VIEW)
def source(request: TeamRequest) -> HttpResponse:
    """Leads from a task to its conversation, for as long as that is kept."""
    found = Conversation.objects.filter(pk__in=_ids([request.GET.get("id", "")])).first()
    if found and found.provenance.mark == request.GET.get("mark"):
        return redirect(found)
    return render(request, "campaigns/production/drafts/gone.html")
