"""A team's settings: members, tokens, secrets and the audit trail."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from evalhub.teams import audit
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.forms import InviteForm, RolesForm, SecretForm, ServiceTokenForm, TeamForm, TokenForm
from evalhub.teams.invitations import invite, revoke_invitation
from evalhub.teams.members import ROLE_HELP, create_team, remove_member, set_roles
from evalhub.teams.models import Ability, ApiToken, AuditEntry, Invitation, Membership, Secret
from evalhub.teams.secrets import delete_secret, save_secret
from evalhub.teams.services import issue_service_token
from evalhub.teams.tokens import INVITATION_DAYS, issue_token, revoke_token
from evalhub.text import searchable, storable


@requires(Ability.VIEW)
def members(request: TeamRequest) -> HttpResponse:
    context = {
        "members": Membership.objects.select_related("user__second_factor").order_by("id"),
        "invitations": Invitation.objects.exclude(email="").select_related("invited_by__user").order_by("id"),
        "roles": {role.label: line for role, line in ROLE_HELP.items()},
        "now": timezone.now(),
    }
    return render(request, "teams/members.html", context)


@requires(Ability.MANAGE)
def member_roles(request: TeamRequest, member_id: int) -> HttpResponse:
    member = get_object_or_404(Membership, pk=member_id)
    form = RolesForm(request.POST if request.method == "POST" else None, initial={"roles": member.roles})
    if form.is_valid():
        with form.showing_refusals():
            set_roles(request.member, member, form.cleaned_data["roles"])
            messages.success(request, f"{member.user} is now {', '.join(member.roles)}.")
            return redirect("home" if member == request.member else "members")
    return render(request, "teams/member.html", {"member": member, "form": form})


@requires(Ability.MANAGE)
@require_POST
def member_remove(request: TeamRequest, member_id: int) -> HttpResponse:
    member = get_object_or_404(Membership, pk=member_id)
    remove_member(request.member, member)
    messages.success(request, f"{member.user} is no longer in {member.team}.")
    return redirect("/" if member.user == request.user else "members")


@requires(Ability.MANAGE)
@never_cache
def invitation_new(request: TeamRequest) -> HttpResponse:
    form, link = InviteForm(request.POST or None), None
    if form.is_valid():
        with form.showing_refusals():
            link = invite(request.member, **form.cleaned_data)
    return render(request, "teams/invite.html", {"form": form, "link": link, "days": INVITATION_DAYS})


@requires(Ability.MANAGE)
@require_POST
def invitation_revoke(request: TeamRequest, invitation_id: int) -> HttpResponse:
    invitation = get_object_or_404(Invitation, pk=invitation_id)
    revoke_invitation(request.member, invitation)
    messages.success(request, f"The link for {invitation.email} no longer works.")
    return redirect("members")


# For admins alone: whoever has a team of their own can make the server call agents.
@requires(Ability.MANAGE)
def team_new(request: TeamRequest) -> HttpResponse:
    form = TeamForm(request.POST or None)
    if form.is_valid():
        with form.showing_refusals():
            team = create_team(request.user, **form.cleaned_data)
            messages.success(request, f"{team} is ready, and you are its admin.")
            return redirect(f"{team.get_absolute_url()}members/")
    return render(request, "teams/new.html", {"form": form})


@requires(Ability.BELONG)
@never_cache
def tokens(request: TeamRequest) -> HttpResponse:
    form, issued = TokenForm(request.POST or None), None
    if form.is_valid():
        form, issued = TokenForm(), issue_token(request.member, **form.cleaned_data)
    return _tokens_page(request, form, ServiceTokenForm(), issued)


@requires(Ability.MANAGE)
@never_cache
def service_token_new(request: TeamRequest) -> HttpResponse:
    form, issued = ServiceTokenForm(request.POST or None), None
    if form.is_valid():
        with form.showing_refusals():
            form, issued = ServiceTokenForm(), issue_service_token(request.member, **form.cleaned_data)
    return _tokens_page(request, TokenForm(), form, issued)


def _tokens_page(
    request: TeamRequest, form: TokenForm, service_form: ServiceTokenForm, issued: str | None
) -> HttpResponse:
    shown = ApiToken.objects.all() if request.member.can(Ability.MANAGE) else request.member.tokens.all()
    context = {
        "form": form,
        "service_form": service_form,
        "issued": issued,
        "tokens": shown.select_related("member__user").order_by("-id"),
    }
    return render(request, "teams/tokens.html", context)


@requires(Ability.BELONG)
@require_POST
def token_revoke(request: TeamRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(ApiToken, pk=token_id)
    revoke_token(request.member, token)
    messages.success(request, f"The token “{token.name}” no longer works.")
    return redirect("tokens")


@requires(Ability.MANAGE)
def secrets(request: TeamRequest) -> HttpResponse:
    form = SecretForm(request.POST or None, initial={key: request.GET.get(key) for key in ("name", "url")})
    form.fields["value"].widget.attrs["autofocus"] = "name" in request.GET
    if form.is_valid():
        with form.showing_refusals():
            secret = save_secret(request.member, **form.cleaned_data)
            messages.success(request, f"The secret {secret.name} is saved for {secret.origin}.")
            return redirect("secrets")
    saved = Secret.objects.select_related("saved_by").order_by("name", "origin")
    return render(request, "teams/secrets.html", {"form": form, "secrets": saved})


@requires(Ability.MANAGE)
@require_POST
def secret_delete(request: TeamRequest, secret_id: int) -> HttpResponse:
    secret = get_object_or_404(Secret, pk=secret_id)
    delete_secret(request.member, secret)
    messages.success(request, f"The secret {secret.name} is deleted.")
    return redirect("secrets")


@requires(Ability.MANAGE)
def audit_trail(request: TeamRequest) -> HttpResponse:
    entries = AuditEntry.objects.order_by("-number")
    head = entries.first()
    for word in searchable(storable(request.GET.get("q", ""))).split()[:20]:
        entries = entries.filter(search_text__contains=word)
    is_verified = "verify" in request.GET
    context = {
        "page": Paginator(entries, 50).get_page(request.GET.get("page")),
        "head": head,
        "is_verified": is_verified,
        "fault": is_verified and audit.verify_chain(request.member.team),
    }
    return render(request, "teams/audit.html", context)
