from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from campaigns.agents.models import AgentVersion
from evalhub.errors import Refusal
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability
from review.releases.forms import PolicyForm
from review.releases.models import Policy, Release
from review.releases.policies import (
    default_settings,
    differences,
    policy_of,
    policy_warnings,
    save_policy,
)


@requires(Ability.VIEW)
def policy_page(request: TeamRequest, agent_id: int) -> HttpResponse:
    agent = get_object_or_404(AgentVersion, pk=agent_id)
    versions = list(
        Policy.objects.filter(agent_name=agent.name).select_related("created_by").order_by("-number")
    )
    context: dict[str, object] = {"agent": agent}
    if versions:
        policy, spec = versions[0], versions[0].spec
        context |= {
            "policy": policy,
            "rules": [rule.wording(spec.headline_k) for rule in spec.gate],
            "warnings": policy_warnings(policy),
            "waiting": Release.objects.filter(agent_name=agent.name, status=Release.Status.WAITING),
            "history": [
                (after, differences(before.spec, after.spec))
                for after, before in zip(versions, [*versions[1:], versions[-1]], strict=True)
            ],
        }
    return render(request, "review/releases/policy.html", context)


@requires(Ability.APPROVE)
def edit_policy(request: TeamRequest, agent_id: int) -> HttpResponse:
    agent = get_object_or_404(AgentVersion, pk=agent_id)
    policy = policy_of(agent.name)
    initial = policy.settings if policy else default_settings(agent.name)
    form = PolicyForm(request.POST if request.method == "POST" else None, initial)
    if request.method == "POST":
        try:
            save_policy(request.member, form.spec())
        except Refusal as refusal:
            form.refusal = str(refusal)
        else:
            messages.success(
                request, "The policy is saved. Releases that wait are held against it from now on."
            )
            return redirect("release-policy", agent.pk)
    return render(request, "review/releases/edit_policy.html", {"agent": agent, "form": form})
