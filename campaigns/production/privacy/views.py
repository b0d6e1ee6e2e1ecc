from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from campaigns.production.models import Conversation
from campaigns.production.privacy.erasure import ErasureSpec, erase_user, find_data
from campaigns.production.privacy.retention import RetentionSpec, expired, retention_days, set_retention
from evalhub.forms import SchemaForm
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability


class ErasureForm(SchemaForm):
    conversation = forms.IntegerField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: Any = None) -> None:
        super().__init__(ErasureSpec, data)
        self.fields["end_user"].required = not self["conversation"].value()


def _page(request: TeamRequest, **context: Any) -> HttpResponse:
    days = retention_days()
    usual = {
        "days": days,
        "kept": Conversation.objects.count(),
        "oldest": Conversation.objects.order_by("started_at").values_list("started_at", flat=True).first(),
        "retention": SchemaForm(RetentionSpec, initial={"days": days}),
        "erasure": ErasureForm(),
    }
    return render(request, "campaigns/production/privacy/settings.html", usual | context)


@requires(Ability.MANAGE)
def privacy_page(request: TeamRequest) -> HttpResponse:
    if request.method != "POST":
        return _page(request)
    form = SchemaForm(RetentionSpec, request.POST)
    if not form.is_valid():
        return _page(request, retention=form)
    doomed = expired(form.value.days).count() if form.value.days else 0
    if doomed and request.POST.get("confirmed") != str(form.value.days):
        return _page(request, retention=form, doomed=doomed)
    set_retention(request.member, form.value)
    messages.success(request, "Saved.")
    return redirect("privacy")


@requires(Ability.MANAGE)
@require_POST
def erase(request: TeamRequest) -> HttpResponse:
    """Shows what would go, and then does it. Both are posts, which keeps the user's id out of access logs."""
    form = ErasureForm(request.POST)
    if form.is_valid():
        with form.showing_refusals():
            if "confirmed" in request.POST:
                messages.success(request, f"Erased: {erase_user(request.member, form.value)}.")
                return redirect("privacy")
            extent = find_data(request.member.team, form.value).extent()
            context = {"asked": form.value, "extent": extent}
            return render(request, "campaigns/production/privacy/erase.html", context)
    return _page(request, erasure=form)
