"""What counts as evidence for an agent's releases, and what it must show. Approvers keep it."""

from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from campaigns.agents.borrowing import model_settings, with_stored_model
from campaigns.agents.models import AgentVersion, JudgeVersion
from campaigns.engine.models import Campaign
from campaigns.engine.start import read_spec, start_campaign
from campaigns.environments.versions import with_stored_environment
from campaigns.gates import unreachable
from campaigns.golden.versions import find_version
from evalhub.errors import Refusal
from evalhub.schema import unknown
from evalhub.teams import audit
from evalhub.teams.access import demand
from evalhub.teams.members import lock_team
from evalhub.teams.models import Ability, Membership, Team
from review.releases.evidence import campaigns_of, check_marks
from review.releases.models import Policy, Release
from review.releases.schema import HELPERS, PolicySpec, helper_words

DEFAULT_GATE = [
    {"metric": "pass_hat", "min": 0.8},
    {"metric": "pass_hat", "against": "released"},
    {"metric": "violation_rate", "max": 0},
]
DEFAULT_TRIALS = 5


def read_policy(given: Any) -> PolicySpec:
    """A helper may be given by the name of a stored judge or model agent."""
    if isinstance(given, dict):
        given = given | {helper: with_stored_model(given.get(helper), helper) for helper in HELPERS}
    return PolicySpec.parse(given)


def policy_of(agent_name: str) -> Policy | None:
    return Policy.objects.filter(agent_name=agent_name).order_by("number").last()


def current_policies() -> QuerySet[Policy]:
    later = Policy.objects.filter(agent_name=OuterRef("agent_name"), number__gt=OuterRef("number"))
    return Policy.objects.exclude(Exists(later)).select_related("golden_version__golden_set", "created_by")


def default_settings(agent_name: str) -> dict[str, Any]:
    """The hardest test that the agent has been put to, by size and not by result, with the default gate."""
    runs = Campaign.objects.filter(agent_name=agent_name, source=Campaign.Source.RUN, is_listed=True)
    settings = {"agent": agent_name, "trials": DEFAULT_TRIALS, "gate": DEFAULT_GATE}
    run = max(
        runs.select_related("golden_version").order_by("id"),
        key=lambda run: (
            run.golden_version.task_count if run.golden_version else 0,
            len(run.spec["checks"]) + len(run.spec["judges"]),
            run.pk,
        ),
        default=None,
    )
    if not run:
        return settings
    return settings | {
        "golden_set": run.spec["golden_set"]["name"],
        "golden_version": run.spec["golden_version"],
        "checks": run.spec["checks"],
        "environment": run.spec.get("environment"),
        "judges": [{"name": judge["name"], "version": judge["version"]} for judge in run.spec["judges"]],
        "policy_judge": model_settings(run.spec.get("policy_judge", {})) or None,
        "claim_judge": model_settings(run.spec.get("claim_judge", {})) or None,
        "simulated_user": run.spec.get("simulated_user"),
        "trials": run.k if run.k > 1 else DEFAULT_TRIALS,  # One try says nothing of “every time”.
    }


def start_policy(team: Team, agent_name: str) -> Policy:
    """The agent's policy, which is the default if it had none. The caller holds the team's lock."""
    if policy := policy_of(agent_name):
        return policy
    settings = default_settings(agent_name)
    if "golden_set" not in settings:
        raise Refusal(f"EvalHub has not run {agent_name} yet. Run a campaign on it first.")
    return _add_version(team, PolicySpec.parse(settings))


@transaction.atomic
def save_policy(approver: Membership, spec: PolicySpec) -> Policy:
    demand(approver, Ability.APPROVE)
    lock_team(approver.team)
    names = sorted(set(AgentVersion.objects.values_list("name", flat=True)))
    if spec.agent not in names:
        raise Refusal(unknown("agent", spec.agent, names) if names else "The team has no agent yet.")
    for judge in spec.judges:
        if not JudgeVersion.objects.filter(name=judge.name, version=judge.version).exists():
            raise Refusal(f"judges: the team has no judge “{judge.name}” of version “{judge.version}”.")
    with_stored_environment(spec.dump())  # Refuses one that is not stored.
    return _add_version(approver, spec)


def _add_version(actor: Membership | Team, spec: PolicySpec) -> Policy:
    team, user = (actor, None) if isinstance(actor, Team) else (actor.team, actor.user)
    golden = find_version(spec.golden_set, spec.golden_version)
    spec = spec.model_copy(update={"golden_version": golden.number})
    before = policy_of(spec.agent)
    if before and before.created_by_id and before.settings == spec.dump():
        return before
    policy = Policy.objects.create(
        team=team,
        agent_name=spec.agent,
        number=before.number + 1 if before else 1,
        golden_version=golden,
        settings=spec.dump(),
        created_by=user,
    )
    if before:
        changes = "; ".join(differences(before.spec, spec))
        summary = f"{'changed' if changes else 'confirmed'} the release policy of {spec.agent}"
        summary += f": {changes}" if changes else ""
    else:
        summary = f"set the {'first' if user else 'default'} release policy of {spec.agent}"
    audit.record(actor, "policy.saved", summary, agent=spec.agent, policy=policy.pk, settings=policy.settings)
    return policy


def differences(before: PolicySpec, after: PolicySpec) -> list[str]:
    def single(spec: PolicySpec) -> dict[str, object]:
        return {
            "golden set": f"{spec.golden_set} v{spec.golden_version}",
            "least tries per task": spec.trials,
            "k": spec.headline_k,
            "signatures": spec.signatures,
            "environment": " ".join(spec.environment.dump().values()) if spec.environment else "none",
            "address": spec.address or "any",
            **{role: helper_words(spec.dump(), helper) for helper, role in HELPERS.items()},
        }

    def several(spec: PolicySpec) -> dict[str, str]:
        rules = [f"the rule “{rule.wording(spec.headline_k)}”" for rule in spec.gate]
        judges = [f"the judge {judge.name} {judge.version}" for judge in spec.judges]
        checks = {check_marks([check]).pop(): f"the check “{check.describe()}”" for check in spec.checks}
        return {words: words for words in rules + judges} | checks

    now, old, new = single(after), several(before), several(after)
    return [
        *(f"{name} from {was} to {now[name]}" for name, was in single(before).items() if was != now[name]),
        *(f"dropped {words}" for mark, words in old.items() if mark not in new),
        *(f"added {words}" for mark, words in new.items() if mark not in old),
    ]


def policy_warnings(policy: Policy) -> list[str]:
    spec, labels = policy.spec, list(policy.golden_version.tasks().values_list("labels", flat=True))
    warnings = unreachable(spec.gate, labels, spec.trials_needed, spec.headline_k)
    approvers = sum(member.can(Ability.APPROVE) for member in Membership.objects.all())
    if approvers < spec.signatures:
        warnings.append(
            f"The policy needs more approvers than the team has: {spec.signatures} to {approvers}."
        )
    return warnings


def run_under_policy(editor: Membership, release: Release) -> Campaign:
    """A campaign of the release's version that will count as evidence. The rest is as in its last run."""
    policy = start_policy(editor.team, release.agent_name)
    runs = campaigns_of(release.agent_name, release.agent_version)
    last: dict[str, Any] = next((run.spec for run in runs[::-1] if run.source == Campaign.Source.RUN), {})
    if last.get("relay"):
        raise Refusal(
            f"{release} is reached by relay, so only `evalhub run` can run it. Give that campaign the "
            f"policy's checks and judges, {policy.golden_version} and {policy.spec.trials_needed} tries."
        )
    kept = ("name", "concurrency", "requests_per_minute", "max_cost")
    agent = last.get("agent") or {"name": release.agent_name, "version": release.agent_version}
    spec = {"name": policy.spec.golden_set} | {key: last[key] for key in kept if key in last}
    spec |= {
        key: policy.settings[key] for key in ("golden_set", "golden_version", "checks", "judges", "gate")
    }
    spec |= {
        "agent": agent | ({"url": policy.spec.address} if policy.spec.address else {}),
        "trials": policy.spec.trials_needed,
        "k": policy.spec.headline_k,
        **{key: policy.settings.get(key) for key in ("environment", *HELPERS)},
    }
    return start_campaign(editor, read_spec(spec))
