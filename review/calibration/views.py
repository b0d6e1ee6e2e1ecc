from collections import Counter
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from campaigns.agents.models import JudgeVersion
from campaigns.engine.models import Campaign
from evalhub.forms import Form
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability
from review.calibration.corrected import Findings, automatic_figures, corrected_figures, samples_of
from review.calibration.readings import counted_readings, newest_graded_by, with_labels
from review.calibration.standing import (
    Assessment,
    assess,
    assess_judge,
    reviewer_agreement,
    set_trust_policy,
    trust_policy,
)
from review.calibration.wording import corrected_sentence, standing_sentence, unlike_the_table
from review.queue.claims import free_items, progress_of, samples_for
from review.queue.labels import shown_labels, unsettled
from review.queue.models import Sample
from review.queue.samples import judges_of

# The reviewers' verdict, the judge's, and the cell's title.
CELLS = {
    "judge_too_lenient": (False, True, "Failures that it let through"),
    "judge_too_strict": (True, False, "Good work that it failed"),
    "both_fail": (False, False, "Failures that it caught"),
    "both_pass": (True, True, "Good work that it accepted"),
}


@requires(Ability.VIEW)
def corrected_panel(request: TeamRequest, campaign_id: int) -> HttpResponse:
    campaign = get_object_or_404(Campaign, pk=campaign_id)
    figures, automatic = corrected_figures(campaign), automatic_figures(campaign, {})
    samples = [sample for sample in samples_of(campaign) if sample.is_random]
    needs = "It takes a sample of whole tasks."
    if any(sample.by == Sample.By.TASK and not sample.where for sample in samples):
        needs = f"Too few tasks have a pass or a fail for {campaign.k} tries."
    context = {
        "campaign": campaign,
        "figures": figures,
        "automatic": automatic,
        "sentence": corrected_sentence(figures, automatic, campaign.k),
        "has_samples": bool(samples),
        "pass_hat_needs": "" if figures.pass_hat else needs,
    }
    return render(request, "review/calibration/_corrected.html", context)


def _sample_row(sample: Sample, campaign: Campaign) -> dict[str, Any]:
    findings = Findings(sample)
    return {
        "sample": sample,
        "findings": findings,
        "corrected": findings.corrected(campaign.k) if sample.is_random else None,
        "automatic": automatic_figures(campaign, sample.where),
        **progress_of([sample])[sample.pk],
    }


@requires(Ability.VIEW)
def review_tab(request: TeamRequest, campaign_id: int) -> HttpResponse:
    campaign = get_object_or_404(Campaign, pk=campaign_id)
    outcome = assess(counted_readings(campaign))
    graders = [{"here": outcome, "overall": outcome}] + [
        {
            "judge": judge,
            "here": assess(counted_readings(campaign, judge)),
            "overall": assess_judge(judge),
        }
        for judge in judges_of(campaign)
    ]
    rows = [_sample_row(sample, campaign) for sample in samples_of(campaign)]
    context = {"campaign": campaign, "graders": graders, "rows": rows}
    return render(request, "review/calibration/_tab.html", context)


@requires(Ability.VIEW)
def sample_page(request: TeamRequest, sample_id: int) -> HttpResponse:
    sample = get_object_or_404(Sample, pk=sample_id)
    context = _sample_row(sample, sample.campaign)
    rows, show = context["findings"].rows, request.GET.get("show")
    labels = shown_labels(sample.items.all())
    labelled = {label.item_id for label in labels}
    shown = [row for row in rows if row.id in labelled and show in (None, row.verdict)]
    page = Paginator(shown, 25).get_page(request.GET.get("page"))
    is_theirs = (
        request.member.can(Ability.REVIEW) and samples_for(request.member).filter(pk=sample.pk).exists()
    )
    fails = {row.id for row in rows if row.verdict == "fail"}
    kinds = {label.item_id: label.get_failure_type_display() for label in labels if label.failure_type}
    context |= {
        "page": page,
        "rows": [(row, [label for label in labels if label.item_id == row.id]) for row in page],
        "verdicts": Counter(row.verdict for row in rows),
        "failure_types": Counter(kind for item, kind in kinds.items() if item in fails).most_common(),
        "assignees": sample.assignees.select_related("user"),
        "reviewers": reviewer_agreement({sample.pk}),
        "to_settle": unsettled().filter(sample=sample).count(),
        "can_start": is_theirs and free_items(request.member).filter(sample=sample).exists(),
    }
    return render(request, "review/calibration/sample.html", context)


def _calibration(request: TeamRequest, assessment: Assessment, context: dict[str, Any]) -> HttpResponse:
    """By htmx, the figures alone. As a page, also the transcripts of one cell."""
    context |= {
        "assessment": assessment,
        "sentence": standing_sentence(assessment),
        "unlike_the_table": unlike_the_table(assessment),
        "reviewers": reviewer_agreement({reading.sample.pk for reading in assessment.readings}),
    }
    if request.htmx:
        return render(request, "review/calibration/_assessment.html", context)
    cell = request.GET.get("cell", "")
    cell = cell if cell in CELLS else "judge_too_lenient"
    readings = [r for r in assessment.readings if (r.reviewer, r.judge) == CELLS[cell][:2]]
    page = Paginator(readings, 25).get_page(request.GET.get("page"))
    context |= {"cell": cell, "cell_title": CELLS[cell][2], "page": page, "readings": with_labels(list(page))}
    return render(request, "review/calibration/calibration.html", context)


@requires(Ability.VIEW)
def judge_calibration(request: TeamRequest, judge_id: int) -> HttpResponse:
    judge = get_object_or_404(JudgeVersion, pk=judge_id)
    context = {"judge": judge, "to_sample": newest_graded_by(judge.name, judge.version)}
    return _calibration(request, assess_judge(judge.settings), context)


@requires(Ability.VIEW)
def campaign_calibration(request: TeamRequest, campaign_id: int) -> HttpResponse:
    """Of its overall outcome. A judge's is on the judge's own page, over every campaign."""
    campaign = get_object_or_404(Campaign, pk=campaign_id)
    if "judge" in request.GET:
        for judge in judges_of(campaign):
            if judge["name"] == request.GET["judge"]:
                stored = get_object_or_404(JudgeVersion, name=judge["name"], version=judge["version"])
                return redirect("judge-calibration", stored.pk)
        raise Http404
    context = {"campaign": campaign, "to_sample": campaign if campaign.has_ended else None}
    return _calibration(request, assess(counted_readings(campaign)), context)


class TrustForm(Form):
    bar = forms.IntegerField(
        label="The bar, in percent",
        help_text="A judge must surely accept this much of good work, and catch this much of failures.",
        min_value=50,
        max_value=99,
    )
    days = forms.IntegerField(
        label="Trust lasts, in days",
        help_text="From a sample's last label. Agents and models drift, so old labels prove less.",
        min_value=1,
        max_value=3650,
    )


@requires(Ability.MANAGE)
def trust_settings(request: TeamRequest) -> HttpResponse:
    policy = trust_policy()
    form = TrustForm(request.POST or None, initial={"bar": round(policy.bar * 100), "days": policy.days})
    if form.is_valid():
        set_trust_policy(request.member, form.cleaned_data["bar"] / 100, form.cleaned_data["days"])
        messages.success(request, "Saved. Every judge's standing follows it from now on.")
        return redirect("trust")
    return render(request, "review/calibration/trust.html", {"form": form})
