"""The rules that need reviewers."""

from typing import Any, NamedTuple

from campaigns.engine.models import Campaign
from campaigns.gates import Bar
from evalhub.db import read_columns
from evalhub.stats.correction import Bound, bound, correct
from evalhub.stats.intervals import Estimate, holding, tidy
from evalhub.stats.sampling import Label
from review.calibration.corrected import Findings, random_samples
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


def _averaged(parts: list[tuple[Any, float]]) -> Estimate:
    total = sum(weight for _, weight in parts)
    return holding(
        *(sum(found[end] * weight for found, weight in parts) / total for end in ("value", "low", "high"))
    )


def corrected_bounds(rule: Bar, evidence: Evidence, k: int) -> Bounds:
    """The campaigns' corrected figures. Each task counts once, shared among them by their tries at it.

    What no completed sample speaks for counts as unscored, so sampling only a lucky run gains nothing.
    """
    nothing, everything = holding(0, 0, 0), holding(1, 1, 1)
    at_worst, at_best = (nothing, everything) if rule.is_floor else (everything, nothing)
    plain, worst, best, unknown, sources = [], [], [], [], []
    for campaign in evidence.campaigns:
        rows = zip(*read_columns(campaign.tasks.order_by("id"), "key", "facets", "tally"), strict=True)
        tried = {key: tries(tally) for key, facets, tally in rows if tries(tally) and rule.covers(facets)}
        weights = {key: count / tries(evidence.tasks[key].tally) for key, count in tried.items()}
        unread, has_undrawn = sum(weights.values()), False
        if tried and (findings := _deciding_findings(campaign, rule)):
            sources.append(findings)
            usual, ends = _three_ways(findings, rule.metric, k, tried, weights)
            if figures := [end.figure for end in ends if end.figure]:
                figures += [usual] if usual and rule.metric == "gap" else []  # It may lie beyond both.
                figures.sort(key=lambda one: one["value"], reverse=not rule.is_floor)
                plain += [(usual, ends[0].weight)] if usual else []
                worst.append((figures[0], ends[0].weight))
                best.append((figures[-1], ends[0].weight))
                unread -= ends[0].weight
            has_undrawn = sum(tried.values()) > findings.sample.drawn_from
            if findings.unsure:
                unknown.append("items that reviewers were unsure of")
        if unread := tidy(unread):
            worst.append((at_worst, unread))
            best.append((at_best, unread))
        if unread or has_undrawn:
            unknown.append(f"tries of {campaign} that no completed sample covers")
    if not sources:
        kind = "sample" if rule.metric == "mean" else "sample by task"
        raise Undecided(
            f"Reviewers have not completed the first {kind}{' of this slice' * bool(rule.slice)}."
        )
    return Bounds(
        _averaged(plain) if plain else None,
        _averaged(worst),
        _averaged(best),
        " and ".join(dict.fromkeys(unknown)),
        any(findings.is_simulated for findings in sources),
    )


def _deciding_findings(campaign: Campaign, rule: Bar) -> Findings | None:
    """Of the first sample that gives this figure, so that nobody can draw again until it looks good."""
    fitting = [
        one for one in random_samples(campaign, rule.slice) if rule.metric == "mean" or one.by == "task"
    ]
    return Findings(fitting[0]) if fitting and fitting[0].completed_at else None


def _three_ways(
    findings: Findings, metric: str, k: int, tried: dict[str, int], weights: dict[str, float]
) -> tuple[Estimate | None, list[Bound]]:
    """With the tries that have no verdict from reviewers left out, and then as failed and as passed."""
    # A campaign that is graded again may have moved tasks out of the slice.
    population = {key: counts for key, counts in findings.sample.population.items() if key in tried}

    def labels(unsure_passes: bool | None) -> list[Label]:
        return [label for label in findings.labels(unsure_passes) if label.task in tried]

    usual: Any = correct(population, findings.by, labels(None), k, weights=weights)
    return usual[metric], [
        bound(metric, population, findings.by, labels(way), k, tried, weights, passed=way)
        for way in (False, True)
    ]


def assessments(judges: list[dict[str, Any]]) -> dict[str, Assessment]:
    return {f"{one['name']} {one['version']}": assess_judge(one) for one in judges}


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
    if standings == {"trusted"} and any(assess_judge(j, at_worst=True).standing != "trusted" for j in judges):
        raise Undecided(
            f"{reason} But that hangs on items that reviewers were unsure of, "
            "or failed without saying which judge should have."
        )
    return {
        "verdict": "failed" if "not_trusted" in standings else "met",
        "certain": True,
        "reason": reason,
    }
