from typing import Self

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.engine.models import Campaign
from campaigns.stress.conditions import conditions_of
from campaigns.stress.findings import Finding, findings_of, summary_of, worst_of
from campaigns.stress.runs import USUAL_FAULT_RATE, StressSpec, start_stress, stop_stress, why_not_stressed
from evalhub.api import TeamAPI, page_of
from evalhub.stats.intervals import Estimate


class StressState(BaseModel):
    status: str = Field(description="none, running, paused or finished.")
    summary: str
    robustness: Estimate | None = Field(description="pass^k under the worst condition.")
    conditions: list[Finding]

    @classmethod
    def of(cls, campaign: Campaign) -> Self:
        found = findings_of([campaign])
        worst, statuses = worst_of(found), {one.status for one in found}
        ended = "running" if "waiting" in statuses else "finished" if found else "none"
        return cls(
            status=next((status for status in ("running", "paused") if status in statuses), ended),
            summary=summary_of(found),
            robustness=worst.pass_hat if worst else None,
            conditions=found,
        )


class OfferedCondition(BaseModel):
    condition: str
    group: str
    title: str
    tasks: int


class Stress(TeamAPI):
    @extend_schema(responses=StressState)
    def get(self, request: Request, campaign_id: int) -> Response:
        return Response(StressState.of(get_object_or_404(Campaign, pk=campaign_id)).model_dump())

    @extend_schema(request=StressSpec, responses={201: StressState})
    def post(self, request: Request, campaign_id: int) -> Response:
        """Run the campaign again under each condition."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        start_stress(self.member, campaign, StressSpec.parse(request.data or {}))
        return Response(StressState.of(campaign).model_dump(), status=201)


class StopStress(TeamAPI):
    @extend_schema(request=None, responses=StressState)
    def post(self, request: Request, campaign_id: int) -> Response:
        """Cancel the conditions that have not finished."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        stop_stress(self.member, campaign)
        return Response(StressState.of(campaign).model_dump())


class Conditions(TeamAPI):
    @extend_schema(responses=page_of(OfferedCondition))
    def get(self, request: Request, campaign_id: int) -> Response:
        """The conditions that fit this campaign."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        found = [] if why_not_stressed(campaign) else conditions_of(campaign, USUAL_FAULT_RATE)
        rows = [
            OfferedCondition(condition=c.key, group=c.group, title=c.title, tasks=len(c.tasks)) for c in found
        ]
        return Response({"results": [row.model_dump() for row in rows], "next": None})
