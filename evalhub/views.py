from django.db import DatabaseError, connection
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability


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
    return HttpResponse("ok\n", content_type="text/plain")
