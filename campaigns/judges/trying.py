"""Trying a judge on a few transcripts while a person waits. Nothing is stored."""

from dataclasses import dataclass

from campaigns.agents.asking import ask_each
from campaigns.engine.models import Campaign, Trial
from campaigns.harness.judges.judge import Judge
from campaigns.harness.results import Score
from campaigns.judges.transcripts import draw_trials
from evalhub.errors import Refusal
from evalhub.outbound.calls import Caller
from evalhub.outbound.client import Blocked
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
    drawn = draw_trials(campaign, count)
    found = Trial.objects.select_related("task", "transcript").in_bulk(drawn)
    trials = [found[id] for id in drawn]

    async def ask(trial: Trial, caller: Caller) -> Tried:
        record = trial.full_result().model_copy(update={"grading_cost": 0})
        expected = trial.task.as_task().reference
        score = await judge.score(record, expected, caller)
        return Tried(trial, final_reply(record.messages), score, record.grading_cost)

    try:
        return ask_each(trials, ask, secrets)
    except Blocked as cause:
        raise Refusal(str(cause)) from None
