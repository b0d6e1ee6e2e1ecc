"""A model that helps, such as a writer of guidelines. It is written out, or borrowed from a stored one."""

from typing import Any

from campaigns.agents.models import AgentVersion, JudgeVersion
from campaigns.agents.versions import with_stored_settings
from evalhub.errors import Refusal
from evalhub.outbound.model import Model
from evalhub.outbound.protocols import PROTOCOLS

_TABLES: dict[str, type[AgentVersion] | type[JudgeVersion]] = {"agent": AgentVersion, "judge": JudgeVersion}


def model_in(settings: dict[str, Any]) -> Model | None:
    """An agent's or a judge's model, without its prompt and tools."""
    if settings.get("kind") not in PROTOCOLS:
        return None
    return Model.parse({key: value for key, value in settings.items() if key in Model.model_fields})


def read_model(given: Any, place: str = "model") -> Model:
    """From a model's settings, or from `{"agent": NAME}` or `{"judge": NAME}` with an optional version."""
    noun = next((noun for noun in _TABLES if isinstance(given, dict) and noun in given), None)
    if not noun:
        return Model.parse(given, place)
    changes = {key: value for key, value in given.items() if key not in (noun, "version")}
    stored = with_stored_settings({"name": given[noun], "version": given.get("version")}, _TABLES[noun])
    if not (model := model_in(stored)):
        raise Refusal(f"{place}: the agent “{given[noun]}” is a service of its own, not a model.")
    return Model.parse(model.dump() | changes, place)


def stored_models() -> dict[str, tuple[str, Model]]:
    """For a form: each different model that the team has stored, newest first, with a label."""
    found: dict[str, tuple[str, Model]] = {}
    for noun, table in _TABLES.items():
        for version in table.objects.order_by("-id"):
            model = model_in(version.settings)
            if model and all(model != other for _, other in found.values()):
                found[f"{noun}-{version.pk}"] = f"{model.model}, of the {noun} {version}", model
    return found
