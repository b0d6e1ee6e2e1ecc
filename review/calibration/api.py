from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.engine.models import Campaign
from campaigns.gates import in_slice
from campaigns.reports.report import FACETS
from evalhub.api import TeamAPI
from evalhub.stats.agreement import Standing
from evalhub.stats.intervals import Estimate
from review.calibration.corrected import Findings, automatic_figures, corrected_figures, samples_of
from review.calibration.readings import counted_readings
from review.calibration.standing import Assessment, assess, assess_judge, reviewer_agreement
from review.calibration.wording import corrected_sentence
from review.queue.models import Verdict
from review.queue.samples import judges_of


class Rates(BaseModel):
    mean: Estimate | None
    pass_hat: Estimate | None
    gap: Estimate | None


class Calibrated(BaseModel):
    confusion: dict[str, int]
    accepts_good: Estimate | None
    catches_failures: Estimate | None
    kappa: float | None
    standing: Standing
    short_of: list[str]
    may_flatter: bool
    simulated: bool


class CalibratedJudge(Calibrated):
    """The rates are of this campaign; the standing is the version's, over all that it has graded."""

    name: str
    version: str


class Reviewers(BaseModel):
    items: int
    agreed: int
    alpha: float | None


class Calibration(BaseModel):
    labels: int
    unsure: int
    provisional: bool
    simulated: bool
    summary: str | None
    automatic: Rates
    corrected: Rates
    outcome: Calibrated
    judges: list[CalibratedJudge]
    reviewers: Reviewers


def _calibrated(here: Assessment, overall: Assessment) -> dict[str, Any]:
    standing = {"standing": overall.standing, "short_of": overall.short_of}
    simulated = here.is_simulated or overall.is_simulated
    return {**here.rates, **standing, "may_flatter": here.may_flatter, "simulated": simulated}


class CampaignCalibration(TeamAPI):
    @extend_schema(parameters=[OpenApiParameter(facet) for facet in FACETS], responses=Calibration)
    def get(self, request: Request, campaign_id: int) -> Response:
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        where = {facet: request.query_params[facet] for facet in FACETS if facet in request.query_params}
        figures, automatic = corrected_figures(campaign, where), automatic_figures(campaign, where)
        found = [Findings(sample) for sample in samples_of(campaign) if sample.is_random]
        facets = dict(campaign.tasks.values_list("key", "facets")) if where else {}

        def is_asked_for(task: str) -> bool:
            return in_slice(facets.get(task, {}), where)

        def assess_here(judge: dict[str, Any] | None = None) -> Assessment:
            return assess([one for one in counted_readings(campaign, judge) if is_asked_for(one.task)])

        rows = [row for findings in found for row in findings.rows if row.verdict and is_asked_for(row.task)]
        outcome = assess_here()
        calibration = {
            "labels": len({row.trial_id for row in rows if row.verdict != Verdict.UNSURE}),
            "unsure": sum(row.verdict == Verdict.UNSURE for row in rows),
            "provisional": figures.is_provisional,
            "simulated": any(findings.is_simulated for findings in found),
            "summary": corrected_sentence(figures, automatic, campaign.k),
            "automatic": automatic,
            "corrected": vars(figures),
            "outcome": _calibrated(outcome, outcome),
            "judges": [
                {"name": judge["name"], "version": judge["version"]}
                | _calibrated(assess_here(judge), assess_judge(judge))
                for judge in judges_of(campaign)
            ],
            "reviewers": vars(reviewer_agreement({findings.sample.pk for findings in found})),
        }
        return Response(Calibration.model_validate(calibration).model_dump())
