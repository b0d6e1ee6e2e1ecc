"""Corrected figures and a judge's standing, for someone with no training in statistics."""

from collections.abc import Mapping
from typing import Any

from evalhub.text import counted
from evalhub.wording import percent, span
from review.calibration.corrected import CorrectedFigures
from review.calibration.standing import Assessment


def corrected_sentence(figures: CorrectedFigures, automatic: Mapping[str, Any], k: int) -> str | None:
    if not figures.mean:
        return None
    tries = counted(figures.labels, "try")
    so_far = " so far" if figures.is_provisional else ""
    if figures.is_simulated:
        read = f"A random sample of {tries} has labels{so_far}, simulated ones among them."
    else:
        read = f"People have checked {tries}{so_far}, drawn at random."
    shown = ["mean", "pass_hat"] if figures.pass_hat and k > 1 else ["mean"]
    found = [percent(getattr(figures, name)["value"]) for name in shown]
    said = [percent(automatic[name] and automatic[name]["value"]) for name in shown]
    every_time = f", and about {found[1]} of tasks pass {k} tries in a row" if len(found) > 1 else ""
    left_out = counted(figures.uncovered, "try")
    gap = f" The sample says nothing of {left_out} that had no verdict when it was drawn."
    return (
        f"{read} Going by those, the agent passes about {found[0]} of tries{every_time}. "
        f"The automatic grading says {'the same' if said == found else ' and '.join(said)}."
        f"{gap if figures.uncovered else ''}"
    )


def standing_sentence(assessment: Assessment) -> str:
    rates, bar = assessment.rates, percent(assessment.policy.bar)
    if assessment.standing == "trusted":
        return f"It agrees with reviewers on at least {bar} of good work and of failures alike."
    if assessment.standing == "not_trusted":
        faults = [
            f"{words} only {percent(rate['value'])} of {what} (likely {span(rate)})"
            for words, what, rate in [
                ("accepts", "good work", rates["accepts_good"]),
                ("catches", "failures", rates["catches_failures"]),
            ]
            if rate and rate["high"] < assessment.policy.bar
        ]
        return f"It {' and '.join(faults) or 'disagrees with reviewers too often'}. The team asks for {bar}."
    if assessment.has_lapsed:
        days = counted(assessment.policy.days, "day")
        return f"Its trust has lapsed: the labels are over {days} old. Draw a new sample."
    if not assessment.readings:
        return "Nobody has checked it yet. Draw a random sample for reviewers to label."
    if assessment.is_provisional:
        return "A sample is still being labelled, and only a completed one can earn or lose trust."
    if assessment.lacks_failures and "failures" in assessment.short_of:
        return "Too few of the reviewers' failures answer its question. Draw a new sample, which will ask it."
    if assessment.short_of == ["failures"]:
        return "Reviewers have met too few failures to tell whether it catches them: a good agent leaves few."
    if assessment.short_of == ["passes"]:
        return "Reviewers have met too little good work to tell whether it accepts it."
    return f"More labels are needed, of good work and of failures, to show that it reaches {bar} on both."


def unlike_the_table(assessment: Assessment) -> list[str]:
    """Each rate that is not what a reader gets by dividing the table's counts."""
    rates, counts = assessment.rates, assessment.rates["confusion"]
    rows = [
        (rates["accepts_good"], counts["both_pass"], counts["judge_too_strict"], "good tries accepted"),
        (rates["catches_failures"], counts["both_fail"], counts["judge_too_lenient"], "failures caught"),
    ]
    return [
        f"{percent(rate['value'])}, when the table has {right:,} of {right + wrong:,} {what} ({plain})"
        for rate, right, wrong, what in rows
        if rate and right + wrong and (plain := percent(right / (right + wrong))) != percent(rate["value"])
    ]
