"""Grading stored transcripts again, as a new campaign. The agent is not called."""

from collections.abc import Collection
from itertools import islice
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from campaigns.agents.versions import named, save_settings
from campaigns.engine.lifecycle import begin
from campaigns.engine.models import Campaign, CampaignTask, Trial
from campaigns.engine.start import refuse_unpriced, with_stored_graders
from campaigns.engine.writing import BATCH, Recorded, add_recorded, add_tasks, copy_cancelled, write_campaign
from campaigns.environments.versions import (
    campaign_environment,
    named_environment,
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


def read_regrade(campaign: Campaign, given: Any) -> RegradeSpec:
    """What is left out stays as the campaign has it."""
    if isinstance(given, dict):
        inherited = {key: campaign.spec[key] for key in _INHERITED if key in campaign.spec}
        given = with_stored_graders({"name": campaign.name} | inherited | given)
    spec = RegradeSpec.parse(given)
    spec.judges = [named(judge) for judge in spec.judges]
    spec.environment = spec.environment and named_environment(spec.environment)
    _demand_same_start(campaign_environment(campaign.original), spec)
    refuse_unpriced(spec.max_cost, [*spec.judges, spec.policy_judge, spec.claim_judge])
    if campaign.original.source != Campaign.Source.IMPORT:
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
        raise Refusal("environment: its collections are not those that the tries began with.")


@transaction.atomic
def regrade(member: Membership, campaign: Campaign, spec: RegradeSpec) -> Campaign:
    trials = _finished_trials(campaign)
    if spec.probe or spec.resampling or not campaign.is_listed:
        raise Refusal("Probes and their campaigns belong to the study of a judge. Start one from its page.")
    tasks = _tasks_of(campaign.tasks.all())
    kept = {"k": campaign.k, "agent": campaign.agent, "is_in_history": campaign.is_in_history}
    golden_version = _correct(tasks, spec, campaign)
    for judge in spec.judges:
        save_settings(member, judge)
    again = _start(member, campaign, spec, tasks, trials, golden_version=golden_version, **kept)
    copy_cancelled(again, campaign.original)
    audit.record(member, "campaign.regraded", f"graded {campaign} again, as {again}", campaign=again.pk)
    return again


@transaction.atomic
def judge_some(
    member: Membership, campaign: Campaign, spec: RegradeSpec, trial_ids: Collection[int], purpose: str
) -> Campaign:
    """An unlisted campaign in which the judge alone decides on these of the campaign's trials."""
    chosen = campaign.trials.filter(pk__in=trial_ids).values("transcript")
    trials = _finished_trials(campaign, transcript__in=chosen)
    tasks = {
        key: task.as_replay().model_copy(update={"checks": [], "expected_state": None, "derived": None})
        for key, task in _tasks_of(campaign.tasks.filter(key__in=trials.values("task__key"))).items()
    }
    spec = spec.model_copy(update={"environment": None, "claim_judge": None})
    return _start(member, campaign, spec, tasks, trials, purpose=purpose, serves=campaign)


def _finished_trials(campaign: Campaign, **which: Any) -> QuerySet[Trial]:
    if not campaign.has_ended:
        raise Conflict(f"The campaign {campaign} has not ended. Let it finish, or cancel it, first.")
    trials = campaign.original.trials.filter(state=Trial.State.DONE, **which).order_by("number", "id")
    if not trials.exists():
        raise Refusal(f"The campaign {campaign} has no finished try to grade.")
    return trials


def _tasks_of(rows: QuerySet[CampaignTask]) -> dict[str, Task]:
    return {row.key: Task.model_validate(row.content) for row in rows.order_by("id")}


def _start(
    member: Membership,
    campaign: Campaign,
    spec: RegradeSpec,
    tasks: dict[str, Task],
    trials: QuerySet[Trial],
    **fields: Any,
) -> Campaign:
    graders = (
        spec.checks or spec.judges or spec.keep_imported or (spec.environment and spec.environment.policy)
    )
    if not (graders or any(task.checks or task.expected_state for task in tasks.values())):
        raise Refusal("Nothing would grade these transcripts. Add a check or a judge.")
    reveal_secrets(spec.secret_refs(tasks.values()))
    fields |= {name: getattr(campaign, name) for name in ("commit", "branch", "agent_name", "agent_version")}
    again = write_campaign(member, spec, source=Campaign.Source.REGRADE, origin=campaign.original, **fields)
    task_ids = dict(zip(tasks, add_tasks(again, tasks.values()), strict=True))
    rows = trials.values_list("task__key", "number", "transcript_id", "result").iterator(BATCH)
    while batch := [
        Recorded(task_ids[key], number, transcript, _ungraded(result, spec.keep_imported))
        for key, number, transcript, result in islice(rows, BATCH)
    ]:
        add_recorded(again, batch)
    begin(again)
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


def _ungraded(stored: dict[str, Any], keep_imported: bool | None) -> TrialResult:
    """The agent's half of a result. `keep_imported` is None for a campaign that EvalHub ran."""
    result = TrialResult.model_validate(stored)
    kept = _imported_scores(result) if keep_imported else []
    record = result.model_copy(update={"scores": kept, "grading_cost": 0, "claim": None})
    if result.outcome != Outcome.ERROR:
        record.outcome = Outcome.UNSCORED
        if keep_imported is not None and not (result.sandbox and result.sandbox.is_broken):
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
