from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from campaigns.engine.models import Campaign
from campaigns.reports.report import report_of
from campaigns.stress.api import StressState
from campaigns.stress.conditions import conditions_of
from campaigns.stress.findings import GROUPS
from campaigns.stress.runs import USUAL_FAULT_RATE, StressSpec, start_stress, stop_stress, why_not_stressed
from evalhub.errors import Refusal
from evalhub.forms import SchemaForm
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability


@requires(Ability.VIEW)
def stress_page(request: TeamRequest, campaign_id: int) -> HttpResponse:
    return _stress_page(request, get_object_or_404(Campaign, pk=campaign_id))


def _stress_page(request: TeamRequest, campaign: Campaign, form: SchemaForm | None = None) -> HttpResponse:
    state = StressState.of(campaign)
    if request.htmx and state.status != "running":
        return HttpResponseClientRefresh()
    reach = max([0.05, *(one.change["high"] for one in state.conditions if one.change)])
    context: dict[str, Any] = {
        "campaign": campaign,
        "state": state,
        "obstacle": why_not_stressed(campaign),
        # One scale for all rows, from a drop of 100 points to the highest end of an interval.
        "zero": 1 / (1 + reach),
        "half": 0.5 / (1 + reach),
        "rows": [(one, GROUPS[one.group], _on_scale(one.change, reach)) for one in state.conditions],
    }
    if request.member.may["edit"] and not context["obstacle"] and state.status in ("none", "finished"):
        context |= _offer(request, campaign, state) | {
            "form": form or SchemaForm(StressSpec, skip=("conditions",))
        }
    return render(request, "campaigns/stress/stress.html", context)


def _on_scale(change: Any, reach: float) -> dict[str, float] | None:
    return {end: (1 + at) / (1 + reach) for end, at in change.items()} if change else None


def _offer(request: TeamRequest, campaign: Campaign, state: StressState) -> dict[str, Any]:
    offered = conditions_of(campaign, USUAL_FAULT_RATE)
    tried = {one.condition for one in state.conditions if one.status == "finished"}
    ticked = (
        request.POST.getlist("conditions") if request.POST else [c.key for c in offered if c.key not in tried]
    )
    total, tasks = report_of(campaign).cost.total, campaign.tasks.count()
    share = sum(len(condition.tasks) for condition in offered) / tasks
    return {
        "groups": [(key, title, [c for c in offered if c.group == key]) for key, title in GROUPS.items()],
        "ticked": ticked,
        "trials": round(share * campaign.trials_total),
        "cost": None if total is None else share * total,
        "seconds": share * campaign.seconds_running,
    }


@requires(Ability.EDIT)
@require_POST
def start(request: TeamRequest, campaign_id: int) -> HttpResponse:
    campaign = get_object_or_404(Campaign, pk=campaign_id)
    chosen = request.POST.getlist("conditions")
    form = SchemaForm(StressSpec, request.POST, fixed={"conditions": chosen or None})
    if form.is_valid():
        with form.showing_refusals():
            if not chosen:
                raise Refusal("Tick at least one condition.")
            start_stress(request.member, campaign, form.value)
            return redirect("stress", campaign.pk)
    return _stress_page(request, campaign, form)


@requires(Ability.EDIT)
@require_POST
def stop(request: TeamRequest, campaign_id: int) -> HttpResponse:
    stop_stress(request.member, get_object_or_404(Campaign, pk=campaign_id))
    return redirect("stress", campaign_id)
