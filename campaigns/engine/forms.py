from typing import Any

from django import forms
from django.http import QueryDict

from campaigns.agents.models import AgentVersion
from campaigns.engine.model_forms import HelpersForm
from campaigns.engine.start import read_spec
from campaigns.environments.forms import ToolsForm
from campaigns.gates import RULES, kind_of
from campaigns.golden.models import GoldenSet
from campaigns.harness.checks import CHECKS
from campaigns.judges.forms import JudgeChoices
from campaigns.spec import CampaignSpec, RunSettings
from evalhub.errors import Refusal
from evalhub.forms import Form, Rows, SchemaForm


class Choices(Form):
    golden_set = forms.ChoiceField(help_text="Its newest version.")
    agent = forms.ChoiceField()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.agents = {
            str(agent.pk): agent
            for agent in AgentVersion.objects.order_by("-id")
            if agent.settings["kind"] != "python"
        }
        self.sets = {str(golden.pk): golden for golden in GoldenSet.objects.order_by("-id")}
        for name, rows in [("golden_set", self.sets), ("agent", self.agents)]:
            self.fields[name].choices = [(id, str(row)) for id, row in rows.items()]  # type: ignore[attr-defined]


class CampaignForm:
    """The parts of the new-campaign page, which together make one spec."""

    def __init__(self, data: QueryDict | None, initial: dict[str, Any]) -> None:
        self.choices = Choices(data, initial=initial)
        self.checks = Rows("checks", CHECKS, data, key="type", initial=initial.get("checks"))
        self.judges = JudgeChoices(data, initial.get("judges", []))
        self.gate = Rows("gate", RULES, data, kind_of=kind_of, initial=initial.get("gate"))
        self.tools = ToolsForm(data, initial)
        self.helpers = HelpersForm(data, initial)
        self.settings = SchemaForm(RunSettings, data, initial=initial)
        self.settings.fields["name"].required = False
        self.settings.fields["name"].widget.attrs["placeholder"] = "The golden set's name"
        self.refusal = ""

    def spec(self) -> CampaignSpec | None:
        """None if something is wrong, which the parts or `refusal` then show."""
        if self.choices.is_valid():
            golden_set = self.choices.sets[self.choices.cleaned_data["golden_set"]]
            self.settings.fixed |= (
                {} if self.settings.data.get("name", "").strip() else {"name": golden_set.name}
            )
        if not all(
            [
                self.choices.is_valid(),
                self.checks.is_valid(),
                self.judges.is_valid(),
                self.tools.is_valid(),
                self.helpers.is_valid(),
                self.gate.is_valid(),
                self.settings.is_valid(),
            ]
        ):
            self.refusal = "Something below needs mending."
            return None
        chosen = {
            "golden_set": golden_set.name,
            "agent": self.choices.agents[self.choices.cleaned_data["agent"]].settings,
            "checks": self.checks.values,
            "judges": self.judges.values,
            **self.tools.values,
            **self.helpers.values,
            "gate": self.gate.values,
        }
        try:
            return read_spec(self.settings.value.dump() | chosen)
        except Refusal as refusal:
            self.refusal = str(refusal)
            return None
