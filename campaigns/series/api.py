from datetime import datetime
from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.engine.models import Campaign
from campaigns.series.history import finished_history
from campaigns.series.models import Schedule
from campaigns.series.schedules import Timing, set_schedule, stop_schedule
from evalhub.api import TeamAPI, page_of
from evalhub.stats.intervals import Estimate


class HistoryEntry(BaseModel):
    id: int
    created_at: datetime
    agent_name: str
    agent_version: str
    commit: str
    k: int
    tasks: int
    mean: Estimate | None
    pass_hat: Estimate | None
    cost_per_success: float | None


class ScheduleState(BaseModel):
    series: str
    timing: Timing | None = Field(description="Null: the series has no schedule.")
    next_at: datetime | None = None
    problem: str = Field("", description="Why it started nothing when it was last due.")


def _entry(campaign: Campaign) -> dict[str, Any]:
    return HistoryEntry.model_validate(vars(campaign) | campaign.headline).model_dump(mode="json")


def _series(campaign_id: int) -> str:
    return get_object_or_404(Campaign.objects.only("name"), pk=campaign_id).name


class History(TeamAPI):
    @extend_schema(responses=page_of(HistoryEntry))
    def get(self, request: Request, campaign_id: int) -> Response:
        """The finished campaigns of this one's series, newest first, without try-outs and branch runs."""
        return self.paged(finished_history(_series(campaign_id)).defer("spec"), _entry, order="-id")


class SeriesSchedule(TeamAPI):
    @extend_schema(responses=ScheduleState)
    def get(self, request: Request, campaign_id: int) -> Response:
        """The schedule of this campaign's series."""
        series = _series(campaign_id)
        schedule = Schedule.objects.filter(series=series).first()
        state = ScheduleState.model_validate(
            vars(schedule) if schedule else {"series": series, "timing": None}
        )
        return Response(state.model_dump(mode="json"))

    @extend_schema(request=Timing, responses=ScheduleState)
    def post(self, request: Request, campaign_id: int) -> Response:
        """Have the series' newest run repeated daily or weekly, in the name of the token's user."""
        set_schedule(self.member, _series(campaign_id), Timing.parse(request.data))
        return self.get(request, campaign_id)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, campaign_id: int) -> Response:
        stop_schedule(self.member, _series(campaign_id))
        return Response(status=204)
