from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.production.shadow.findings import Shadow, shadow_runs
from campaigns.production.shadow.runs import ShadowSpec, cancel_shadow, start_shadow
from evalhub.api import TeamAPI, page_of


class ShadowRuns(TeamAPI):
    @extend_schema(responses=page_of(Shadow), operation_id="shadow_runs_list")
    def get(self, request: Request) -> Response:
        return self.paged(shadow_runs(), lambda run: Shadow.of(run).model_dump())

    @extend_schema(request=ShadowSpec, responses={201: Shadow})
    def post(self, request: Request) -> Response:
        """Put a random sample of production's conversations to a candidate."""
        run = start_shadow(self.member, ShadowSpec.parse(request.data))
        return Response(Shadow.of(run).model_dump(), status=201)


class OneShadowRun(TeamAPI):
    @extend_schema(responses=Shadow)
    def get(self, request: Request, shadow_id: int) -> Response:
        return Response(Shadow.of(get_object_or_404(shadow_runs(), pk=shadow_id)).model_dump())


class CancelShadowRun(TeamAPI):
    @extend_schema(request=None, responses=Shadow)
    def post(self, request: Request, shadow_id: int) -> Response:
        """Tries that have finished still count."""
        cancel_shadow(self.member, get_object_or_404(shadow_runs(), pk=shadow_id))
        return Response(Shadow.of(shadow_runs().get(pk=shadow_id)).model_dump())
