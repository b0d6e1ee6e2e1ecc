from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.production.watch.models import Watch
from campaigns.production.watch.overview import MOST_DAYS, USUAL_DAYS, Overview, overview_of
from campaigns.production.watch.settings import read_watch, set_watch, stop_watch
from campaigns.production.watch.spec import WatchSpec
from campaigns.production.watch.today import judge_today
from evalhub.api import TeamAPI, page_of
from evalhub.schema import Schema


class WatchState(BaseModel):
    id: int
    agent: str
    is_on: bool
    settings: dict[str, Any] | None = Field(description="As they can be posted again.")
    problem: str


class Window(Schema):
    days: int = Field(USUAL_DAYS, ge=1, le=MOST_DAYS)


def _state(watch: Watch) -> dict[str, Any]:
    return WatchState.model_validate(vars(watch) | {"agent": watch.agent_name}).model_dump(mode="json")


class Watches(TeamAPI):
    @extend_schema(operation_id="production_list", responses=page_of(WatchState))
    def get(self, request: Request) -> Response:
        """The agents that have traffic or settings."""
        return self.paged(Watch.objects.all(), _state)

    @extend_schema(request=WatchSpec, responses=WatchState)
    def post(self, request: Request) -> Response:
        """Have a share of an agent's conversations judged. This replaces its earlier settings."""
        return Response(_state(set_watch(self.member, read_watch(request.data))))


class OneWatch(TeamAPI):
    @extend_schema(parameters=[OpenApiParameter("days", int)], responses=Overview)
    def get(self, request: Request, watch_id: int) -> Response:
        """The figures of the production page."""
        watch = get_object_or_404(Watch, pk=watch_id)
        window = Window.parse({"days": request.query_params.get("days", USUAL_DAYS)})
        return Response(overview_of(watch, window.days).model_dump(mode="json"))


class Stop(TeamAPI):
    @extend_schema(request=None, responses=WatchState)
    def post(self, request: Request, watch_id: int) -> Response:
        """Judge no more days. The figures and the settings stay."""
        stop_watch(self.member, get_object_or_404(Watch, pk=watch_id))
        return Response(_state(Watch.objects.get(pk=watch_id)))


class Today(TeamAPI):
    @extend_schema(request=None, responses={201: Overview})
    def post(self, request: Request, watch_id: int) -> Response:
        """Judge a sample of today's conversations now. Its rate comes as the last day's `first_look`."""
        watch = get_object_or_404(Watch, pk=watch_id)
        judge_today(self.member, watch)
        return Response(overview_of(watch).model_dump(mode="json"), 201)
