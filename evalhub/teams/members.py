"""Who is in a team, with which roles, and how the first people get in."""

import re
from collections.abc import Collection, Iterable

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django_scopes import scope, scopes_disabled

from evalhub.errors import Refusal
from evalhub.schema import unknown
from evalhub.teams import audit
from evalhub.teams.models import COMMAND_LINE, NO_PERSON, Invitation, Membership, Role, Team, User
from evalhub.teams.tokens import issue_invitation, issue_token
from evalhub.text import shorten

ROLE_HELP = {
    Role.VIEWER: "Reads campaigns, reports and transcripts, and changes nothing.",
    Role.REVIEWER: "Reads an AI agent's conversations and says if it did its job. Sees no scores.",
    Role.EDITOR: "Edits golden sets and agents, runs campaigns, and may review.",
    Role.APPROVER: "Decides whether a version of an AI agent may go live, and sets the rules for that.",
    Role.ADMIN: "An editor who also manages members and secrets, and reads the audit trail.",
}

LOCAL_TEAM = "local"  # The command line's, the first admin's and the demo's.


def clean_email(given: str) -> str:
    email = given.strip().lower()
    try:
        validate_email(email)
    except ValidationError:
        raise Refusal(f"“{shorten(given, 60)}” is not an e-mail address.") from None
    if email.endswith(NO_PERSON) or len(email) > 254:
        raise Refusal(f"The address {shorten(email, 60)} cannot be used for a person.")
    return email


def clean_roles(roles: Collection[str]) -> list[str]:
    for role in roles:
        if role not in Role.values:
            raise Refusal(unknown("role", role, Role.values))
    if not roles:
        raise Refusal("Choose at least one role.")
    return [role for role in Role.values if role in roles]


def _has_admin(members: Iterable[Membership]) -> bool:
    return any(Role.ADMIN in member.roles and member.user.is_person for member in members)


@scopes_disabled()
def server_has_admin() -> bool:
    return _has_admin(Membership.objects.select_related("user"))


def lock_team(team: Team) -> None:
    """Changes to a team's members take turns, so that two admins cannot remove each other."""
    Team.objects.select_for_update(no_key=True).get(pk=team.pk)


def _open_team(slug: str, name: str = "") -> tuple[Team, bool]:
    if not re.fullmatch(r"[-\w]{1,50}", slug, re.ASCII):
        raise Refusal(f"A team's short name is up to 50 letters, digits and dashes, not “{shorten(slug)}”.")
    return Team.objects.get_or_create(slug=slug.lower(), defaults={"name": name or slug})


@transaction.atomic
def grant_roles(team: Team, user: User, roles: Collection[str], **details: str) -> Membership:
    """Put the user in the team, adding to any roles that they have there."""
    with scope(team=team):
        lock_team(team)
        member, _ = Membership.objects.get_or_create(team=team, user=user)
        granted = clean_roles([*member.roles, *roles])
        if granted != member.roles:
            member.roles = granted
            member.save()
            audit.record(team, "member.added", f"added {user.email} as {', '.join(granted)}", **details)
        return member


@transaction.atomic
def add_user(email: str, slug: str, roles: Collection[str]) -> Membership:
    """For whoever runs the server. Makes the user, without a password, and the team if they are new."""
    user, _ = User.objects.get_or_create(email=clean_email(email), defaults={"password": make_password(None)})
    return grant_roles(_open_team(slug)[0], user, roles)


@transaction.atomic
def create_team(user: User, name: str, slug: str) -> Team:
    team, is_new = _open_team(slug, name)
    if not is_new:
        raise Refusal(f"The short name “{slug}” is taken. Choose another.")
    grant_roles(team, user, [Role.ADMIN])
    return team


def _lock_member(member: Membership, roles: list[str]) -> None:
    """Refuses to leave the team without a person who is an admin."""
    lock_team(member.team)
    if member.user.is_service:
        raise Refusal("A service's role is fixed. To remove it, revoke its tokens.")
    if not member.user.is_person:
        raise Refusal("The command line's place in the team is fixed.")
    everyone = list(Membership.objects.select_related("user"))
    if member not in everyone:
        raise Refusal(f"{member.user} is no longer in the team.")
    if Role.ADMIN not in roles:
        if _has_admin(everyone) and not _has_admin(other for other in everyone if other != member):
            raise Refusal(f"{member.user} is the team's last admin. Make someone else an admin first.")
        # Else a former admin could come back by a link of their own.
        Invitation.objects.filter(invited_by=member).delete()


@transaction.atomic
def set_roles(admin: Membership, member: Membership, roles: Collection[str]) -> None:
    chosen = clean_roles(roles)
    _lock_member(member, chosen)
    if chosen != member.roles:
        summary = f"changed the roles of {member.user.email} to {', '.join(chosen)}"
        audit.record(admin, "member.changed", summary, before=member.roles)
        member.roles = chosen
        member.save()


@transaction.atomic
def remove_member(admin: Membership, member: Membership) -> None:
    """Their tokens and open invitations go with them. Their work stays."""
    _lock_member(member, [])
    audit.record(admin, "member.removed", f"removed {member.user.email} from the team")
    Invitation.objects.filter(email=member.user.email).delete()
    member.delete()


def _local_team() -> Team:
    return _open_team(LOCAL_TEAM, "Local")[0]


@transaction.atomic
def first_admin_link() -> str | None:
    """A one-time link that makes the first admin, or None once there is one."""
    if server_has_admin():
        return None
    team = _local_team()
    with scope(team=team):
        return issue_invitation(team, [Role.APPROVER.value, Role.ADMIN.value])


@transaction.atomic
def local_token() -> str:
    """The command line's token for the team `local`. It replaces the one before."""
    fields = {"name": "Command line", "password": make_password(None)}
    user, _ = User.objects.get_or_create(email=COMMAND_LINE, defaults=fields)
    member = grant_roles(_local_team(), user, [Role.ADMIN])
    with scope(team=member.team):
        member.tokens.all().delete()
        return issue_token(member, "This data folder")
