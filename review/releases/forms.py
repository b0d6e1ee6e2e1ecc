from typing import Any

from django import forms
from django.http import QueryDict

from campaigns.agents.models import AgentVersion, JudgeVersion
from campaigns.engine.model_forms import HelpersForm, ModelChoice
from campaigns.environments.forms import EnvironmentChoice
from campaigns.gates import RULES, kind_of, read_gate
from campaigns.golden.models import GoldenSet, GoldenVersion
from campaigns.harness.checks import CHECKS
from evalhub.errors import Refusal
from evalhub.form_fields import LongText
from evalhub.forms import Form, Rows, SchemaForm
from evalhub.teams.signin.forms import ConfirmForm
from evalhub.text import counted
from review.releases.models import Signature
from review.releases.policies import default_settings
from review.releases.schema import HELPERS, MAX_COMMENT, PolicySettings, PolicySpec


class RequestForm(Form):
    agent: forms.Field = forms.ModelChoiceField(None, label="Agent version", empty_label=None)
    note = LongText(
        label="Note for the approvers",
        help_text="What is new in this version, and why it should ship.",
        required=False,
        max_length=MAX_COMMENT,
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.versions = AgentVersion.objects.order_by("-id")
        self.fields["agent"].queryset = self.versions  # type: ignore[attr-defined]


class SignForm(ConfirmForm):
    decision = forms.ChoiceField(choices=Signature.Meaning)
    seen = forms.CharField()
    comment = LongText(required=False, max_length=MAX_COMMENT)
    accepts_policy = forms.BooleanField(required=False)


class Sources(Form):
    golden_set = forms.ChoiceField(label="Test tasks")
    judges = forms.MultipleChoiceField(label="AI judges", required=False, widget=forms.CheckboxSelectMultiple)

    def __init__(self, data: QueryDict | None, initial: dict[str, Any]) -> None:
        self.stored = {
            str(judge.pk): {"name": judge.name, "version": judge.version}
            for judge in JudgeVersion.objects.defer("settings").order_by("name", "-id")
        }
        chosen = [id for id, judge in self.stored.items() if judge in initial.get("judges", [])]
        versions = [one.newest() for one in GoldenSet.objects.order_by("name")]
        held = GoldenVersion.objects.filter(
            golden_set__name=initial.get("golden_set"), number=initial.get("golden_version", 0)
        ).first()
        self.versions = {str(one.pk): one for one in [held, *versions] if one}
        super().__init__(data, initial={"judges": chosen})
        fields: Any = self.fields
        fields["golden_set"].choices = [
            (id, f"{one} ({counted(one.task_count, 'task')})") for id, one in self.versions.items()
        ]
        fields["judges"].choices = [(id, " ".join(judge.values())) for id, judge in self.stored.items()]
        if not self.stored:
            del fields["judges"]


class Helpers(HelpersForm):
    """Offers those that the agent was tested with too, as they need not be stored."""

    def __init__(self, data: QueryDict | None, policy: dict[str, Any]) -> None:
        known = default_settings(policy["agent"]) | policy
        super().__init__(data, known)
        self.fields["consent"] = ModelChoice(
            known.get("policy_judge"), "The first judge", label="Whether the user had agreed is told by"
        )
        self.advanced = ()
        for name, helper in zip(("consent", "claims", "plays"), HELPERS, strict=True):
            if not policy.get(helper):
                self.fields[name].initial = ""

    @property
    def values(self) -> dict[str, Any]:
        return super().values | {"policy_judge": self.cleaned_data["consent"]}


class PolicyForm:
    """The parts of the policy page, which together make one spec."""

    def __init__(self, data: QueryDict | None, initial: dict[str, Any]) -> None:
        self.agent = initial["agent"]
        self.sources = Sources(data, initial)
        self.settings = SchemaForm(PolicySettings, data, initial=initial)
        self.environment = EnvironmentChoice(data, initial)
        self.helpers = Helpers(data, initial)
        self.checks = Rows("checks", CHECKS, data, key="type", initial=initial.get("checks"))
        self.gate = Rows("gate", RULES, data, kind_of=kind_of, initial=initial["gate"])
        self.refusal = ""
        if data is None:  # Each rule is headed by what it says, as a manager knows it from the release.
            k = initial.get("k") or initial["trials"]
            for row, rule in zip(self.gate.rows, read_gate(initial["gate"]), strict=True):
                row["title"] = rule.wording(k)

    def spec(self) -> PolicySpec:
        parts = (self.sources, self.environment, self.settings, self.helpers, self.checks, self.gate)
        if not all([part.is_valid() for part in parts]):  # noqa: C419 (every part shows its errors)
            raise Refusal("Something below needs mending.")
        golden = self.sources.versions[self.sources.cleaned_data["golden_set"]]
        chosen = {
            "agent": self.agent,
            "golden_set": golden.golden_set.name,
            "golden_version": golden.number,
            "judges": [self.sources.stored[id] for id in self.sources.cleaned_data.get("judges", [])],
            "checks": self.checks.values,
            "gate": self.gate.values,
            **self.environment.values,
            **self.helpers.values,
        }
        return PolicySpec.parse(self.settings.value.dump() | chosen)
