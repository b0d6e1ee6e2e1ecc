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
from evalhub.outbound.endpoints import Endpoint, OAuth, SecretRef, Secrets, origin_of
from evalhub.schema import Schema
from evalhub.teams.models import Membership, Secret
from evalhub.teams.secrets import checked_secret, reveal_secrets, save_secret
from evalhub.text import digest


def _owner(name: str) -> str:
    """Two names must not give one secret's name: at one gateway, the second key would replace the first."""
    slug = slugify(name)[:80]
    is_whole = slug == name.lower().replace(" ", "-")
    return (slug or "api") + ("" if is_whole else f"-{digest(name)[:6]}")


class KeyForm(SchemaForm):
    """A form with a `url`, and a `secret` for it that is one of the team's or pasted here."""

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
        self.order_fields(["name", "version", "url", "model", "client_id", "new_key", "secret"])

    def clean(self) -> None:
        if self.cleaned_data.get("new_key"):
            self.cleaned_data["secret"] = (
                f"{_owner(self.data.get('name', '').strip())}-{self.prefix or 'key'}"
            )
        super().clean()


class OAuthForm(KeyForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["new_key"].label, self.fields["secret"].label = "Client secret", "Or use a saved secret"
        self.fields["new_key"].help_text = "Kept encrypted, and sent to the token URL only."

    def clean(self) -> None:
        if not (self.cleaned_data.get("new_key") or self.cleaned_data.get("secret")):
            self.add_error("new_key", "This field is required.")
        super().clean()


class EndpointForm(KeyForm):
    """A form for anything that EvalHub calls."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["name"].required = True

    def part_form(self, schema: type[Schema], data: QueryDict | None, **kwargs: Any) -> SchemaForm:
        return (OAuthForm if schema is OAuth else SchemaForm)(schema, data, **kwargs)

    def _pasted(self) -> Secrets:
        return {
            SecretRef(form.value.secret, origin_of(form.value.url)): checked_secret(form.value.secret, key)
            for form in (self, *self.parts.values())
            if form.is_bound and (key := form.cleaned_data.get("new_key"))
        }

    def secrets(self, endpoint: Endpoint) -> Secrets:
        """For trying it out before anything is saved."""
        pasted = self._pasted()
        return {**reveal_secrets(ref for ref in endpoint.secret_refs() if ref not in pasted), **pasted}

    def save_key(self, member: Membership) -> None:
        for ref, key in self._pasted().items():
            save_secret(member, ref.name, key, ref.origin)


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
