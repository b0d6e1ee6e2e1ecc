"""The paired comparison of two campaigns, or of any two bodies of evidence."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from campaigns.engine.models import Campaign
from campaigns.reports.figures import Figures, Unscored
from campaigns.reports.kept import kept
from campaigns.reports.latency import latency_of
from campaigns.reports.schema import Latency
from campaigns.reports.tally import Tally, scored
from evalhub.db import read_columns
from evalhub.stats.comparison import Verdict, compare
from evalhub.stats.intervals import Estimate
from evalhub.text import counted
from evalhub.wording import VERDICTS, points

Evidence = Mapping[str, tuple[str, Tally]]  # By task key: its fingerprint and tally.
Change = Literal["broke", "became_flaky", "fixed", "partly_fixed"]

CHANGES: dict[tuple[str, str], Change] = {
    ("always", "never"): "broke",
    ("flaky", "never"): "broke",
    ("always", "flaky"): "became_flaky",
    ("never", "always"): "fixed",
    ("flaky", "always"): "fixed",
    ("never", "flaky"): "partly_fixed",
}


class Side(BaseModel):
    """One side's own figures over the paired tasks, so that they subtract to the differences."""

    mean: Estimate | None
    pass_hat: Estimate | None
    cost_per_success: float | None
    is_unpriced: bool
    latency: Latency = Latency(median=None, p95=None)
    id: int | None = None
    label: str = ""
    status: str = ""


class Comparison(BaseModel):
    """The estimates are differences, new − base."""

    summary: str
    tasks: int = Field(description="The tasks that both sides scored.")
    k: int
    tasks_with_k: int
    mean: Estimate | None
    pass_hat: Estimate | None
    verdict: dict[str, Verdict]
    only_in_base: int
    only_in_new: int
    without_verdict: int = Field(description="Tasks on both sides, of which one has no scored trial.")
    changed_content: int = Field(description="Paired tasks that ask or expect something else now.")
    changes: dict[Change, list[str]] = Field(description="The ids of the tasks that behave differently.")
    caveats: list[str]
    base: Side
    new: Side


def evidence_of(campaign: Campaign) -> Evidence:
    columns = read_columns(campaign.tasks.order_by("id"), "key", "fingerprint", "tally")
    return {key: (fingerprint, tally) for key, fingerprint, tally in zip(*columns, strict=True)}


def compare_evidence(base: Evidence, new: Evidence, k: int, unscored: Unscored = "left out") -> Comparison:
    """Pair tasks by key. `unscored` says how the new side's trials without a verdict count."""
    shared = [key for key in new if key in base]
    before = Figures([base[key][1] for key in shared])
    after = Figures([new[key][1] for key in shared], unscored)
    paired = np.flatnonzero(np.minimum(before.trials, after.trials)).tolist()
    keys, before, after = [shared[place] for place in paired], before.among(paired), after.among(paired)
    base_counts, new_counts = (np.column_stack([side.passes, side.trials]) for side in (before, after))
    found = compare(base_counts, new_counts, k)
    with_k = np.minimum(before.trials, after.trials) >= k
    changes: dict[Change, list[str]] = {change: [] for change in CHANGES.values()}
    for key, was, now in zip(keys, _stabilities(before), _stabilities(after), strict=True):
        if (was, now) in CHANGES:
            changes[CHANGES[was, now]].append(key)
    comparison = Comparison(
        **found,
        summary="",
        tasks_with_k=int(with_k.sum()),
        only_in_base=len(base) - len(shared),
        only_in_new=len(new) - len(shared),
        without_verdict=len(shared) - len(keys),
        changed_content=sum(base[key][0] != new[key][0] for key in keys),
        changes=changes,
        caveats=[],
        base=_side(before, with_k, k),
        new=_side(after, with_k, k),
    )
    comparison.summary, comparison.caveats = _summary(comparison), _caveats(comparison)
    return comparison


def compare_campaigns(base: Campaign, new: Campaign) -> Comparison:
    return kept("comparison", [base, new], lambda: _compare_campaigns(base, new))


def _compare_campaigns(base: Campaign, new: Campaign) -> Comparison:
    before, after = evidence_of(base), evidence_of(new)
    comparison = compare_evidence(before, after, min(base.k, new.k))
    sides = [(comparison.base, base, before, after), (comparison.new, new, after, before)]
    for side, campaign, own, other in sides:
        side.id, side.label, side.status = campaign.pk, label_of(campaign), campaign.status
        side.latency = latency_of(campaign, _unpaired(own, other) if len(own) > comparison.tasks else ())
        if campaign.status != Campaign.Status.FINISHED:
            comparison.caveats.append(f"{campaign} is {campaign.status}, so only some of its tries count.")
    if is_graded_otherwise(base, new):
        comparison.caveats.append(
            "Their checks, judges or environment differ, which alone can move the figures."
        )
    if base.spec and new.spec and _user_of(base) != _user_of(new):
        comparison.caveats.append("Their simulated users differ, which alone can move the figures.")
    return comparison


def _user_of(campaign: Campaign) -> list[Any]:
    user = campaign.original.spec.get("simulated_user", {})
    return [user.get(key) for key in ("model", "manner", "max_turns")]


def is_graded_otherwise(one: Campaign, other: Campaign) -> bool:
    """Of an import nothing is known."""
    ours, theirs = (
        (
            spec.get("checks"),
            spec.get("environment"),
            [(judge["name"], judge["version"]) for judge in spec.get("judges", [])],
        )
        for spec in (one.spec, other.spec)
    )
    return bool(one.spec and other.spec) and ours != theirs


def label_of(campaign: Campaign) -> str:
    return f"{campaign.agent_name} {campaign.agent_version}".strip() or campaign.name


def _unpaired(own: Evidence, other: Evidence) -> set[str]:
    return {
        key
        for key, (_, tally) in own.items()
        if not (scored(tally) and key in other and scored(other[key][1]))
    }


def _stabilities(side: Figures) -> list[str]:
    return np.where(side.passes == side.trials, "always", np.where(side.passes, "flaky", "never")).tolist()


def _side(side: Figures, with_k: Any, k: int) -> Side:
    return Side(
        mean=side.mean(),
        pass_hat=side.among(np.flatnonzero(with_k).tolist()).pass_hat(k),
        cost_per_success=side.cost_per_success(),
        is_unpriced=bool(side.column("unpriced").any()),
    )


def _summary(found: Comparison) -> str:
    if not found.mean:
        return "They share no scored task, so there is nothing to compare."
    on_mean, on_all = found.verdict["mean"], found.verdict["pass_hat"]
    single = f"on a single try ({points(found.mean['value'])} points)"
    if found.k == 1 or not found.pass_hat:
        return f"{VERDICTS[on_mean].capitalize()} {single}."
    row = f"at passing {found.k} tries in a row ({points(found.pass_hat['value'])} points)"
    if on_mean == on_all:
        return f"{VERDICTS[on_mean].capitalize()} {single} {'or' if on_mean == 'unclear' else 'and'} {row}."
    return f"{VERDICTS[on_mean].capitalize()} {single}, but {VERDICTS[on_all]} {row}."


def _caveats(found: Comparison) -> list[str]:
    counts = {
        "Left out: {} that only the base has.": found.only_in_base,
        "Left out: {} that only the new one has.": found.only_in_new,
        "Left out: {} that one side has not scored.": found.without_verdict,
        f"Left out of pass^{found.k}: {{}} with under {found.k} scored tries on one side.": (
            found.tasks - found.tasks_with_k
        ),
        "Paired by id, though the content has changed: {}.": found.changed_content,
    }
    return [sentence.format(counted(count, "task")) for sentence, count in counts.items() if count]
