"""A model that helps, such as a simulated user, can borrow the settings of a judge or a model agent."""

from collections.abc import Iterable
from typing import Any

from campaigns.agents.models import AgentVersion, JudgeVersion
from evalhub.errors import Refusal
from evalhub.outbound.model import Model
from evalhub.outbound.protocols import PROTOCOLS
from evalhub.schema import unknown


def model_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """How to call the model, without its prompt or question."""
    return {key: value for key, value in settings.items() if key in Model.model_fields}


def read_model(given: Any, place: str = "model") -> Model:
    return Model.parse(with_stored_model(given, place), place)


def stored_models() -> dict[str, dict[str, Any]]:
    """By the name of the judge or agent, from its newest version. Of one name, the judge's."""
    rows = [row for table in (AgentVersion, JudgeVersion) for row in table.objects.order_by("id")]
    return {row.name: model_settings(row.settings) for row in rows if row.settings["kind"] in PROTOCOLS}


def models_among(parties: Iterable[Any]) -> dict[str, dict[str, Any]]:
    """The settings of those that are named models, by name. They have not been checked yet."""
    return {
        str(party["name"]): party
        for party in parties
        if isinstance(party, dict) and "name" in party and str(party.get("kind")) in PROTOCOLS
    }


def with_stored_model(given: Any, place: str, beside: Iterable[Any] = ()) -> Any:
    """A name, or a mapping with `name` and no `kind`, stands for that judge's or agent's model.

    One that is written `beside` it, in the same settings, goes before a stored one.
    """
    given = {"name": given} if isinstance(given, str) else given
    if not isinstance(given, dict) or "kind" in given or "name" not in given:
        return given
    stored, name = stored_models() | models_among(beside), str(given["name"])
    if name not in stored:
        cause = unknown("judge or model agent", name, stored) if stored else "the team has no stored model"
        raise Refusal(f"{place}: {cause} (or give its “kind”, “url” and “model”)")
    return model_settings(stored[name]) | {key: value for key, value in given.items() if key != "name"}
