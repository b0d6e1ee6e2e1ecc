from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.text import slugify

from campaigns.agents.versions import parse_agent
from campaigns.golden.attachments import demand_files, load_files
from campaigns.golden.models import GoldenSet
from campaigns.golden.task import Task
from campaigns.golden.versions import find_version
from campaigns.harness.agents import AGENTS
from campaigns.harness.agents.base import Agent
from campaigns.harness.agents.model import FixedTool
from evalhub.forms import Form, Rows, SchemaForm
from evalhub.outbound.endpoints import Endpoint, SecretRef, Secrets, origin_of
from evalhub.teams.models import Membership, Secret
from evalhub.teams.secrets import checked_secret, reveal_secrets, save_secret


class EndpointForm(SchemaForm):
    """A form for anything that EvalHub calls. Its key is one of the team's secrets, or pasted here."""

    secret = forms.ChoiceField(label="Or use a saved key", required=False)
    new_key = forms.CharField(
        label="Key",
        required=False,
        help_text="If it needs one. Kept encrypted, and sent to this address only.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        names = sorted(set(Secret.objects.values_list("name", flat=True)))
        self.fields["secret"].choices = [("", "—"), *zip(names, names, strict=True)]  # type: ignore[attr-defined]
        if not names:
            self.fields["secret"].widget = forms.HiddenInput()
        self.fields["name"].required = True
        self.order_fields(["name", "version", "url", "model", "new_key", "secret"])

    def clean(self) -> None:
        if self.cleaned_data.get("new_key"):
            self.cleaned_data["secret"] = f"{slugify(self.cleaned_data.get('name', ''))[:90] or 'api'}-key"
        super().clean()

    def secrets(self, endpoint: Endpoint) -> Secrets:
        """For trying it out before anything is saved."""
        name, key = self.cleaned_data["secret"], self.cleaned_data["new_key"]
        pasted = {SecretRef(name, origin_of(endpoint.url)): checked_secret(name, key)} if key else {}
        return reveal_secrets(ref for ref in endpoint.secret_refs() if ref not in pasted) | pasted

    def save_key(self, member: Membership) -> None:
        if key := self.cleaned_data["new_key"]:
            save_secret(member, self.cleaned_data["secret"], key, self.value.url)


class AgentForm:
    def __init__(self, kind: str, data: QueryDict | None, initial: dict[str, Any]) -> None:
        schema = AGENTS[kind]
        self.settings = EndpointForm(schema, data, fixed={"kind": kind}, skip=("tools",), initial=initial)
        self.tools = Rows("tools", {"Tool": FixedTool}, data, initial=initial.get("tools"))
        self.has_tools = "tools" in schema.model_fields

    def agent(self) -> Agent | None:
        if not all([self.settings.is_valid(), self.tools.is_valid()]):
            return None
        return parse_agent(
            self.settings.value.dump() | ({"tools": self.tools.values} if self.has_tools else {})
        )


class TestInputForm(Form):
    message = forms.CharField(required=False, initial="Hello! What can you help me with?")
    golden_set = forms.ChoiceField(required=False, label="Or the first task of")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.sets = {str(id): name for id, name in GoldenSet.objects.values_list("id", "name")}
        self.fields["golden_set"].choices = [("", "—"), *self.sets.items()]  # type: ignore[attr-defined]
        if not self.sets:
            del self.fields["golden_set"]

    def task(self) -> Task:
        self.is_valid()
        name = self.sets.get(self.cleaned_data.get("golden_set", ""))
        first = name and find_version(name).tasks().first()
        if first:
            task = Task.model_validate(first.content)
            demand_files([task])
            load_files(first.golden_set.team_id, task)
            return task
        return Task(input=self.cleaned_data.get("message") or self.fields["message"].initial)
