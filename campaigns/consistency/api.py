from typing import Any, Self

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.consistency.analyzer import (
    AnalysisForecast,
    AnalysisSpec,
    analyses_of,
    forecast_analysis,
    start_analysis,
)
from campaigns.consistency.guidelines import (
    AcceptSpec,
    Refused,
    Rule,
    WriteSpec,
    accept_guidelines,
    write_guidelines,
)
from campaigns.consistency.lessons import Lesson
from campaigns.consistency.models import GuidelineSet, Proof
from campaigns.consistency.proof import ProofSpec, ProofState, read_proof, start_proof
from campaigns.consistency.scorecard import Analysis, Step, examined, state_of, step_of
from campaigns.engine.models import Campaign
from campaigns.harness.results import Outcome
from evalhub.api import TeamAPI, page_of


class Guidelines(BaseModel):
    id: int
    campaign: int
    writer: str
    cost: float | None
    accepted: bool
    agent: int | None = Field(description="The stored version that has them.")
    rules: list[Rule]
    refused: list[Refused]
    lessons: list[Lesson]
    proofs: list[int]

    @classmethod
    def of(cls, row: GuidelineSet) -> Self:
        own = {name: getattr(row, name) for name in ("id", "writer", "cost", "rules", "refused", "lessons")}
        return cls(
            **own,
            campaign=row.campaign_id,
            accepted=bool(row.accepted_by_id),
            agent=row.agent_id,
            proofs=sorted(proof.pk for proof in row.proofs.all()),
        )


def find_analysis(analysis_id: int) -> Campaign:
    return get_object_or_404(Campaign, pk=analysis_id, source=Campaign.Source.ANALYSIS)


def text_file(guidelines: GuidelineSet) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="guidelines-{guidelines.pk}.txt"'}
    return HttpResponse(f"{guidelines.text}\n", content_type="text/plain; charset=utf-8", headers=headers)


def _json(shown: BaseModel) -> dict[str, Any]:
    return shown.model_dump(mode="json")


class Analyses(TeamAPI):
    @extend_schema(responses=page_of(Analysis))
    def get(self, request: Request, campaign_id: int) -> Response:
        """The consistency analyses of its transcripts."""
        rows = analyses_of(get_object_or_404(Campaign, pk=campaign_id))
        return self.paged(rows, lambda row: _json(state_of(row)))

    @extend_schema(request=AnalysisSpec, responses={201: Analysis})
    def post(self, request: Request, campaign_id: int) -> Response:
        """Ask the model again at every step of its transcripts. No tool is run."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        analysis = start_analysis(self.member, campaign, AnalysisSpec.parse(request.data or {}))
        return Response(_json(state_of(analysis)), 201)


class ForecastAnalysis(TeamAPI):
    @extend_schema(request=AnalysisSpec, responses=AnalysisForecast)
    def post(self, request: Request, campaign_id: int) -> Response:
        """What such an analysis would take, and what the transcripts lack. Calls no model."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        return Response(_json(forecast_analysis(campaign, AnalysisSpec.parse(request.data or {}))))


class OneAnalysis(TeamAPI):
    @extend_schema(responses=Analysis)
    def get(self, request: Request, analysis_id: int) -> Response:
        return Response(_json(state_of(find_analysis(analysis_id))))


class Steps(TeamAPI):
    @extend_schema(parameters=[OpenApiParameter("unstable", bool)], responses=page_of(Step))
    def get(self, request: Request, analysis_id: int) -> Response:
        """The steps examined so far, each with its rival decisions."""
        steps = examined(find_analysis(analysis_id).trials.all())
        if request.query_params.get("unstable") in ("true", "1"):
            steps = steps.filter(outcome=Outcome.FAILED)
        return self.paged(steps, lambda row: _json(step_of(row)))


class CampaignGuidelines(TeamAPI):
    @extend_schema(responses=page_of(Guidelines))
    def get(self, request: Request, campaign_id: int) -> Response:
        rows = get_object_or_404(Campaign, pk=campaign_id).guideline_sets.prefetch_related("proofs")
        return self.paged(rows, lambda row: _json(Guidelines.of(row)))

    @extend_schema(request=WriteSpec, responses={201: Guidelines})
    def post(self, request: Request, campaign_id: int) -> Response:
        """Have a model draft guidelines from the half of the tasks that is not held out."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        draft = write_guidelines(self.member, campaign, WriteSpec.parse(request.data or {}))
        return Response(_json(Guidelines.of(draft)), 201)


class OneGuidelineSet(TeamAPI):
    @extend_schema(responses=Guidelines)
    def get(self, request: Request, guidelines_id: int) -> Response:
        return Response(_json(Guidelines.of(get_object_or_404(GuidelineSet, pk=guidelines_id))))


class GuidelinesText(TeamAPI):
    @extend_schema(responses={(200, "text/plain"): str})
    def get(self, request: Request, guidelines_id: int) -> HttpResponse:
        return text_file(get_object_or_404(GuidelineSet, pk=guidelines_id))


class Accept(TeamAPI):
    @extend_schema(request=AcceptSpec, responses=Guidelines)
    def post(self, request: Request, guidelines_id: int) -> Response:
        """Accept them, edited or not, as a new agent version. Changing accepted ones makes another set."""
        draft = get_object_or_404(GuidelineSet, pk=guidelines_id)
        accepted = accept_guidelines(self.member, draft, AcceptSpec.parse(request.data or {}))
        return Response(_json(Guidelines.of(accepted)))


class Proofs(TeamAPI):
    @extend_schema(request=ProofSpec, responses={201: ProofState})
    def post(self, request: Request, guidelines_id: int) -> Response:
        """Run the base and the guided version afresh."""
        guidelines = get_object_or_404(GuidelineSet, pk=guidelines_id)
        proof = start_proof(self.member, guidelines, ProofSpec.parse(request.data or {}))
        return Response(_json(read_proof(proof)), 201)


class OneProof(TeamAPI):
    @extend_schema(responses=ProofState)
    def get(self, request: Request, proof_id: int) -> Response:
        return Response(_json(read_proof(get_object_or_404(Proof, pk=proof_id))))
