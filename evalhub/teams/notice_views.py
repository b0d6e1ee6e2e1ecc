"""What a member is told by e-mail, and the team's webhooks."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from evalhub.forms import Form
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.delivery import add_webhook, delete_webhook, send_test
from evalhub.teams.models import Ability, Notice, Topic, Webhook
from evalhub.teams.notices import follow_topics, followed_topics, open_topics

MOST_SHOWN = 20


class WebhookForm(Form):
    name = forms.CharField(max_length=200, widget=forms.TextInput({"placeholder": "#agent-quality"}))
    url = forms.CharField(
        label="URL",
        help_text="Stored encrypted, and never shown again.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    topics = forms.MultipleChoiceField(
        label="Post when", choices=Topic, initial=Topic.values, widget=forms.CheckboxSelectMultiple
    )


@requires(Ability.BELONG)
def notices(request: TeamRequest) -> HttpResponse:
    if request.method == "POST":
        follow_topics(request.member, request.POST.getlist("follows"))
        messages.success(request, "Your choices are saved.")
        return redirect("notices")
    return _page(request, WebhookForm())


def _page(request: TeamRequest, form: WebhookForm) -> HttpResponse:
    member = request.member
    recent = Notice.objects.filter(Q() if member.can(Ability.MANAGE) else Q(email=member.user.email))
    context = {
        "sends_email": bool(settings.EMAIL_HOST),
        "topics": open_topics(member),
        "followed": followed_topics(member),
        "webhooks": [
            (hook, [Topic(t).label for t in hook.topics]) for hook in Webhook.objects.order_by("id")
        ],
        "form": form,
        "recent": recent.select_related("webhook").order_by("-id")[:MOST_SHOWN],
    }
    return render(request, "teams/notices.html", context)


@requires(Ability.BELONG)
@require_POST
def email_test(request: TeamRequest) -> HttpResponse:
    send_test(request.member)
    messages.success(request, f"The mail server took a test for {request.user.email}.")
    return redirect("notices")


@requires(Ability.MANAGE)
def webhook_new(request: TeamRequest) -> HttpResponse:
    form = WebhookForm(request.POST or None)
    if form.is_valid():
        with form.showing_refusals():
            webhook = add_webhook(request.member, **form.cleaned_data)
            messages.success(request, f"The webhook “{webhook.name}” is added. Send it a test.")
            return redirect("notices")
    return _page(request, form)


@requires(Ability.MANAGE)
@require_POST
def webhook_test(request: TeamRequest, webhook_id: int) -> HttpResponse:
    webhook = get_object_or_404(Webhook, pk=webhook_id)
    send_test(request.member, webhook)
    messages.success(request, f"The webhook “{webhook.name}” took the test.")
    return redirect("notices")


@requires(Ability.MANAGE)
@require_POST
def webhook_delete(request: TeamRequest, webhook_id: int) -> HttpResponse:
    webhook = get_object_or_404(Webhook, pk=webhook_id)
    delete_webhook(request.member, webhook)
    messages.success(request, f"The webhook “{webhook.name}” is deleted.")
    return redirect("notices")
