"""Asks a model to type the failures that the rules could only guess at, as an unlisted campaign."""

from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.dispatch import receiver
from pydantic import Field

from campaigns.agents.models import JudgeVersion
from campaigns.agents.versions import with_stored_settings
from campaigns.diagnosis.models import Failure
from campaigns.diagnosis.reading import read_more, sub_agent_at
from campaigns.engine.lifecycle import campaign_ended, campaign_paused, lock
from campaigns.engine.models import Campaign
from campaigns.harness.judges.typer import QUESTION, Answer
from campaigns.harness.results import Outcome
from campaigns.judges.regrade import judge_some, read_regrade
from evalhub.db import update_rows
from evalhub.errors import Conflict, Refusal
from evalhub.schema import Schema
from evalhub.teams import audit
from evalhub.teams.models import Membership
from evalhub.transcripts.messages import Message

MOST_TYPED = 20_000


class TypingSpec(Schema):
    judge: str | dict[str, Any] = Field(description="A stored judge's name, or a model's settings.")
    failures: int = Field(200, ge=1, le=MOST_TYPED, title="At most this many failures")
    max_cost: float | None = Field(None, gt=0, title="Spending cap, in US dollars")


def worth_asking(campaign: Campaign) -> QuerySet[Failure]:
    """Those that reviewers have typed come first, as they show how far to believe the model."""
    open_ones = campaign.failures.filter(model_type=None, trial__outcome=Outcome.FAILED, place__isnull=False)
    wanted = open_ones.filter(Q(is_guess=True) | Q(recorded__reviewed__isnull=False))
    return wanted.annotate(is_new=Q(recorded__reviewed__isnull=True)).order_by(
        "is_new", "trial__number", "id"
    )


def typing_run(campaign: Campaign) -> Campaign | None:
    return Campaign.objects.filter(serves=campaign, purpose=Campaign.Purpose.TYPING).order_by("id").last()


def start_typing(member: Membership, campaign: Campaign, spec: TypingSpec) -> Campaign:
    if not campaign.is_listed:
        raise Refusal("This campaign only serves another one. Type that one's failures.")
    if read_more(campaign):
        raise Conflict("The rules have not read every failure yet. Ask again, and they go on.")
    model = with_stored_settings(spec.judge, JudgeVersion)
    asked: dict[str, Any] = {
        "name": "failure type",
        "version": None,
        "question": QUESTION,
        "examples": [],
        "dimension": "completion",
    }
    alone = {"checks": [], "gate": [], "keep_imported": False, "policy_judge": None, "probe": "failure_type"}
    own = {
        "name": f"{campaign.name[:150]}: failure types",
        "judges": [model | asked],
        "max_cost": spec.max_cost,
    }
    with transaction.atomic():
        lock(campaign.pk)  # So that a double click pays once.
        if (earlier := typing_run(campaign)) and not earlier.has_ended:
            raise Conflict(f"A model is at work on these already, in {earlier}.")
        trial_ids = list(worth_asking(campaign).values_list("recorded_id", flat=True)[: spec.failures])
        if not trial_ids:
            raise Refusal("No failure is left for a model to type.")
        asking = read_regrade(campaign, alone | own)
        run = judge_some(member, campaign, asking, trial_ids, Campaign.Purpose.TYPING)
        audit.record(
            member, "campaign.typed", f"asked a model to type the failures of {campaign}", campaign=run.pk
        )
    return run


@receiver([campaign_ended, campaign_paused])
def keep_types(campaign: Campaign, **signal: Any) -> None:
    if campaign.purpose != Campaign.Purpose.TYPING:
        return
    typed = campaign.trials.filter(outcome=Outcome.PASSED)
    answers = {
        transcript: Answer.model_validate_json(result["scores"][-1]["reason"])
        for transcript, result in typed.values_list("transcript_id", "result")
    }
    failures = Failure.objects.filter(
        campaign=campaign.serves, trial__transcript__in=typed.values("transcript")
    )
    changed = []
    for failure in failures.select_related("trial__transcript").iterator(200):
        assert failure.trial.transcript
        answer, stored = answers[failure.trial.transcript.pk], failure.trial.transcript.messages
        failure.model_type, failure.model_name = answer.type, campaign.spec["judges"][0]["model"]
        if failure.is_guess:
            failure.reason = answer.reason
        if failure.is_guess and answer.step not in (None, failure.place):
            messages = [Message.model_validate(message) for message in stored]
            failure.place, failure.sub_agent = answer.step, sub_agent_at(messages, answer.step)
            failure.tool = next((call.name for call in messages[answer.step or 0].tool_calls), "")
        failure.trial.transcript.messages = None  # Only the failure is kept until the end.
        changed.append(failure)
    update_rows(Failure, changed, ["model_type", "model_name", "reason", "place", "sub_agent", "tool"])
