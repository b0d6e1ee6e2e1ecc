from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.engine.lifecycle import cancel_campaign, pause_campaign, resume_campaign
from campaigns.engine.models import Campaign
from campaigns.engine.relay import receive_visit
from campaigns.engine.start import read_spec, run_again, start_campaign
from campaigns.engine.state import CampaignState
from campaigns.spec import CampaignSpec
from evalhub.api import TeamAPI, page_of
from evalhub.outbound.relay import Errands, Visit
from evalhub.schema import Schema
from evalhub.text import storable


class ResumeSpec(Schema):
    max_cost: float | None = Field(
        None, gt=0, title="Spending cap, in US dollars", description="Empty: no cap."
    )
    count_denials: bool = Field(
        False,
        description="From now on, the agent's 403 or 404 is an error of that trial, and does not pause.",
    )


def _show(campaign: Campaign) -> dict[str, Any]:
    return CampaignState.of(campaign).model_dump(mode="json")


class Campaigns(TeamAPI):
    @extend_schema(
        operation_id="campaigns_list", parameters=[OpenApiParameter("name")], responses=page_of(CampaignState)
    )
    def get(self, request: Request) -> Response:
        campaigns = Campaign.objects.filter(is_listed=True).select_related("team").defer("spec")
        name = request.query_params.get("name")
        return self.paged(campaigns.filter(name=storable(name)) if name else campaigns, _show)

    @extend_schema(request=CampaignSpec, responses={201: CampaignState})
    def post(self, request: Request) -> Response:
        """Start a campaign. `golden_set` and `agent` may be the names of stored ones."""
        return Response(_show(start_campaign(self.member, read_spec(request.data))), status=201)


class CampaignDetail(TeamAPI):
    @extend_schema(responses=CampaignState)
    def get(self, request: Request, campaign_id: int) -> Response:
        """Its status and progress; cheap enough to poll."""
        return Response(_show(get_object_or_404(Campaign.objects.defer("spec"), pk=campaign_id)))


class Pause(TeamAPI):
    @extend_schema(request=None, responses=CampaignState)
    def post(self, request: Request, campaign_id: int) -> Response:
        return Response(_show(pause_campaign(self.member, get_object_or_404(Campaign, pk=campaign_id).pk)))


class Resume(TeamAPI):
    @extend_schema(request=ResumeSpec, responses=CampaignState)
    def post(self, request: Request, campaign_id: int) -> Response:
        """`max_cost` sets a new spending cap; null lifts it."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        changes = ResumeSpec.parse(request.data or {}).model_dump(exclude_unset=True)
        return Response(_show(resume_campaign(self.member, campaign.pk, **changes)))


class Cancel(TeamAPI):
    @extend_schema(request=None, responses=CampaignState)
    def post(self, request: Request, campaign_id: int) -> Response:
        return Response(_show(cancel_campaign(self.member, get_object_or_404(Campaign, pk=campaign_id).pk)))


class RunAgain(TeamAPI):
    @extend_schema(request=None, responses={201: CampaignState})
    def post(self, request: Request, campaign_id: int) -> Response:
        return Response(
            _show(run_again(self.member, get_object_or_404(Campaign, pk=campaign_id))), status=201
        )


class RelayVisit(TeamAPI):
    @extend_schema(request=Visit, responses=Errands)
    def post(self, request: Request, campaign_id: int) -> Response:
        """For `evalhub run --relay`: hand in replies and fetch calls. It answers at once; ask again soon."""
        campaign = get_object_or_404(Campaign.objects.defer("spec"), pk=campaign_id)
        return Response(receive_visit(self.member, campaign, Visit.parse(request.data)).model_dump())
