import sys

from django.db import DatabaseError, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.views import defaults

from evalhub.api import why_too_large
from evalhub.operations.outages import current_stall, outage_of
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability

FOR_PROGRAMS = ("/api/", "/v1/", "/sandbox/")


@requires(Ability.BELONG)
def home(request: TeamRequest) -> HttpResponse:
    """Each person lands on their own work."""
    if request.member.can(Ability.APPROVE) and not request.member.can(Ability.EDIT):
        return redirect("releases")
    if request.member.can(Ability.VIEW):
        return redirect("campaigns")
    return redirect("review-start")


def health(request: HttpRequest) -> HttpResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError:
        return HttpResponse("The database does not answer.\n", status=503, content_type="text/plain")
    if stall := current_stall():
        return HttpResponse(f"{stall}\n", status=503, content_type="text/plain")
    return HttpResponse("ok\n", content_type="text/plain")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return HttpResponse(render_to_string("400.html", {"excess": why_too_large(exception)}), status=400)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith(FOR_PROGRAMS):
        return JsonResponse({"detail": "No such address. The routes are at /api/v1/schema/."}, status=404)
    return defaults.page_not_found(request, exception)


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles the error. Nothing here may need the database."""
    outage = outage_of(sys.exception())
    if not outage:
        return defaults.server_error(request)
    if request.path.startswith(FOR_PROGRAMS):
        return JsonResponse({"detail": str(outage)}, status=outage.status)
    return HttpResponse(render_to_string("outage.html", {"outage": outage}), status=outage.status)
