from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import OuterRef, Subquery
from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from campaigns.agents.models import AgentVersion
from campaigns.engine.models import Campaign
from evalhub.errors import Refusal
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability
from evalhub.teams.signin.confirming import (
    Confirmation,
    ask_for_fresh_login,
    confirm_by_password,
    take_fresh_login,
)
from evalhub.text import digest
from review.releases.api import bundle_response
from review.releases.dossier import campaign_line, dossier_of, safety_rules
from review.releases.evidence import campaigns_of, pooled_evidence, released, why_not_counted
from review.releases.forms import RequestForm, SignForm
from review.releases.gate import campaign_gate, decide_gate
from review.releases.later import changed_gate
from review.releases.models import Policy, Release, Signature
from review.releases.policies import (
    current_policies,
    policy_of,
    policy_warnings,
    run_under_policy,
)
from review.releases.records import erasures_of
from review.releases.schema import ReleaseRequest
from review.releases.signing import (
    approvals,
    latest_release,
    request_release,
    sign_release,
    why_not_approve,
    withdraw_release,
)
from review.releases.traffic import later_shadows

PAGE_SIZE = 30


@requires(Ability.VIEW)
def release_list(request: TeamRequest) -> HttpResponse:
    releases = Release.objects.select_related("requested_by").order_by("-id")
    policies = {policy.agent_name: policy for policy in current_policies()}
    waiting = []
    for release in releases.filter(status=Release.Status.WAITING):
        policy, campaigns = (
            policies[release.agent_name],
            campaigns_of(release.agent_name, release.agent_version),
        )
        evidence = pooled_evidence(campaigns, policy, released(release.agent_name))
        waiting.append((release, decide_gate(policy.spec.gate, evidence)))
    last = Signature.objects.filter(release=OuterRef("pk")).order_by("-id")[:1]
    decided = releases.exclude(status=Release.Status.WAITING).annotate(
        signed_by=Subquery(last.values("name")), signed_at=Subquery(last.values("created_at"))
    )
    signed_off = {
        one.agent_name: one for one in releases.filter(status__in=Release.SIGNED_OFF).order_by("decision")
    }
    agents = dict(AgentVersion.objects.order_by("name", "id").values_list("name", "id"))
    context = {
        "waiting": waiting,
        "page": Paginator(decided, PAGE_SIZE).get_page(request.GET.get("page")),
        "agents": [(name, id, policies.get(name), signed_off.get(name)) for name, id in agents.items()],
    }
    return render(request, "review/releases/list.html", context)


@requires(Ability.EDIT)
def new(request: TeamRequest) -> HttpResponse:
    form = RequestForm(request.POST or None, initial={"agent": request.GET.get("agent")})
    if form.is_valid():
        agent, note = form.cleaned_data["agent"], form.cleaned_data["note"]
        with form.showing_refusals():
            asked = ReleaseRequest(agent=agent.name, version=agent.version, note=note)
            return redirect(request_release(request.member, asked))
    return render(request, "review/releases/new.html", {"form": form})


def _show_release(request: TeamRequest, release: Release, form: SignForm) -> HttpResponse:
    dossier = dossier_of(release)
    policy = Policy.objects.get(pk=dossier["policy"]["id"])
    is_waiting, listed = (
        release.status == Release.Status.WAITING,
        {line["id"] for line in dossier["campaigns"]},
    )
    campaigns = campaigns_of(release.agent_name, release.agent_version)
    context = {
        "release": release,
        "dossier": dossier,
        "digest": digest(dossier),
        "form": form,
        "provider": settings.OIDC_NAME,
        "signatures": release.signatures.defer("evidence").order_by("id"),
        "later_gate": changed_gate(release),
        "later_campaigns": [campaign_line(one, policy) for one in campaigns if one.pk not in listed],
        "agent": AgentVersion.objects.get(name=release.agent_name, version=release.agent_version),
        "is_waiting": is_waiting,
        "later_shadows": later_shadows(release, dossier["shadows"]) if release.decision else [],
        "safety_rules": safety_rules(dossier),
        "erasures": erasures_of(release.pk),
        "needs_reason": not is_waiting or dossier["gate"]["verdict"] != "met",
    }
    # Evidence that has changed is to be read again, from the top.
    is_current = release.status in Release.OPEN and form.data.get("seen") == context["digest"]
    context["mends_in_form"] = is_current
    if is_waiting:
        context |= {
            "approvals": approvals(release, dossier),
            "cannot_approve": why_not_approve(request.member, release, dossier),
            "warnings": policy_warnings(policy),
        }
    return render(request, "review/releases/release.html", context)


@requires(Ability.VIEW)
@never_cache
def release_page(request: TeamRequest, release_id: int) -> HttpResponse:
    return _show_release(request, get_object_or_404(Release, pk=release_id), SignForm(request.user))


@requires(Ability.APPROVE)
@sensitive_post_parameters("password", "code")
@never_cache
def sign(request: TeamRequest, release_id: int) -> HttpResponse:
    """A GET is the way back from a fresh login at the provider. It signs what was posted before it."""
    release, here = get_object_or_404(Release, pk=release_id), reverse("release-sign", args=[release_id])
    form = SignForm(request.user, request.POST)
    if request.method != "POST":
        if not (returned := take_fresh_login(request, here)):
            return redirect(release)
        typed, outcome = returned
        form = SignForm(request.user, initial=typed)
        try:
            if isinstance(outcome, Refusal):
                raise outcome
            return _signed(request, release, outcome, typed)
        except Refusal as refusal:
            messages.error(request, str(refusal))
    elif form.is_valid():
        typed = dict(form.cleaned_data)
        password, code = typed.pop("password", ""), typed.pop("code", "")
        with form.showing_refusals():
            if request.user.uses_sso:
                return ask_for_fresh_login(request, code, typed, here)
            return _signed(request, release, confirm_by_password(request.user, password, code), typed)
    release.refresh_from_db()
    return _show_release(request, release, form)


def _signed(
    request: TeamRequest, release: Release, confirmation: Confirmation, typed: dict[str, Any]
) -> HttpResponse:
    sign_release(request.member, release.pk, confirmation=confirmation, **typed)
    messages.success(request, "Your signature is recorded.")
    return redirect(release)


@requires(Ability.EDIT)
@require_POST
def withdraw(request: TeamRequest, release_id: int) -> HttpResponse:
    return redirect(withdraw_release(request.member, get_object_or_404(Release, pk=release_id).pk))


@requires(Ability.EDIT)
@require_POST
def run(request: TeamRequest, release_id: int) -> HttpResponse:
    return redirect(run_under_policy(request.member, get_object_or_404(Release, pk=release_id)))


@requires(Ability.VIEW)
def bundle(request: TeamRequest, release_id: int) -> FileResponse:
    return bundle_response(get_object_or_404(Release, pk=release_id))


@requires(Ability.VIEW)
def campaign_panel(request: TeamRequest, campaign_id: int) -> HttpResponse:
    """The gate and the sign-off, for the campaign page."""
    campaign = get_object_or_404(Campaign, pk=campaign_id)
    policy, release = (
        policy_of(campaign.agent_name),
        latest_release(campaign.agent_name, campaign.agent_version),
    )
    context = {
        "campaign": campaign,
        "gate": campaign_gate(campaign),
        "release": release,
        "can_request": not (release and release.status in Release.OPEN) and campaign.source == "run",
        "why_not": policy and why_not_counted(campaign, policy),
    }
    return render(request, "review/releases/_campaign.html", context)
