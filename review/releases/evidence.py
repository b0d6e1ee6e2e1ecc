"""What a gate is held against: one campaign, or all that EvalHub ran of a version under its policy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db.models import QuerySet

from campaigns.agents.models import JudgeVersion
from campaigns.engine.models import Campaign, CampaignTask
from campaigns.harness.checks.base import Check
from campaigns.reports.tally import Tally, add, scored
from evalhub.db import read_columns
from evalhub.text import counted, digest
from review.queue.samples import judges_of
from review.releases.models import Policy, Release, Signature
from review.releases.schema import HELPERS, helper_mark


class Undecided(Exception):
    """Evidence is missing; the message says which."""


class PooledTask(NamedTuple):
    fingerprint: str
    facets: dict[str, list[str]]
    tally: Tally


@dataclass
class Evidence:
    campaigns: Sequence[Campaign]
    k: int
    judges: list[dict[str, Any]]
    baseline: Signature | None  # The decision that released the version before.
    missing: str = ""  # Why no rule can be decided.
    tasks: dict[str, PooledTask] = field(init=False)

    def __post_init__(self) -> None:
        self.tasks = {}
        rows = CampaignTask.objects.filter(campaign__in=self.campaigns).order_by("id")
        columns = read_columns(rows, "key", "fingerprint", "facets", "tally")
        for key, fingerprint, facets, tally in zip(*columns, strict=True):
            if key in self.tasks:
                add(self.tasks[key].tally, tally)
            else:
                self.tasks[key] = PooledTask(fingerprint, facets, tally)

    def frozen(self) -> dict[str, tuple[str, Tally]]:
        """What a signature keeps of the tasks, and a comparison pairs."""
        return {key: (task.fingerprint, task.tally) for key, task in self.tasks.items()}


def tries(tally: Tally) -> int:
    return scored(tally) + tally.get("unscored", 0)


def released(agent_name: str) -> Signature | None:
    """The decision behind the agent's newest sign-off that still holds."""
    return holding_decisions(agent_name).last()


def holding_decisions(agent_name: str) -> QuerySet[Signature]:
    holding = Release.objects.filter(agent_name=agent_name, status__in=Release.SIGNED_OFF)
    return Signature.objects.filter(pk__in=holding.values("decision")).order_by("id")


def campaign_evidence(campaign: Campaign) -> Evidence:
    unfinished = campaign.status != Campaign.Status.FINISHED
    missing = f"The campaign is {campaign.status}, not finished." if unfinished else ""
    return Evidence([campaign], campaign.k, judges_of(campaign), released(campaign.agent_name), missing)


def campaigns_of(agent_name: str, version: str) -> list[Campaign]:
    campaigns = Campaign.objects.filter(agent_name=agent_name, agent_version=version, is_listed=True)
    return list(campaigns.select_related("golden_version__golden_set", "created_by", "agent").order_by("id"))


def check_marks(checks: Sequence[Check | dict[str, Any]]) -> set[str]:
    """Equal for checks that decide alike, whatever their order and names."""
    dumped = (check.dump() if isinstance(check, Check) else check for check in checks)
    return {digest(check | {"name": None}) for check in dumped}


def judge_marks(judges: Sequence[dict[str, Any]]) -> set[tuple[str, str]]:
    return {(judge["name"], judge["version"]) for judge in judges}


def address_of(campaign: Campaign) -> str:
    agent = campaign.spec.get("agent", {})
    return str(agent.get("url") or agent.get("target") or "")


def why_not_counted(campaign: Campaign, policy: Policy) -> str:
    """Only what was fixed before it started decides, so that nobody picks campaigns by their results."""
    if campaign.source == Campaign.Source.IMPORT:
        return "Imported: EvalHub did not run it."
    if campaign.source != Campaign.Source.RUN:
        return "Graded again: these are not new tries."
    if campaign.golden_version_id != policy.golden_version_id:
        return f"Run on {campaign.golden_version}, not on {policy.golden_version}."
    if check_marks(campaign.spec["checks"]) != check_marks(policy.spec.checks):
        return "Its checks are not the policy's."
    if campaign.spec.get("environment") != policy.settings.get("environment"):
        return "Its environment is not the policy's."
    if campaign.spec.get("faults"):
        return "Its tools were made to fail, which the policy does not ask for."
    if judge_marks(judges_of(campaign)) != judge_marks(policy.settings["judges"]):
        return "Its judges are not the policy's."
    for judge in judges_of(campaign):
        # A version fixes what a judge is asked, but not who answers.
        stored = JudgeVersion.objects.get(name=judge["name"], version=judge["version"]).settings
        if any(judge.get(key) != stored.get(key) for key in ("url", "dimension")):
            return f"The judge {judge['name']} was not used as it is stored."
    for helper, role in HELPERS.items():
        if helper_mark(campaign.spec, helper) != helper_mark(policy.settings, helper):
            return f"Its {role} is not the policy's."
    if policy.spec.address and address_of(campaign).rstrip("/") != policy.spec.address.rstrip("/"):
        return f"It called {address_of(campaign)}, not the policy's address."
    return ""


def pooled_evidence(
    campaigns: Sequence[Campaign], policy: Policy, baseline: Signature | None, *, await_all: bool = True
) -> Evidence:
    """Without `await_all`, an unfinished campaign gives the trials that it has."""
    counting = [campaign for campaign in campaigns if not why_not_counted(campaign, policy)]
    evidence = Evidence(counting, policy.spec.headline_k, policy.settings["judges"], baseline)
    least, total = policy.spec.trials, policy.golden_version.task_count
    short = total - sum(tries(task.tally) >= least for task in evidence.tasks.values())
    unfinished = [campaign for campaign in counting if not campaign.has_ended]
    if not counting:
        evidence.missing = "No campaign of this version was run under the policy."
    elif unfinished and await_all:
        evidence.missing = f"The campaign {unfinished[0]} is {unfinished[0].status}, not finished."
    elif short:
        evidence.missing = (
            f"The policy asks for {counted(least, 'try')} of every task, "
            f"and {short:,} of {counted(total, 'task')} had fewer."
        )
    return evidence
