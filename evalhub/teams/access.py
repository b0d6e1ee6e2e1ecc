from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase
from django_htmx.middleware import HtmxDetails

from evalhub.teams.models import Ability, Membership, User

View = Callable[..., HttpResponseBase]


class TeamRequest(HttpRequest):
    user: User
    member: Membership
    htmx: HtmxDetails


def demand(member: Membership | None, ability: Ability) -> None:
    if not member:
        raise PermissionDenied("You are not in a team. Ask an admin for an invitation.")
    if not member.can(ability):
        *others, last = ability.value
        roles = f"{', '.join(others)} or {last}" if others else last
        raise PermissionDenied(f"This needs the {roles} role in {member.team}.")


def requires(ability: Ability) -> Callable[[View], View]:
    """Guards a page. A test walks every URL and finds any that lacks it."""

    def guard(view: View) -> View:
        @wraps(view)
        def guarded(request: TeamRequest, **arguments: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return redirect_to_login(request.get_full_path())
            demand(request.member, ability)
            return view(request, **arguments)

        guarded.ability = ability  # type: ignore[attr-defined]
        return guarded

    return guard
