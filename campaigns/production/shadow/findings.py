"""What a shadow run found. It holds figures and no text of a conversation, so a signature can keep it."""

from collections import Counter
from typing import Any, NamedTuple, Self

from django.db.models import QuerySet
from pydantic import BaseModel, Field

from campaigns.engine.models import Campaign
from campaigns.intake.traces.masking import PLACEHOLDER
from campaigns.production.shadow.models import ShadowRun
from campaigns.reports.comparison import Comparison, Evidence, compare_evidence, evidence_of, label_of
from campaigns.reports.figures import Figures
from evalhub.stats.intervals import Estimate
from evalhub.text import counted, digest, dump_json
from evalhub.wording import percent, points

_AGAINST = {"better": "Better than", "worse": "Worse than", "unclear": "No clear difference from"}


class Shadow(BaseModel):
    id: int
    status: str = Field(description="running, paused, finished or cancelled.")
    summary: str
    candidate: str
    production: str
    campaign: int = Field(description="The candidate's tries.")
    base: int = Field(description="Production's transcripts, under the same checks and judges.")
    tools: str
    graders: list[str]
    conversations: int
    drawn_from: int
    days: int
    is_simulated: bool
    k: int
    comparison: Comparison = Field(description="On a single try, as production had only one.")
    pass_hat: Estimate | None = Field(description="The candidate's alone.")
    trials: int
    trials_done: int
    unrecorded: int = Field(description="Tries left unscored by a call with no recorded answer.")
    unscored: int = Field(description="The candidate's other tries without a verdict.")
    caveats: list[str]
    digest: str = Field(description="Of both sides' tasks and tallies.")

    @classmethod
    def of(cls, run: ShadowRun) -> Self:
        base, candidate = run.base, run.candidate
        before, after = evidence_of(base), evidence_of(candidate)
        comparison = compare_evidence(before, after, 1)
        figures, statuses = Figures([tally for _, tally in after.values()]), {base.status, candidate.status}
        found = cls(
            id=run.pk,
            status=next(
                status for status in ("paused", "running", "cancelled", "finished") if status in statuses
            ),
            summary=_summary(comparison),
            candidate=label_of(candidate),
            production=label_of(base),
            campaign=candidate.pk,
            base=base.pk,
            tools=run.tools,
            graders=_graders(base),
            conversations=len(after),
            drawn_from=run.drawn_from,
            days=run.days,
            is_simulated=run.is_simulated,
            k=candidate.k,
            comparison=comparison,
            pass_hat=figures.pass_hat(candidate.k),
            trials=candidate.trials_total,
            trials_done=candidate.trials_done,
            unrecorded=figures.total["unrecorded"],
            unscored=figures.total["unscored"] - figures.total["unrecorded"],
            caveats=[],
            digest=digest([before, after]),
        )
        found.caveats = _caveats(found, _extremes(before, after) if found.unrecorded else "")
        return found

    @property
    def verdict(self) -> str:
        return self.comparison.verdict["mean"]

    @property
    def has_ended(self) -> bool:
        return self.status in ("finished", "cancelled")


def shadow_runs() -> QuerySet[ShadowRun]:
    return ShadowRun.objects.select_related("base", "candidate")


class Unrecorded(NamedTuple):
    tool: str
    cause: str  # What production did in those conversations: not_called, other_arguments or masked.
    tries: int
    example: int


def unrecorded_tools(run: ShadowRun) -> list[Unrecorded]:
    stopped = run.candidate.trials.filter(outcome="unscored", result__contains='"unrecorded"').order_by("-id")
    kinds = {
        id: (tool, _cause(tool, task))
        for id, result, task in stopped.values_list("id", "result", "task__content").iterator(100)
        if (tool := result.get("sandbox", {}).get("unrecorded"))
    }
    first = {kind: id for id, kind in kinds.items()}
    return [Unrecorded(*kind, count, first[kind]) for kind, count in Counter(kinds.values()).most_common()]


def _cause(tool: str, task: dict[str, Any]) -> str:
    calls = (task.get("state") or {}).get("calls", ())
    arguments = [call["arguments"] for call in calls if call["name"] == tool]
    if not arguments:
        return "not_called"
    return "masked" if PLACEHOLDER.search(dump_json(arguments)) else "other_arguments"


def _graders(base: Campaign) -> list[str]:
    checks = len(base.spec.get("checks", ()))
    judges = [f"{judge['name']} {judge['version']}" for judge in base.spec.get("judges", ())]
    return judges + [counted(checks, "check")] * bool(checks)


def _summary(found: Comparison) -> str:
    if not (found.mean and found.new.mean and found.base.mean):
        return "No conversation has a verdict on both sides."
    return (
        f"{_AGAINST[found.verdict['mean']]} production on {counted(found.tasks, 'conversation')}: "
        f"{percent(found.new.mean['value'])} of its tries pass, against {percent(found.base.mean['value'])} "
        f"({points(found.mean['value'])} points)."
    )


def _extremes(before: Evidence, after: Evidence) -> str:
    """Tries that leave the recording are no random part: a real fix often needs a new call."""
    worst, best = (compare_evidence(before, after, 1, way).mean for way in ("failed", "passed"))
    if not (worst and best):
        return ""
    return (
        f"Had every try without a verdict passed, the change would be {points(best['value'])} points; "
        f"had all failed, {points(worst['value'])}."
    )


def _caveats(found: Shadow, extremes: str) -> list[str]:
    left_out = found.conversations - found.comparison.tasks
    caveats = {
        "The traffic is simulated, in whole or in part.": found.is_simulated,
        "It was cancelled, so only some of its tries count.": found.status == "cancelled",
        f"{found.unrecorded:,} of {counted(found.trials_done, 'try')} made a call that was never "
        "recorded, and had broken no rule. They count neither way, so the figures are of the other tries.": (
            found.unrecorded
        ),
        f"{counted(found.unscored, 'try')} got no verdict for another reason.": found.unscored,
        extremes: extremes,
        f"Left out: {counted(left_out, 'conversation')} without a verdict on one side.": (
            left_out and found.has_ended
        ),
        "The tools answered from an environment, which may not hold what these users asked about.": (
            found.tools == "environment"
        ),
    }
    return [caveat for caveat, applies in caveats.items() if applies]
