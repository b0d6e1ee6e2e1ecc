from typing import Any

from django.db.models import F
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.diagnosis.breakdown import (
    DecidingTool,
    FailureTypes,
    chosen_failures,
    deciding_tools,
    failure_types,
)
from campaigns.diagnosis.forks import Fork
from campaigns.diagnosis.health import Health, health_of
from campaigns.diagnosis.model_types import TypingSpec, start_typing
from campaigns.diagnosis.probes import start_probes
from campaigns.diagnosis.reading import flaky_tasks, forks_for, read_more
from campaigns.engine.models import Campaign
from evalhub.api import Created, TeamAPI, page_of
from evalhub.schema import Schema

FILTERS = ("type", "source", "tool", "tag", "sub_agent")


class ProbeSpec(Schema):
    max_cost: float | None = Field(None, gt=0, title="Spending cap, in US dollars")


class Ranking(BaseModel):
    tasks_left: int
    tools: list[DecidingTool]


class TypedTrial(BaseModel):
    trial: int
    task: str
    type: str
    source: str = Field(description="reviewer, rule, model or guess")
    message: int | None = Field(description="The first bad step: its place in `messages`, from 0.")
    tool: str
    sub_agent: str
    reason: str
    rule_type: str
    model_type: str | None


class Forks(TeamAPI):
    @extend_schema(responses=page_of(Fork))
    def get(self, request: Request, campaign_id: int) -> Response:
        """For each flaky task, where its passing and its failing trials part."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        response = self.paged(flaky_tasks(campaign).only("id", "campaign_id"), lambda task: task.pk)
        forks = forks_for(campaign, response.data["results"])
        response.data["results"] = [fork.model_dump() for fork in forks.values()]
        return response


class DecidingTools(TeamAPI):
    @extend_schema(responses=Ranking)
    def get(self, request: Request, campaign_id: int) -> Response:
        """Ask again until `tasks_left` is 0: each request reads more transcripts."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        return Response(Ranking(tasks_left=read_more(campaign), tools=deciding_tools(campaign)).model_dump())


class CampaignFailureTypes(TeamAPI):
    @extend_schema(responses=FailureTypes)
    def get(self, request: Request, campaign_id: int) -> Response:
        return Response(failure_types(get_object_or_404(Campaign, pk=campaign_id)).model_dump(mode="json"))

    @extend_schema(request=TypingSpec, responses={201: Created})
    def post(self, request: Request, campaign_id: int) -> Response:
        """Have a model type the failures. The id is that of the unlisted campaign which does so."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        return Response({"id": start_typing(self.member, campaign, TypingSpec.parse(request.data)).pk}, 201)


class Failures(TeamAPI):
    @extend_schema(parameters=[OpenApiParameter(name) for name in FILTERS], responses=page_of(TypedTrial))
    def get(self, request: Request, campaign_id: int) -> Response:
        """The failures that have been read. They are all here once `tasks_left` is 0."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        left = read_more(campaign)
        failures = chosen_failures(campaign, request.query_params).annotate(key=F("trial__task__key"))
        response = self.paged(failures, _typed_trial)
        response.data["tasks_left"] = left
        return response


def _typed_trial(failure: Any) -> dict[str, Any]:
    own = {"trial": failure.trial_id, "task": failure.key, "message": failure.place}
    return TypedTrial(**vars(failure) | own).model_dump()


class CampaignHealth(TeamAPI):
    @extend_schema(responses=Health)
    def get(self, request: Request, campaign_id: int) -> Response:
        return Response(health_of(get_object_or_404(Campaign, pk=campaign_id)).model_dump())

    @extend_schema(request=ProbeSpec, responses={201: Health})
    def post(self, request: Request, campaign_id: int) -> Response:
        """Run the do-nothing, claim-success and echo agents against the campaign's checks and judges."""
        campaign = get_object_or_404(Campaign, pk=campaign_id)
        start_probes(self.member, campaign, ProbeSpec.parse(request.data or {}).max_cost)
        return Response(health_of(campaign).model_dump(), 201)
