"""The lab-to-production gap: a signed-off version's mean beside production's, from the same judges."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import fmean
from typing import Any, Literal

from django.core.cache import cache
from django.dispatch import Signal
from pydantic import BaseModel, Field

from campaigns.engine.models import Trial
from campaigns.harness.results import Outcome, TrialResult
from campaigns.production.watch.models import Day
from evalhub.stats.intervals import Estimate, difference, estimate, weighted_rate
from evalhub.text import digest, dump_json, load_json
from evalhub.wording import percent

# Sent with `agent_name`. The review app answers with a list of SignOff, oldest first.
sign_offs_wanted = Signal()


@dataclass(frozen=True)
class SignOff:
    release: int
    version: str
    signed_at: datetime
    holds: bool  # It has not been revoked.
    mean: float | None  # As signed: by all of its checks and judges.
    judges: dict[str, str]  # Each one's version.
    campaigns: list[int]  # Those that its figures came from.


class Gap(BaseModel):
    summary: str = Field(description="The finding, or why the two cannot be compared.")
    verdict: Literal["better", "worse", "unclear"] | None = None
    release: int | None = None
    version: str = ""
    judges: list[str] = Field([], description="Those that both have in the same version. Only they count.")
    signed_mean: float | None = Field(None, description="By all of the release's checks and judges.")
    lab: Estimate | None = None
    tasks: int = 0
    production: Estimate | None = None
    conversations: int = 0
    difference: Estimate | None = Field(None, description="Production − lab.")
    notes: list[str] = []


def sign_offs_of(agent_name: str) -> list[SignOff]:
    answers: Any = sign_offs_wanted.send(SignOff, agent_name=agent_name)
    return [one for _, answer in answers for one in answer]


def verdict_key(version: str | None, result: TrialResult) -> str:
    """All that the gap needs of a conversation: its agent's version, a crash, and each judge's verdict."""
    return dump_json([version, *_verdicts(result)])


def _verdicts(result: TrialResult) -> tuple[bool, dict[str, bool | None]]:
    by_judge = {score.name: score.passed for score in result.scores if score.source == "judge"}
    return result.outcome == Outcome.ERROR, by_judge


def _passes(judges: Collection[str], is_error: bool, verdicts: dict[str, bool | None]) -> bool | None:
    said = {verdicts.get(name) for name in judges}
    return False if is_error or False in said else True if said == {True} else None


def _named(judges: dict[str, str]) -> str:
    return ", ".join(f"“{name}” {version}" for name, version in judges.items()) or "no judge"


def gap_of(agent_name: str, sign_offs: Sequence[SignOff], days: Sequence[Day]) -> Gap:
    holding = [one for one in sign_offs if one.holds]
    days = [day for day in days if day.judged and not day.is_partial]
    if not holding:
        return Gap(summary=f"No version of {agent_name} is signed off, so there is no lab figure to compare.")
    if not days:
        return Gap(summary="No conversation of these days has been judged, so there is nothing to compare.")
    for sign_off in reversed(holding):
        if own := _days_of(sign_off.version, days):
            return _compare(sign_off, sign_off.version, own)
    newest = holding[-1]
    after = [day for day in days if day.date > newest.signed_at.astimezone(UTC).date()]
    if own := _days_of("", after):
        found = _compare(newest, "", own)
        found.notes.append(
            f"They name no version, so conversations after the sign-off are taken to be of {newest.version}."
        )
        return found
    running = sorted({version for day in days for version in _versions(day) if version})
    why = (
        f"the judged conversations are of {', '.join(running[:5])}"
        if running
        else "the conversations name no version, and no day after the sign-off has been judged"
    )
    summary = f"They cannot be compared: version {newest.version} is signed off, but {why}."
    return Gap(summary=summary, release=newest.release, version=newest.version)


def _versions(day: Day) -> set[str | None]:
    return {load_json(key)[0] for key in day.verdicts}


def _days_of(version: str, days: Sequence[Day]) -> list[Day]:
    return [day for day in days if version in _versions(day)]


def _compare(sign_off: SignOff, version: str, days: Sequence[Day]) -> Gap:
    gap = Gap(summary="", release=sign_off.release, version=sign_off.version, signed_mean=sign_off.mean)
    used = days[-1].graders["judges"]
    shared = {name: mark for name, mark in sign_off.judges.items() if used.get(name) == mark}
    if not shared:
        gap.summary = (
            f"They cannot be compared: version {sign_off.version} was signed off with "
            f"{_named(sign_off.judges)}, and production has {_named(used)}. "
            "A difference could come from the graders alone."
        )
        return gap
    days = [day for day in days if shared.items() <= day.graders["judges"].items()]
    gap.judges = list(shared)
    gap.lab, gap.tasks = _lab_mean(sign_off, gap.judges)
    gap.production, gap.conversations = _production_mean(version, days, gap.judges)
    if not gap.lab or not gap.production:
        side = "in production" if gap.lab else "in the release's campaigns"
        gap.summary = f"They cannot be compared: {_named(shared)} gave no verdict {side}."
        return gap
    gap.difference = change = difference(gap.production, gap.lab)
    gap.verdict = "worse" if change["high"] < 0 else "better" if change["low"] > 0 else "unclear"
    ending = {
        "worse": "It does worse there.",
        "better": "It does better there.",
        "unclear": "That is no clear difference.",
    }
    gap.summary = (
        f"Version {sign_off.version} passed {percent(gap.lab['value'])} of tries in the lab, and passes "
        f"{percent(gap.production['value'])} of conversations in production. {ending[gap.verdict]}"
    )
    gap.notes.append(
        f"Both figures are by {_named(shared)} alone, with crashes as failures. "
        "In the lab a judge also sees the expected answer, where a task has one."
    )
    return gap


def _lab_mean(sign_off: SignOff, judges: list[str]) -> tuple[Estimate | None, int]:
    """Read from the trials, as a task's tally does not say which of them passed several judges."""

    def read() -> tuple[Estimate | None, int]:
        trials = Trial.objects.filter(campaign__in=sign_off.campaigns, state=Trial.State.DONE)
        by_task = defaultdict(list)
        for task, stored in trials.values_list("task__key", "result").iterator(2000):
            if (passed := _passes(judges, *_verdicts(TrialResult.model_validate(stored)))) is not None:
                by_task[task].append(passed)
        return estimate([fmean(tries) for tries in by_task.values()]), len(by_task)

    key = digest([sign_off.release, sign_off.signed_at.isoformat(), judges])
    found: Any = cache.get_or_set(f"lab-mean:{key}", read, timeout=3600)
    return found[0], found[1]


def _production_mean(version: str, days: Sequence[Day], judges: list[str]) -> tuple[Estimate | None, int]:
    counts = []
    for day in days:
        found: dict[bool | None, int] = defaultdict(int)
        for key, count in day.verdicts.items():
            its_version, is_error, verdicts = load_json(key)
            if its_version == version:
                found[_passes(judges, is_error, verdicts)] += count
        counts.append((found[True], found[True] + found[False], weight_of(day)))
    return weighted_rate(counts), sum(judged for _, judged, _ in counts)


def weight_of(day: Day) -> float:
    """How many each drawn conversation stands for. Else a busy day under its cap would count too little."""
    return max(1, day.volume / (day.judged + day.outcomes.get("unscored", 0)))
