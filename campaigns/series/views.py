from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from campaigns.engine.models import Campaign
from campaigns.series.history import finished_history, previous_of
from campaigns.series.models import Schedule
from campaigns.series.schedules import Timing, run_to_repeat, set_schedule, stop_schedule
from evalhub.charts import Line, line_chart
from evalhub.forms import SchemaForm
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability

MOST_SHOWN = 30


def history_tab(campaign: Campaign) -> dict[str, Any]:
    finished = finished_history(campaign.name).select_related("golden_version__golden_set").defer("spec")
    shown = list(finished[:MOST_SHOWN])
    schedule = Schedule.objects.filter(series=campaign.name).first()
    form = SchemaForm(Timing, initial=schedule.timing if schedule else {})
    form.fields["at"].widget.input_type = "time"
    return {
        "campaigns": shown,
        "count": finished.count(),
        "chart": _chart(shown[::-1], campaign.k) if len(shown) > 1 else None,
        "has_other_k": any(other.k != campaign.k for other in shown),
        "has_other_tasks": len({(other.golden_version_id, other.headline["tasks"]) for other in shown}) > 1,
        "previous": previous_of(campaign),
        "repeated": run_to_repeat(campaign.name),
        "schedule": schedule,
        "timing": schedule and Timing.parse(schedule.timing),
        "form": form,
    }


def _chart(campaigns: list[Campaign], k: int) -> dict[str, Any]:
    lines = [Line("Mean", "second", [one.headline["mean"] for one in campaigns])]
    if k > 1:
        rates = [one.headline["pass_hat"] if one.k == k else None for one in campaigns]
        lines.append(Line(f"pass^{k}: all {k} tries pass", "main", rates))
    return line_chart("The series, from its oldest campaign", [f"#{one.pk}" for one in campaigns], lines)


@requires(Ability.EDIT)
@require_POST
def change_schedule(request: TeamRequest, campaign_id: int) -> HttpResponse:
    campaign = get_object_or_404(Campaign, pk=campaign_id)
    if "stop" in request.POST:
        stop_schedule(request.member, campaign.name)
        messages.success(request, f"{campaign.name} no longer runs on a schedule.")
    else:
        timing = Timing.parse({key: request.POST[key] for key in Timing.model_fields if key in request.POST})
        set_schedule(request.member, campaign.name, timing)
        messages.success(request, f"{campaign.name} runs {timing}.")
    return redirect(f"{campaign.get_absolute_url()}?tab=history#details")
