"""Getting in and out, and a person's own name and password."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.tokens import default_token_generator
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.forms import ChangePasswordForm, NameForm, PasswordForm, SignInForm, SignUpForm
from evalhub.teams.invitations import accept_invitation, find_invitation, sign_up
from evalhub.teams.members import ROLE_HELP
from evalhub.teams.models import Ability, User

sign_in = LoginView.as_view(template_name="teams/sign_in.html", authentication_form=SignInForm)
sign_out = LogoutView.as_view(next_page=settings.LOGIN_URL)


@never_cache
def join(request: HttpRequest, token: str) -> HttpResponse:
    invitation = find_invitation(token)
    if not invitation:
        return render(request, "teams/dead_link.html", status=404)
    user = request.user if isinstance(request.user, User) else None
    form = None
    if user:
        if request.method == "POST":
            return redirect(accept_invitation(invitation, user).team)
    elif not User.objects.filter(email=invitation.email).exists():
        form = SignUpForm(request.POST or None, initial={"email": invitation.email})
        form.fields["email"].disabled = bool(invitation.email)
        if form.is_valid():
            with form.showing_refusals():
                member = sign_up(invitation, **form.cleaned_data)
                login(request, member.user)
                return redirect(member.team)
    roles = {role.label: line for role, line in ROLE_HELP.items() if role in invitation.roles}
    return render(request, "teams/join.html", {"invitation": invitation, "roles": roles, "form": form})


@never_cache
def set_password(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    user = User.objects.filter(pk=user_id).first()
    if not user or not default_token_generator.check_token(user, token):
        return render(request, "teams/dead_link.html", status=404)
    form = PasswordForm(request.POST or None)
    if form.is_valid():
        user.set_password(form.cleaned_data["password"])
        user.save(update_fields=["password"])
        login(request, user)
        return redirect(settings.LOGIN_REDIRECT_URL)
    return render(request, "teams/set_password.html", {"form": form, "email": user.email})


@requires(Ability.BELONG)
def account(request: TeamRequest) -> HttpResponse:
    user = request.user
    naming = NameForm(request.POST if "name" in request.POST else None, initial={"name": user.name})
    changing = ChangePasswordForm(user, request.POST if "password" in request.POST else None)
    if naming.is_valid():
        user.name = naming.cleaned_data["name"]
        user.save(update_fields=["name"])
        messages.success(request, "Your name is saved.")
    elif changing.is_valid():
        user.set_password(changing.cleaned_data["password"])
        user.save(update_fields=["password"])
        update_session_auth_hash(request, user)
        messages.success(request, "Your password is changed, and your other browsers are signed out.")
    else:
        return render(request, "teams/account.html", {"naming": naming, "changing": changing})
    return redirect("account")
