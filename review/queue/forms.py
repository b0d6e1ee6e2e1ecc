from typing import Any

from django import forms
from django.http import QueryDict

from campaigns.engine.models import Campaign
from campaigns.golden.task import Task
from campaigns.reports.report import report_of
from evalhub.forms import Form
from evalhub.text import storable
from review.queue.labels import LabelSpec
from review.queue.samples import MAX_INSTRUCTIONS, MAX_ITEMS, possible_reviewers


def typed(text: str) -> str:
    """A text area's content, without the line ends that a browser adds."""
    return storable(text).replace("\r\n", "\n").strip()


def wording_of(task: Task) -> dict[str, str]:
    """What of a task can be reworded in a text area. A list of messages or turns cannot."""
    is_one_text = isinstance(task.input, str) and (task.input or not task.turns)
    return ({"input": task.text} if is_one_text else {}) | {"expected": task.expected or ""}


def read_label(posted: QueryDict, task: Task) -> LabelSpec:
    """The label form sends all its panels; the button that was pressed says which one counts."""
    answer = posted.get("answer", "")
    label: dict[str, Any] = {"verdict": answer, "note": typed(posted.get("note", ""))}
    if answer == "fail":
        ticked = posted.getlist("failed")  # An empty one stands for "none of these".
        label["failed"] = [name for name in ticked if name] if ticked else None
        label["failure_type"] = posted.get("failure_type")
    elif answer == "wrong":
        label |= {"verdict": posted.get("verdict", "unsure"), "task_is_wrong": True}
        for name, now in wording_of(task).items():
            better = typed(posted.get(f"better_{name}", ""))
            label[f"better_{name}"] = "" if better == typed(now) else better
    return LabelSpec.parse(label)


class TimeForm(Form):
    minutes = forms.IntegerField(
        label="Reviewer time, in minutes",
        help_text="For all reviewers together.",
        initial=120,
        min_value=1,
        max_value=100_000,
    )
    slice = forms.ChoiceField(
        label="Draw from", help_text="A sample of a slice corrects that slice only.", required=False
    )
    reviewers = forms.IntegerField(label="Reviewers for each try", initial=1, min_value=1, max_value=5)
    size = forms.IntegerField(
        label="A size of your own",
        help_text="In tasks or in tries. It overrules the time.",
        required=False,
        min_value=1,
        max_value=MAX_ITEMS,
    )
    advanced = ("reviewers", "size")

    def __init__(self, campaign: Campaign, *args: Any) -> None:
        super().__init__(*args)
        field: Any = self.fields["slice"]
        field.choices = [("", "The whole campaign")] + [
            (f"{facet}:{part.value}", f"{facet.capitalize()}: {part.value}")
            for facet, parts in report_of(campaign).slices.items()
            for part in parts
        ]

    def clean_slice(self) -> dict[str, str]:
        facet, _, value = self.cleaned_data["slice"].partition(":")
        return {facet: value} if facet else {}


class BriefForm(Form):
    instructions = forms.CharField(
        label="Instructions for the reviewers",
        help_text="Shown with every conversation. Say what counts as a pass, not what you expect to find.",
        required=False,
        max_length=MAX_INSTRUCTIONS,
        widget=forms.Textarea({"rows": 3}),
    )
    assignees = forms.MultipleChoiceField(
        label="Assign to",
        help_text="With nobody ticked, anyone who may review can work on it.",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.people = [member.user for member in possible_reviewers() if member.user.is_person]
        field: Any = self.fields["assignees"]
        field.choices = [(user.email, str(user)) for user in self.people]
