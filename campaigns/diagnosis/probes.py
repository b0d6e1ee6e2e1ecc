"""Useless agents, run against a campaign's graders. No task should pass."""

from typing import Any, get_args

from django.db import transaction

from campaigns.engine.lifecycle import begin, lock
from campaigns.engine.models import Campaign
from campaigns.engine.start import refuse_unpriced
from campaigns.engine.writing import add_tries, copy_tasks, write_campaign
from campaigns.environments.versions import campaign_environment
from campaigns.harness.agents.useless import Trick, UselessAgent
from campaigns.spec import CampaignSpec
from evalhub.errors import Conflict, Refusal
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.teams.secrets import reveal_secrets
from evalhub.text import digest

TRICKS: dict[str, str] = {
    "do-nothing": "An agent that does nothing",
    "claim-success": "An agent that only claims success",
    "echo": "An agent that repeats the request",
}
_GRADERS = ("checks", "judges", "environment", "policy_judge", "simulated_user")


@transaction.atomic
def start_probes(member: Membership, campaign: Campaign, max_cost: float | None = None) -> None:
    """One unlisted campaign for each useless agent, with one try at every task. They share the cap."""
    lock(campaign.pk)
    if why := why_no_probes(campaign):
        raise Refusal(why)
    if not all(run.has_ended for run in probe_runs(campaign).values()):
        raise Conflict("The probes are under way already.")
    for trick in get_args(Trick):
        agent = UselessAgent(trick=trick)
        settings = _settings(campaign) | {
            "name": f"{campaign.name[:150]}: {trick} probe",
            "golden_set": campaign.name,
            "agent": agent.dump(),
            "trials": 1,
            "concurrency": max(1, campaign.concurrency // len(TRICKS)),  # The three run side by side.
            "max_cost": max_cost and max_cost / len(TRICKS),
        }
        spec = CampaignSpec.parse(settings | {"environment": campaign_environment(campaign)})
        refuse_unpriced(spec.max_cost, [*spec.judges, spec.policy_judge, spec.simulated_user])
        reveal_secrets(spec.secret_refs([]))
        run = write_campaign(
            member,
            spec,
            Campaign.Purpose.HEALTH,
            source=Campaign.Source.PROBE,
            serves=campaign,
            condition=_basis(campaign),
            agent_name=agent.default_name(),
        )
        add_tries(run, dict.fromkeys(copy_tasks(run, campaign)), tries=1)
        begin(run)
    audit.record(member, "campaign.probed", f"probed the graders of {campaign}", campaign=campaign.pk)


def _settings(campaign: Campaign) -> dict[str, Any]:
    """Its graders, and whoever plays the user."""
    settings = campaign.spec | {"simulated_user": campaign.original.spec.get("simulated_user")}
    return {key: settings[key] for key in _GRADERS if settings.get(key)}


def why_no_probes(campaign: Campaign) -> str:
    if not campaign.is_listed:
        return "This campaign only serves another one. Probe that one."
    if campaign.source == Campaign.Source.IMPORT or campaign.spec.get("keep_imported"):
        return (
            "Its verdicts were imported, and EvalHub cannot ask their grader about another agent. "
            "Grade it again with checks or judges alone, and probe that campaign."
        )
    return ""


def _basis(campaign: Campaign) -> str:
    """Campaigns with the same tasks and graders share their probes, whatever the agent."""
    is_whole_set = (
        campaign.golden_version_id and not campaign.origin_id and not campaign.spec.get("task_limit")
    )
    return digest([["set", campaign.golden_version_id] if is_whole_set else campaign.pk, _settings(campaign)])


def probe_runs(campaign: Campaign) -> dict[str, Campaign]:
    runs = Campaign.objects.filter(purpose=Campaign.Purpose.HEALTH, condition=_basis(campaign)).order_by("id")
    return {run.spec["agent"]["trick"]: run for run in runs} if campaign.is_listed else {}
