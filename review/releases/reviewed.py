"""The rules that need reviewers."""

from typing import Any, NamedTuple

from campaigns.gates import Bar
from campaigns.reports.tally import summed
from evalhub.stats.intervals import Estimate, holding
from review.calibration.corrected import corrected_figures
from review.calibration.standing import judge_standing
from review.releases.evidence import Evidence, Undecided, tries

STANDINGS = {"trusted": "trusted", "not_trusted": "not trusted", "needs_labels": "not checked enough yet"}


class Bounds(NamedTuple):
    plain: Estimate | None
    worst: Estimate
    best: Estimate
    unknown: str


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
    for campaign in evidence.campaigns:
        rows = campaign.tasks.values_list("facets", "tally")
        trials = tries(summed(tally for facets, tally in rows if rule.covers(facets)))
        if not trials:
            continue
        figures = corrected_figures(campaign, rule.slice, completed_only=True, k=k)
        ends = [figures.as_failed[rule.metric], figures.as_passed[rule.metric]]
        unread = trials
        if (found := getattr(figures, rule.metric)) and ends[0] and ends[1]:
            population = figures.sources[0].sample.population
            unread = max(0, trials - sum(n for _, n in population.values()))
            low, high = sorted(filter(None, ends), key=lambda one: one["value"], reverse=not rule.is_floor)
            plain.append((found, trials - unread))
            worst.append((low, trials - unread))
            best.append((high, trials - unread))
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
    return Bounds(_averaged(plain), _averaged(worst), _averaged(best), " and ".join(dict.fromkeys(unknown)))


def standings(judges: list[dict[str, Any]]) -> dict[str, str]:
    return {f"{one['name']} {one['version']}": judge_standing(one["name"], one["version"]) for one in judges}


def judges_verdict(judges: list[dict[str, Any]]) -> dict[str, Any]:
    found = standings(judges)
    if not found:
        raise Undecided("No judge graded these tries.")
    reason = " ".join(f"The judge {judge} is {STANDINGS[standing]}." for judge, standing in found.items())
    if "not_trusted" not in found.values() and "needs_labels" in found.values():
        raise Undecided(reason)
    return {
        "verdict": "failed" if "not_trusted" in found.values() else "met",
        "certain": True,
        "reason": reason,
    }
