"""Showing once more who one is, for one act such as a signature: by password, or at the provider.

Either way gives a `Confirmation`, which the rule for the act demands.
"""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from evalhub.errors import Refusal
from evalhub.teams.access import TeamRequest
from evalhub.teams.models import User
from evalhub.teams.signin.passwords import confirm_password
from evalhub.teams.signin.sso import Login, leave_for_provider
from evalhub.teams.signin.two_factor import spend_code

CLOCK_SECONDS = 120  # By which the provider's clock may differ from ours.
RETURN_SECONDS = 60


@dataclass(frozen=True)
class Confirmation:
    user_id: int
    facts: dict[str, str]  # How it was shown, for the record.


def confirm_by_password(user: User, password: str, code: str = "") -> Confirmation:
    if user.uses_sso:
        raise Refusal(f"You sign in with {settings.OIDC_NAME}, so this needs a fresh login there.")
    confirm_password(user, password)
    return Confirmation(user.pk, {"method": "password", "second_factor": spend_code(user, code)})


def ask_for_fresh_login(request: TeamRequest, code: str, act: dict[str, Any], then: str) -> HttpResponse:
    """The page at `then` gets `act` back from `take_fresh_login`. A code ages, so it goes first."""
    second_factor = spend_code(request.user, code)
    return leave_for_provider(request, "confirm", fresh=True, act=act, then=then, second_factor=second_factor)


def check_fresh_login(user: User, login: Login) -> dict[str, str]:
    """The request went through the browser, where its demand for a new login can be taken out."""
    name, claims, asked_at = settings.OIDC_NAME, login.claims, login.trip["at"]
    if not user.uses_sso or login.subject != user.sso_subject:
        raise Refusal(f"Someone other than {user.email} logged in at {name}.")
    logged_in_at = claims.get("auth_time")
    if not isinstance(logged_in_at, int | float):
        raise Refusal(f"{name} did not say when you logged in. Its ID tokens need the claim auth_time.")
    # Two spans, each by one clock, so it does not matter whose is right. Claims are in whole seconds.
    is_older_than_trip = claims["iat"] - logged_in_at > time.time() - asked_at + 1
    if is_older_than_trip or not asked_at - CLOCK_SECONDS < logged_in_at < time.time() + CLOCK_SECONDS:
        raise Refusal(f"{name} went by an earlier login, and this needs a fresh one.")
    return {
        "method": "single sign-on",
        "second_factor": login.trip["second_factor"],
        "issuer": user.sso_issuer,
        "subject": login.subject,
        "auth_time": datetime.fromtimestamp(logged_in_at, UTC).isoformat(),
    }


def keep_fresh_login(request: HttpRequest, trip: dict[str, Any], outcome: dict[str, Any]) -> None:
    """`outcome` has `facts` or `refusal`. Either goes back to the act's page, which kept what was typed."""
    request.session["fresh_login"] = {"act": trip["act"], "then": trip["then"], "at": time.time(), **outcome}


def take_fresh_login(request: TeamRequest, then: str) -> tuple[dict[str, Any], Confirmation | Refusal] | None:
    """Once, at the page that asked for it, and with the act that it was asked for."""
    kept = request.session.pop("fresh_login", None)
    if not kept or kept["then"] != then or time.time() - kept["at"] > RETURN_SECONDS:
        return None
    if "refusal" in kept:
        return kept["act"], Refusal(kept["refusal"])
    return kept["act"], Confirmation(request.user.pk, kept["facts"])
