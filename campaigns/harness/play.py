"""The first half of a trial, with all that a campaign sets around the agent."""

from collections.abc import Callable
from contextlib import suppress

from campaigns.golden.task import Task
from campaigns.harness.checks.probe import ApiProbe
from campaigns.harness.record import record_trial
from campaigns.harness.results import Outcome, TrialResult
from campaigns.harness.sandbox.stage import Stage
from campaigns.harness.user import Player
from campaigns.spec import CampaignSpec
from evalhub.outbound.calls import Caller, Halted


async def play_trial(
    spec: CampaignSpec,
    task: Task,
    number: int,
    conversation_id: str,
    *,
    agent_caller: Caller,
    caller: Caller,
    hosted_stage: Callable[..., Stage],
) -> TrialResult:
    """The ungraded record of the task's try `number`. `caller` calls everyone but the agent."""
    if task.is_erased:
        return TrialResult(outcome=Outcome.UNSCORED)
    player = Player(spec.simulated_user, task, caller) if spec.simulated_user and task.user else None
    if environment := spec.recording or spec.environment:
        kind = hosted_stage if spec.agent.has_own_loop else Stage
        stage = kind(environment, spec.faults, [spec.seed, task.id, number], caller)
        record = await stage.record(spec.agent, task, conversation_id, agent_caller, player)
    else:
        record = await record_trial(spec.agent, task, conversation_id, agent_caller, player)
    # Right after the agent, and once: the record keeps the answers.
    variables = {"id": task.id, "conversation_id": conversation_id, "metadata": task.metadata}
    with suppress(Halted):  # The agent has acted, so its record must not be lost.
        for check in (*spec.checks, *task.checks):
            if isinstance(check, ApiProbe) and check.key not in (answers := record.probe_answers or {}):
                record.probe_answers = answers | {check.key: await check.ask(variables, caller)}
    return record
