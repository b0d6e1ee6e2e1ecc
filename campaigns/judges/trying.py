"""Trying a judge on a few transcripts while a person waits. Nothing is stored."""

import asyncio
from dataclasses import dataclass
from itertools import chain, zip_longest

from django.conf import settings

from campaigns.engine.models import Campaign, Trial
from campaigns.golden.task import Task
from campaigns.harness.judges.judge import Judge
from campaigns.harness.results import Outcome, Score
from campaigns.judges.transcripts import gradable_trials
from evalhub.errors import Refusal
from evalhub.outbound.calls import Caller
from evalhub.outbound.client import Blocked, Client
from evalhub.outbound.endpoints import Secrets
from evalhub.transcripts.messages import final_reply

MAX_TRIED = 10


@dataclass(frozen=True)
class Tried:
    trial: Trial
    reply: str
    score: Score
    cost: float | None


def try_judge(judge: Judge, secrets: Secrets, campaign: Campaign, count: int) -> list[Tried]:
    trials = _mixed(campaign, count)

    async def ask(trial: Trial, client: Client) -> Tried:
        record = trial.full_result().model_copy(update={"grading_cost": 0})
        expected = Task.model_validate(trial.task.content).reference
        score = await judge.score(record, expected, Caller(client, secrets))
        return Tried(trial, final_reply(record.messages), score, record.grading_cost)

    async def ask_all() -> list[Tried]:
        async with Client(settings.ALLOWED_NETWORKS) as client:
            first = await ask(trials[0], client)  # Alone, so that a wrong key costs one call.
            return [first, *await asyncio.gather(*(ask(trial, client) for trial in trials[1:]))]

    try:
        return asyncio.run(ask_all())
    except Blocked as cause:
        raise Refusal(str(cause)) from None


def _mixed(campaign: Campaign, count: int) -> list[Trial]:
    """Failures and passes in turn: a judge has to be seen on both."""
    trials = gradable_trials(campaign).select_related("task", "transcript").order_by("number", "id")
    kinds = (trials.filter(outcome=Outcome.FAILED)[:count], trials.exclude(outcome=Outcome.FAILED)[:count])
    return [trial for trial in chain(*zip_longest(*kinds)) if trial][:count]
