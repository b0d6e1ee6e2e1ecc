"""What an analysis found: each step with its rival decisions."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from django.db.models import Count, QuerySet
from pydantic import BaseModel, Field

from campaigns.engine.models import Campaign, Trial
from campaigns.engine.state import CampaignState
from campaigns.harness.results import Outcome, StepSamples
from evalhub.stats.instability import instability
from evalhub.text import counted
from evalhub.transcripts.decisions import REPLIES

Finding = Literal["stable", "unstable", "not_examined"]

_FINDINGS: dict[str, Finding] = {Outcome.PASSED: "stable", Outcome.FAILED: "unstable"}


class Rival(BaseModel):
    decision: str
    count: int
    is_recorded: bool

    @property
    def tools(self) -> str:
        return self.decision.partition("(")[0]


class Step(BaseModel):
    trial: int
    task: str
    message: int = Field(description="Its place among the trial's messages, from 0.")
    finding: Finding
    reason: str
    instability: float | None = Field(description="The chance that two tries decide differently.")
    samples: int
    rivals: list[Rival] = Field(description="The most common first. The recorded one is always there.")

    @property
    def recorded(self) -> Rival:
        return next(rival for rival in self.rivals if rival.is_recorded)

    @property
    def is_odd(self) -> bool:
        """The samples agree with each other, and not with the record."""
        return self.finding == "stable" and self.rivals[0].count > self.recorded.count

    @property
    def choice(self) -> str:
        """What it wavers over, without the values, so that steps of different tasks can be grouped."""
        first, second = sorted(rival.tools for rival in self.rivals[:2])
        if first == second:
            return f"The arguments of {first}"
        return " or ".join("a reply" if name == REPLIES else name for name in (first, second))


class Analysis(CampaignState):
    """`trials_done` and `trials_total` count steps. Pause, resume and cancel it as any campaign."""

    campaign: int
    model: str
    summary: str
    transcripts: int
    stable: int
    unstable: int
    not_examined: int
    cautions: list[str]


@dataclass(frozen=True)
class Scorecard:
    """Of one transcript."""

    analysis: Campaign
    steps: list[Step]
    waiting: int

    @property
    def is_running(self) -> bool:
        return bool(self.waiting) and self.analysis.status == Campaign.Status.RUNNING

    @property
    def unstable(self) -> int:
        return sum(step.finding == "unstable" for step in self.steps)

    @cached_property
    def marks(self) -> list[Step]:
        return [step for step in self.steps if step.finding != "stable" or step.is_odd]


def step_of(row: Trial) -> Step:
    sampled = StepSamples.model_validate(row.result["step"])
    counts = Counter(sampled.samples)
    counts[sampled.recorded] += 0
    finding = _FINDINGS.get(row.outcome, "not_examined")
    return Step(
        trial=sampled.trial,
        task=row.task.key,
        message=sampled.place,
        finding=finding,
        reason=row.result.get("reason", ""),
        instability=None if finding == "not_examined" else instability(sampled.samples),
        samples=len(sampled.samples),
        rivals=[
            Rival(decision=decision, count=count, is_recorded=decision == sampled.recorded)
            for decision, count in counts.most_common()
        ],
    )


def examined(steps: QuerySet[Trial]) -> QuerySet[Trial]:
    # A step whose workers kept dying has lost its record. It is still counted as not examined.
    done = steps.filter(state=Trial.State.DONE, result__contains='"recorded"')
    return done.select_related("task").defer("task__content", "task__search_text").order_by("id")


def unstable_steps(steps: QuerySet[Trial]) -> list[Step]:
    """The least stable first."""
    found = map(step_of, examined(steps).filter(outcome=Outcome.FAILED))
    return sorted(found, key=lambda step: -(step.instability or 0))


def scorecard_of(trial: Trial) -> Scorecard | None:
    """By the newest analysis that took in this trial's transcript."""
    steps = Trial.objects.filter(transcript=trial.transcript_id, campaign__source=Campaign.Source.ANALYSIS)
    steps = steps.exclude(state=Trial.State.CANCELLED)
    newest = steps.order_by("id").last() if trial.transcript_id else None
    if not newest:
        return None
    own = steps.filter(campaign=newest.campaign_id)
    waiting = own.exclude(state=Trial.State.DONE).count()
    return Scorecard(newest.campaign, [step_of(row) for row in examined(own)], waiting)


def state_of(analysis: Campaign) -> Analysis:
    counts = dict(analysis.trials.values_list("outcome").annotate(Count("id")))
    stable, unstable = counts.get(Outcome.PASSED, 0), counts.get(Outcome.FAILED, 0)
    transcripts = analysis.trials.values("transcript").distinct()
    if unstable:
        touched = counted(transcripts.filter(outcome=Outcome.FAILED).count(), "transcript")
        are = "is" if unstable == 1 else "are"
        summary = f"{unstable:,} of {counted(stable + unstable, 'step')} {are} unstable, in {touched}."
    else:
        summary = f"{counted(stable, 'step')} examined, and none unstable." if stable else "No step examined."
    return Analysis(
        **dict(CampaignState.of(analysis)),
        campaign=analysis.origin_id or 0,
        model=analysis.spec["resampling"]["model"]["model"],
        summary=summary,
        transcripts=transcripts.count(),
        stable=stable,
        unstable=unstable,
        not_examined=counts.get(Outcome.UNSCORED, 0),
        cautions=analysis.spec["resampling"]["cautions"],
    )
