"""Grading stored transcripts again, as a new campaign. The agent is not called."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from campaigns.agents.versions import named, save_settings
from campaigns.engine.lifecycle import lock, set_status
from campaigns.engine.models import Campaign, CampaignTask, Trial
from campaigns.engine.rows import task_row
from campaigns.engine.start import refuse_unpriced, with_stored_graders
from campaigns.environments.versions import (
    campaign_environment,
    named_environment,
    reference_to,
    save_environment,
)
from campaigns.golden.models import GoldenVersion
from campaigns.golden.task import Task
from campaigns.golden.versions import find_version
from campaigns.harness.results import Outcome, Score, TrialResult, outcome_of
from campaigns.spec import RegradeSpec
from evalhub.errors import Conflict, Refusal
from evalhub.schema import unknown
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.teams.secrets import reveal_secrets

BATCH = 2000
_INHERITED = (
    "checks",
    "judges",
    "gate",
    "concurrency",
    "keep_imported",
    "environment",
    "policy_judge",
    "claim_judge",
)
_GRADING_FIELDS = {"expected", "expected_state", "checks", "tags", "difficulty", "language", "risk", "lock"}


def origin_of(campaign: Campaign) -> Campaign:
    return campaign.origin or campaign


def read_regrade(campaign: Campaign, given: Any) -> RegradeSpec:
    """What is left out stays as the campaign has it."""
    if isinstance(given, dict):
        inherited = {key: campaign.spec[key] for key in _INHERITED if key in campaign.spec}
        given = with_stored_graders({"name": campaign.name} | inherited | given)
    spec = RegradeSpec.parse(given)
    spec.judges = [named(judge) for judge in spec.judges]
    spec.environment = spec.environment and named_environment(spec.environment)
    _demand_same_start(campaign_environment(origin_of(campaign)), spec)
    refuse_unpriced(spec.max_cost, [*spec.judges, spec.policy_judge, spec.claim_judge])
    if origin_of(campaign).source != Campaign.Source.IMPORT:
        spec.keep_imported = None
    elif spec.keep_imported is None:
        raise Refusal(
            "keep_imported: say whether the imported verdict still counts (true), "
            "or only the new checks and judges do (false)."
        )
    return spec


def _demand_same_start(first: object, spec: RegradeSpec) -> None:
    """Its policy may change, but the trials' changes were made to the first one's records."""
    before, now = (getattr(environment, "collections", None) for environment in (first, spec.environment))
    if first and spec.environment and before != now:
        raise Refusal("environment: its collections are not those that the trials began with.")


@transaction.atomic
def regrade(
    member: Membership, campaign: Campaign, spec: RegradeSpec, only: Collection[int] | None = None
) -> Campaign:
    """`only` names some of its trials. The new campaign then studies its judge, and is not listed."""
    if not campaign.has_ended:
        raise Conflict(f"The campaign {campaign} has not ended. Let it finish, or cancel it, first.")
    is_listed, origin = only is None, origin_of(campaign)
    if is_listed and (spec.probe or spec.resampling or not campaign.is_listed):
        raise Refusal("Probes and their campaigns belong to the study of a judge. Start one from its page.")
    trials = origin.trials.filter(state=Trial.State.DONE).order_by("number", "id")
    if only is not None:
        trials = trials.filter(transcript__in=campaign.trials.filter(pk__in=only).values("transcript"))
    if not trials.exists():
        raise Refusal(f"The campaign {campaign} has no finished trial to grade.")
    rows = campaign.tasks.order_by("id")
    if only is not None:
        rows = rows.filter(key__in=trials.values("task__key"))
    tasks = {row.key: Task.model_validate(row.content) for row in rows}
    golden_version = _correct(tasks, spec, campaign)
    if not is_listed:  # The judge alone decides.
        tasks = {
            key: task.as_replay().model_copy(update={"checks": [], "expected_state": None, "derived": None})
            for key, task in tasks.items()
        }
        spec = spec.model_copy(update={"environment": None, "claim_judge": None})
    graders = (
        spec.checks or spec.judges or spec.keep_imported or (spec.environment and spec.environment.policy)
    )
    if not (graders or any(task.checks or task.expected_state for task in tasks.values())):
        raise Refusal("Nothing would grade these transcripts. Add a check or a judge.")
    reveal_secrets(spec.secret_refs(tasks.values()))
    for judge in spec.judges if is_listed else ():
        save_settings(member, judge)
    environment = save_environment(member, spec.environment) if spec.environment else None
    again = Campaign.objects.create(
        team=member.team,
        created_by=member.user,
        source=Campaign.Source.REGRADE,
        origin=origin,
        is_listed=is_listed,
        is_in_history=is_listed and campaign.is_in_history,
        commit=campaign.commit,
        branch=campaign.branch,
        name=spec.name,
        k=campaign.k if is_listed else 1,
        spec=spec.model_copy(update={"environment": None}).dump() | reference_to(environment),
        environment=environment,
        golden_version=golden_version if is_listed else None,
        agent=campaign.agent if is_listed else None,
        agent_name=campaign.agent_name,
        agent_version=campaign.agent_version,
        concurrency=spec.concurrency,
        max_cost=spec.max_cost,
        trials_total=trials.count(),
    )
    CampaignTask.objects.bulk_create([task_row(again, task) for task in tasks.values()], batch_size=1000)
    waiting = _waiting_trials(again, trials, spec.keep_imported)
    while batch := list(islice(waiting, BATCH)):
        Trial.objects.bulk_create(batch)
    set_status(again, Campaign.Status.RUNNING, now=lock(again.pk)[1])
    if is_listed:
        audit.record(member, "campaign.regraded", f"graded {campaign} again, as {again}", campaign=again.pk)
    return again


def _correct(tasks: dict[str, Task], spec: RegradeSpec, campaign: Campaign) -> GoldenVersion | None:
    """Put the corrected answers into the tasks. Returns the golden-set version that they now stand for."""
    stands_for = campaign.golden_version
    if spec.golden_set or spec.golden_version:
        name = spec.golden_set or (stands_for and stands_for.golden_set.name)
        if not name:
            raise Refusal("golden_version: this campaign has no golden set, so name one in golden_set.")
        version = find_version(name, spec.golden_version)
        spec.golden_set, spec.golden_version = name, version.number
        newer = (Task.model_validate(row.content) for row in version.tasks() if row.key in tasks)
        same = {task.id: task for task in newer if _asked(task) == _asked(tasks[task.id])}
        if not same:
            raise Refusal(f"{version} has no task with the id and the input of one in this campaign.")
        if len(same) == len(tasks) == version.task_count:
            stands_for = version
        tasks |= same
    for key, answer in spec.expected.items():
        if key not in tasks:
            raise Refusal(f"expected: {unknown('task', key, islice(tasks, 20))}")
        task = tasks[key]
        last = task.turns[-1] if task.turns and task.turns[-1].expected else task
        last.expected = answer or None
    return stands_for


def _asked(task: Task) -> dict[str, Any]:
    """What the agent was given. A transcript is no answer to a task in which this has changed."""
    asked = {key: value for key, value in task.dump().items() if key not in {*_GRADING_FIELDS, "metadata"}}
    return asked | {"turns": [(turn["input"], turn["files"]) for turn in asked.get("turns", ())]}


def _waiting_trials(again: Campaign, trials: QuerySet[Trial], keep_imported: bool | None) -> Iterator[Trial]:
    task_ids = dict(again.tasks.values_list("key", "id"))
    rows = trials.values_list("task__key", "number", "transcript_id", "result")
    for key, number, transcript_id, result in rows.iterator(BATCH):
        record = _ungraded(TrialResult.model_validate(result), keep_imported)
        yield Trial(
            campaign_id=again.pk,
            task_id=task_ids[key],
            number=number,
            transcript_id=transcript_id,
            result=record.model_dump(mode="json", exclude_defaults=True),
        )


def _ungraded(result: TrialResult, keep_imported: bool | None) -> TrialResult:
    """The agent's half of a result. `keep_imported` is None for a campaign that EvalHub ran."""
    kept = _imported_scores(result) if keep_imported else []
    record = result.model_copy(update={"scores": kept, "grading_cost": 0, "claim": None})
    if result.outcome != Outcome.ERROR:
        record.outcome = Outcome.UNSCORED
        if keep_imported is not None:
            record.reason = ""  # It only said why the file had no verdict.
    return record


def _imported_scores(result: TrialResult) -> list[Score]:
    if result.outcome != Outcome.ERROR and (not result.scores or outcome_of(result.scores) != result.outcome):
        passed = {Outcome.PASSED: True, Outcome.FAILED: False}.get(result.outcome)
        return [Score(name="Verdict", source="import", passed=passed, reason=result.reason)]
    # An export brings its own checks and judges, which must not pass for the new ones.
    return [
        score
        if score.source == "import"
        else score.model_copy(update={"source": "import", "name": f"{score.name} (imported)"})
        for score in result.scores
    ]
