from collections.abc import Iterable
from typing import Any

from django.db import transaction

from campaigns.agents.borrowing import models_among, with_stored_model
from campaigns.agents.models import JudgeVersion
from campaigns.agents.versions import named, save_settings, with_stored_settings
from campaigns.engine.lifecycle import begin
from campaigns.engine.locks import lock_key
from campaigns.engine.models import Campaign, Relay
from campaigns.engine.writing import add_tasks, add_tries, write_campaign
from campaigns.environments.versions import (
    named_environment,
    with_stored_environment,
)
from campaigns.golden.attachments import demand_files
from campaigns.golden.models import GoldenVersion
from campaigns.golden.task import Task
from campaigns.golden.versions import find_version, save_version
from campaigns.spec import MAX_TRIALS, CampaignSpec, GoldenSetSpec
from evalhub.errors import Refusal
from evalhub.outbound.model import Model
from evalhub.sequences import spread
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.teams.secrets import reveal_secrets


def read_spec(given: Any) -> CampaignSpec:
    """What a user wrote, checked as far as it can be without its golden set and secrets."""
    if isinstance(given, dict) and "agent" in given:
        given = with_stored_graders(given | {"agent": with_stored_settings(given["agent"])})
        user = with_stored_model(
            given.get("simulated_user"), "simulated_user", [given["agent"], *_judges(given)]
        )
        given |= {"simulated_user": user}
    spec = CampaignSpec.parse(given)
    spec.agent = named(spec.agent)
    spec.judges = [named(judge) for judge in spec.judges]
    spec.environment = spec.environment and named_environment(spec.environment)
    spec.check_rules(())
    refuse_unpriced(
        spec.max_cost, [spec.agent, *spec.judges, spec.policy_judge, spec.claim_judge, spec.simulated_user]
    )
    return spec


def with_stored_graders(given: dict[str, Any]) -> dict[str, Any]:
    """With the judges and environment that it names. A judge that helps may be one of its own `judges`."""
    given = with_stored_environment(given)
    if judges := [with_stored_settings(judge, JudgeVersion) for judge in _judges(given)]:
        given = given | {"judges": judges}
    if policy := given.get("policy_judge"):
        given = given | {"policy_judge": with_stored_settings(policy, JudgeVersion, models_among(judges))}
    claim = with_stored_model(given.get("claim_judge"), "claim_judge", [given.get("agent"), *judges])
    return given | {"claim_judge": claim}


def _judges(given: dict[str, Any]) -> list[Any]:
    return given["judges"] if isinstance(given.get("judges"), list) else []


def refuse_unpriced(max_cost: float | None, payees: Iterable[object]) -> None:
    for payee in payees:
        if max_cost and isinstance(payee, Model) and not payee.is_priced():
            raise Refusal(
                f"max_cost: “{payee.model}” has no known price, so a cap cannot hold. "
                "Give it an input_price and an output_price, or leave the cap out."
            )


@transaction.atomic
def start_campaign(member: Membership, spec: CampaignSpec, purpose: str = "") -> Campaign:
    """Freeze the settings and write a row for every trial. Workers take it from there."""
    golden = spec.golden_set
    if golden.tasks is None:
        version = find_version(golden.name, spec.golden_version)
    else:
        version = save_version(member, golden.name, golden.tasks)
    tasks = _chosen_tasks(version, spec)
    agent = save_settings(member, spec.agent)
    for judge in spec.judges:
        save_settings(member, judge)
    frozen = {"golden_set": GoldenSetSpec(name=golden.name), "golden_version": version.number}
    campaign = write_run(
        member,
        spec.model_copy(update=frozen),
        tasks,
        purpose=purpose,
        golden_version=version,
        agent=agent,
        is_in_history=not (spec.task_limit or spec.is_on_side_branch),
    )
    begin(campaign)
    audit.record(member, "campaign.started", f"started the campaign {campaign}", campaign=campaign.pk)
    return campaign


def write_run(member: Membership, spec: CampaignSpec, tasks: list[Task], **fields: Any) -> Campaign:
    """A campaign that calls the agent on these tasks, once it is begun."""
    check_tasks(tasks, spec)
    reveal_secrets(spec.secret_refs(tasks))
    campaign = write_campaign(
        member,
        spec,
        k=spec.k or spec.trials,
        agent_name=spec.agent.name or "",
        agent_version=spec.agent.version or "",
        commit=spec.commit or "",
        branch=spec.branch or "",
        by_relay=spec.relay,
        has_locks=any(task.lock for task in tasks),
        **fields,
    )
    if spec.relay:
        Relay.objects.create(campaign=campaign)
    locks = (lock_key(member.team_id, task) for task in tasks)
    add_tries(campaign, dict(zip(add_tasks(campaign, tasks), locks, strict=True)), spec.trials)
    return campaign


def run_again(member: Membership, campaign: Campaign) -> Campaign:
    """The same tasks, agent and checks, as a new campaign in the series."""
    if campaign.source != Campaign.Source.RUN:
        raise Refusal("EvalHub did not run this campaign's agent, so it cannot run it again.")
    if not campaign.is_listed:
        raise Refusal("This campaign is a part of something else. Run that again from its own page.")
    if campaign.by_relay:
        raise Refusal("Its agent is reached by relay, so only `evalhub run` can run it again.")
    return start_campaign(member, read_spec(campaign.spec))


def _chosen_tasks(version: GoldenVersion, spec: CampaignSpec) -> list[Task]:
    count = min(spec.task_limit or version.task_count, version.task_count)
    if not count:
        raise Refusal(f"The golden set {version} has no tasks.")
    if count * spec.trials > MAX_TRIALS:
        raise Refusal(f"{count:,} tasks × {spec.trials} tries is over the limit of {MAX_TRIALS:,} tries.")
    contents = list(version.tasks().values_list("content", flat=True))
    return [Task.model_validate(content) for content in spread(contents, count)]


def check_tasks(tasks: list[Task], spec: CampaignSpec) -> None:
    demand_files(tasks)
    spec.check_rules(tasks)
    for task in tasks:
        spec.check_state(task)
        if task.user and not spec.simulated_user:
            raise Refusal(
                f"The task “{task.mention}” has a `user` goal, so the campaign needs a simulated_user "
                "to play it. If that column holds something else, rename it, or choose the input column "
                "when you upload."
            )
        try:
            spec.agent.check_task(task)
            spec.agent.check_reset(task)
        except ValueError as error:
            raise Refusal(f"The task “{task.mention}” cannot be sent to this agent: {error}.") from None
