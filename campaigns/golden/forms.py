from typing import Any

from django import forms
from django.http import QueryDict

from campaigns.golden.task import Task
from campaigns.harness.checks import CHECKS
from evalhub.forms import CommaList, JsonField, LongText, Rows, SchemaForm


class TaskForm(SchemaForm):
    """Every field of a task. One that is not declared here gets its input from the schema."""

    input = LongText(strip=False, help_text="What the agent is asked.")
    expected = LongText(
        label="Expected answer",
        required=False,
        strip=False,
        help_text="For checks and judges. No agent sees it.",
    )
    id = forms.CharField(required=False, help_text="Follows the task across versions. Made up if left empty.")
    tags = CommaList(required=False, help_text="Separated by commas.")
    language = forms.CharField(required=False, help_text="A code such as en or tr; checks read text by it.")
    metadata = JsonField(required=False, help_text="A JSON object of anything else to keep with the task.")
    is_conversation = forms.BooleanField(
        label="The input is a conversation",
        required=False,
        help_text='Write it as JSON: [{"role": "user", "content": "Hello"}]',
    )
    advanced = ("is_conversation", "metadata")

    def __init__(self, data: QueryDict | None, content: dict[str, Any]) -> None:
        is_conversation = isinstance(content.get("input"), list)
        super().__init__(Task, data, skip=("checks",), initial=content | {"is_conversation": is_conversation})
        if is_conversation if data is None else "is_conversation" in data:
            self.fields["input"] = JsonField(help_text="The conversation so far, as a JSON list of messages.")
        self.order_fields(["input", "expected", "id", "tags", "difficulty", "risk", "language"])
        self.checks = Rows("checks", CHECKS, data, key="type", initial=content.get("checks"))

    def clean(self) -> None:
        if not self.checks.is_valid():
            self.add_error(None, "A check below needs mending.")
            return
        self.fixed["checks"] = self.checks.values
        super().clean()


class FirstTaskForm(TaskForm):
    name = forms.CharField(label="Name of the set", max_length=200)

    def usual_fields(self) -> list[forms.BoundField]:
        return [field for field in super().usual_fields() if field.name != "name"]
