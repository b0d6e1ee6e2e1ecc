from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_safe
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from campaigns.operations.status import Status, read_status
from evalhub.api import TeamAPI
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability


@requires(Ability.MANAGE)
def system(request: TeamRequest) -> HttpResponse:
    status = read_status()
    working = [worker for worker in status.workers if worker.state == "working"]
    running = [one for one in status.backlog if one.status == "running"]
    context = {
        "status": status,
        "working": len(working),
        "slots": sum(worker.slots for worker in working),
        "under_way": sum(one.running for one in status.backlog),
        "waiting": sum(one.waiting for one in running),
        "running": len(running),
        "paused": len(status.backlog) - len(running),
    }
    return render(request, "campaigns/operations/system.html", context)


class SystemStatus(TeamAPI):
    read = Ability.MANAGE

    @extend_schema(responses=Status)
    def get(self, request: Request) -> Response:
        """The workers, and the team's backlog and stuck work."""
        return Response(read_status().model_dump(mode="json"))


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    """They cover every team, so they have a token of their own, which no team's admin can issue."""
    if not settings.METRICS_TOKEN:
        raise Http404
    if not constant_time_compare(
        request.headers.get("Authorization", ""), f"Bearer {settings.METRICS_TOKEN}"
    ):
        advice = "Send EVALHUB_METRICS_TOKEN as a bearer token.\n"
        return HttpResponse(advice, "text/plain", 401, headers={"WWW-Authenticate": "Bearer"})
    from campaigns.operations.metrics import exposition  # Its library would slow every start.

    return HttpResponse(exposition(), "text/plain; version=0.0.4; charset=utf-8")
