from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import Value

from campaigns.agents.borrowing import with_stored_model
from campaigns.agents.models import JudgeVersion
from campaigns.agents.versions import named, save_settings, with_stored_settings
from campaigns.engine.lifecycle import lock, set_status
from campaigns.engine.locks import lock_key
from campaigns.engine.models import Campaign, CampaignTask, Relay, Trial
from campaigns.engine.rows import task_row
from campaigns.environments.versions import (
    named_environment,
    reference_to,
    save_environment,
    with_stored_environment,
)
from campaigns.golden.attachments import demand_files
from campaigns.golden.models import GoldenVersion
from campaigns.golden.task import Task
from campaigns.golden.versions import find_version, save_version
from campaigns.spec import MAX_TRIALS, CampaignSpec, GoldenSetSpec
from evalhub.db import copy_rows
from evalhub.errors import Refusal
from evalhub.outbound.model import Model
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.teams.secrets import reveal_secrets


def read_spec(given: Any) -> CampaignSpec:
    """What a user wrote, checked as far as it can be without its golden set and secrets."""
    if isinstance(given, dict) and "agent" in given:
        given = with_stored_graders(given) | {"agent": with_stored_settings(given["agent"])}
        given["simulated_user"] = with_stored_model(given.get("simulated_user"), "simulated_user")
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
    """With the stored judges and environment that it names."""
    given = with_stored_environment(given)
    given = given | {"claim_judge": with_stored_model(given.get("claim_judge"), "claim_judge")}
    if given.get("policy_judge"):
        given = given | {"policy_judge": with_stored_settings(given["policy_judge"], JudgeVersion)}
    if not isinstance(given.get("judges"), list):
        return given
    return given | {"judges": [with_stored_settings(judge, JudgeVersion) for judge in given["judges"]]}


def refuse_unpriced(max_cost: float | None, payees: Iterable[object]) -> None:
    for payee in payees:
        if max_cost and isinstance(payee, Model) and not payee.is_priced():
            raise Refusal(
                f"max_cost: “{payee.model}” has no known price, so a cap cannot hold. "
                "Give it an input_price and an output_price, or leave the cap out."
            )


@transaction.atomic
def start_campaign(member: Membership, spec: CampaignSpec) -> Campaign:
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
    campaign = _write(
        member,
        spec.model_copy(update=frozen),
        tasks,
        golden_version=version,
        agent=agent,
        is_in_history=not (spec.task_limit or spec.is_on_side_branch),
    )
    set_status(campaign, Campaign.Status.RUNNING, now=lock(campaign.pk)[1])
    audit.record(member, "campaign.started", f"started the campaign {campaign}", campaign=campaign.pk)
    return campaign


def write_unlisted(member: Membership, spec: CampaignSpec, tasks: list[Task], waits: str = "") -> Campaign:
    """A campaign on tasks of no golden set, which serves something else. It is paused until it is started."""
    paused = {"status": Campaign.Status.PAUSED, "pause_reason": waits}
    return _write(member, spec, tasks, is_listed=False, is_in_history=False, **paused)


def _write(member: Membership, spec: CampaignSpec, tasks: list[Task], **fields: Any) -> Campaign:
    check_tasks(tasks, spec)
    reveal_secrets(spec.secret_refs(tasks))
    environment = save_environment(member, spec.environment) if spec.environment else None
    campaign = Campaign.objects.create(
        team=member.team,
        created_by=member.user,
        name=spec.name,
        k=spec.k or spec.trials,
        spec=spec.model_copy(update={"environment": None}).dump() | reference_to(environment),
        environment=environment,
        agent_name=spec.agent.name or "",
        agent_version=spec.agent.version or "",
        commit=spec.commit or "",
        branch=spec.branch or "",
        concurrency=spec.concurrency,
        max_cost=spec.max_cost,
        by_relay=spec.relay,
        has_locks=any(task.lock for task in tasks),
        trials_total=len(tasks) * spec.trials,
        **fields,
    )
    rows = CampaignTask.objects.bulk_create([task_row(campaign, task) for task in tasks], batch_size=1000)
    if spec.relay:
        Relay.objects.create(campaign=campaign)
    # Every task once before any twice, so that an early report is fair.
    trials = [
        Trial(campaign_id=campaign.pk, task_id=row.pk, number=1, lock=lock_key(member.team_id, task))
        for row, task in zip(rows, tasks, strict=True)
    ]
    Trial.objects.bulk_create(trials, batch_size=2000)
    last_id = max((trial.pk for trial in trials), default=0)
    first_round = campaign.trials.filter(state=Trial.State.WAITING, id__lte=last_id).order_by("id")
    for number in range(2, spec.trials + 1):
        copy_rows(first_round, number=Value(number))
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
        raise Refusal(f"{count:,} tasks × {spec.trials} trials is over the limit of {MAX_TRIALS:,} trials.")
    contents = list(version.tasks().values_list("content", flat=True))
    return [Task.model_validate(contents[place * len(contents) // count]) for place in range(count)]


def check_tasks(tasks: list[Task], spec: CampaignSpec) -> None:
    demand_files(tasks)
    spec.check_rules(tasks)
    for task in tasks:
        spec.check_state(task)
        if task.user and not spec.simulated_user:
            raise Refusal(
                f"The task “{task.id}” has a `user` goal, so the campaign needs a simulated_user to play it. "
                "If that column holds something else, rename it, or choose the input column when you upload."
            )
        try:
            spec.agent.check_task(task)
            spec.agent.check_reset(task)
        except ValueError as error:
            raise Refusal(f"The task “{task.id}” cannot be sent to this agent: {error}.") from None
