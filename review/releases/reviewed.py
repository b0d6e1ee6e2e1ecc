"""The rules that need reviewers."""

from typing import Any, NamedTuple

from campaigns.gates import Bar
from campaigns.reports.tally import summed
from evalhub.stats.intervals import Estimate, holding
from review.calibration.corrected import corrected_figures
from review.calibration.standing import Assessment, assess_judge
from review.releases.evidence import Evidence, Undecided, tries

STANDINGS = {
    "trusted": "trusted",
    "not_trusted": "not trusted",
    "needs_labels": "not yet checked enough by people",
}


class Bounds(NamedTuple):
    plain: Estimate | None
    worst: Estimate
    best: Estimate
    unknown: str
    is_simulated: bool


def _averaged(parts: list[tuple[Any, int]]) -> Estimate:
    total = sum(weight for _, weight in parts)
    return holding(
        *(sum(found[end] * weight for found, weight in parts) / total for end in ("value", "low", "high"))
    )


def corrected_bounds(rule: Bar, evidence: Evidence, k: int) -> Bounds:
    """Each campaign's corrected figure, weighted by its trials.

    Trials that no completed sample speaks for count as unscored, so sampling only a lucky run gains nothing.
    """
    nothing, everything = holding(0, 0, 0), holding(1, 1, 1)
    at_worst, at_best = (nothing, everything) if rule.is_floor else (everything, nothing)
    plain, worst, best, unknown = [], [], [], []
    is_simulated = False
    for campaign in evidence.campaigns:
        rows = campaign.tasks.values_list("facets", "tally")
        trials = tries(summed(tally for facets, tally in rows if rule.covers(facets)))
        if not trials:
            continue
        figures = corrected_figures(campaign, rule.slice, completed_only=True, k=k)
        ends = [figures.as_failed[rule.metric], figures.as_passed[rule.metric]]
        unread = trials
        if (found := getattr(figures, rule.metric)) and ends[0] and ends[1]:
            unread = max(0, trials - figures.sources[0].sample.drawn_from)
            low, high = sorted(filter(None, ends), key=lambda one: one["value"], reverse=not rule.is_floor)
            plain.append((found, trials - unread))
            worst.append((low, trials - unread))
            best.append((high, trials - unread))
            is_simulated |= figures.is_simulated
            if figures.unsure:
                unknown.append("items that reviewers were unsure of")
        if unread:
            worst.append((at_worst, unread))
            best.append((at_best, unread))
            unknown.append(f"tries of {campaign} that no completed sample covers")
    if not plain:
        kind = "sample" if rule.metric == "mean" else "sample by task"
        raise Undecided(
            f"Reviewers have not completed the first {kind}{' of this slice' * bool(rule.slice)}."
        )
    hangs_on = " and ".join(dict.fromkeys(unknown))
    return Bounds(_averaged(plain), _averaged(worst), _averaged(best), hangs_on, is_simulated)


def assessments(judges: list[dict[str, Any]]) -> dict[str, Assessment]:
    return {f"{one['name']} {one['version']}": assess_judge(one["name"], one["version"]) for one in judges}


def standing_words(assessment: Assessment) -> str:
    return STANDINGS[assessment.standing] + ", going by simulated labels" * assessment.is_simulated


def judges_verdict(judges: list[dict[str, Any]]) -> dict[str, Any]:
    found = assessments(judges)
    if not found:
        raise Undecided("No judge graded these tries.")
    reason = " ".join(f"The judge {judge} is {standing_words(one)}." for judge, one in found.items())
    standings = {one.standing for one in found.values()}
    if "not_trusted" not in standings and "needs_labels" in standings:
        raise Undecided(reason)
    return {
        "verdict": "failed" if "not_trusted" in standings else "met",
        "certain": True,
        "reason": reason,
    }
