"""The models that help a campaign, chosen from those that the team has stored."""

from typing import Any

from django import forms
from django.http import QueryDict

from campaigns.agents.borrowing import model_settings, stored_models
from campaigns.harness.user import UserConduct
from evalhub.forms import SchemaForm

KEPT, OWN = "=", "=own"  # Models that need no stored name.


class ModelChoice(forms.ChoiceField):
    """Offers the model used before, the agent's own, and the stored ones. Cleans to its settings, or None."""

    def __init__(
        self,
        earlier: dict[str, Any] | None = None,
        blank: str = "",
        own: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        offered = [(KEPT, earlier, "as before"), (OWN, own, "the agent's own")]
        offered += [(name, settings, f"as in {name}") for name, settings in stored_models().items()]
        self.models: dict[str, dict[str, Any]] = {}
        choices = [("", blank)] if blank else []
        for key, settings, whose in offered:
            if settings and model_settings(settings) not in self.models.values():
                self.models[key] = model_settings(settings)
                choices.append((key, f"{settings['model']}, {whose}"))
        super().__init__(choices=choices, initial=KEPT if earlier else "", required=not blank, **kwargs)

    def clean(self, value: Any) -> dict[str, Any] | None:
        return self.models.get(super().clean(value))


class HelpersForm(SchemaForm):
    def __init__(self, data: QueryDict | None, campaign: dict[str, Any]) -> None:
        user = campaign.get("simulated_user")
        super().__init__(UserConduct, data, prefix="user", initial=user)
        self.fields["plays"] = ModelChoice(user, "Nobody", label="The user is played by")
        self.fields["claims"] = ModelChoice(
            campaign.get("claim_judge"),
            "Its wording, in English or Turkish",
            label="Whether a failed try claimed success is told by",
            help_text="For the rate of silent failures. A model is asked about failed tries only.",
        )
        self.advanced += ("claims",)
        self.order_fields(["plays"])

    @property
    def values(self) -> dict[str, Any]:
        plays = self.cleaned_data["plays"]
        return {
            "simulated_user": plays and plays | self.value.dump(),
            "claim_judge": self.cleaned_data["claims"],
        }
