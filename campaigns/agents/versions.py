from typing import Any

from django.db import transaction

from campaigns.agents.models import AgentVersion
from campaigns.harness.agents import AnyAgent
from campaigns.harness.agents.base import Agent
from evalhub.errors import Refusal
from evalhub.schema import Schema, unknown
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.teams.secrets import reveal_secrets
from evalhub.text import digest


class _AgentOnly(Schema):
    agent: AnyAgent


def parse_agent(settings: object) -> Agent:
    return _AgentOnly.parse({"agent": settings}).agent


def with_stored_settings(given: Any) -> Any:
    """An agent given by name, or without its kind, stands on a stored version: that one, else the newest."""
    given = {"name": given} if isinstance(given, str) else given
    if not isinstance(given, dict) or "kind" in given or "name" not in given:
        return given
    versions = AgentVersion.objects.filter(name=str(given["name"])).order_by("id")
    newest = versions.last()
    if not newest:
        names = sorted(set(AgentVersion.objects.values_list("name", flat=True)))
        cause = unknown("agent", given["name"], names) if names else "the team has no stored agent"
        raise Refusal(f"agent: {cause}. A new agent needs its “kind” and “url”.")
    stored = versions.filter(version=str(given.get("version"))).first() or newest
    return stored.settings | given


def named(agent: Agent) -> Agent:
    """With a name and a version. Refuses a version that is stored with another model, prompt or tools."""
    settings = agent.model_dump(mode="json", exclude={"name", "version"}, exclude_defaults=True)
    agent = agent.model_copy(
        update={
            "name": agent.name or agent.default_name()[:200],
            "version": agent.version or digest(settings)[:8],
        }
    )
    stored = AgentVersion.objects.filter(name=agent.name, version=agent.version).first()
    if stored:
        before, now = parse_agent(stored.settings).dump(), agent.dump()
        if changed := sorted(key for key in agent.behaviour if before.get(key) != now.get(key)):
            raise Refusal(
                f"{stored} is stored with a different “{'”, “'.join(changed)}”. A version never changes: "
                "give these settings a new one."
            )
    return agent


@transaction.atomic
def save_agent(member: Membership, agent: Agent) -> AgentVersion:
    agent = named(agent)
    version, is_new = AgentVersion.objects.get_or_create(
        team=member.team,
        name=agent.name,
        version=agent.version,
        defaults={"settings": agent.dump(), "created_by": member.user},
    )
    if is_new:
        audit.record(member, "agent.saved", f"saved the agent {version}", agent=version.pk)
    return version


@transaction.atomic
def save_new_agent(member: Membership, agent: Agent) -> AgentVersion:
    """A campaign may reach a stored version at another address. Saving one so would lose the change."""
    version = save_agent(member, agent)
    if parse_agent(version.settings) != named(agent):
        raise Refusal(f"{version} is stored already, with other settings. Give these a new version.")
    reveal_secrets(agent.secret_refs())
    return version
