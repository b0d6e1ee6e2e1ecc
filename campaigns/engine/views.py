from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from campaigns.agents.models import EnvironmentVersion, JudgeVersion
from campaigns.engine.api import ResumeSpec
from campaigns.engine.forecast import forecast, gate_warnings, task_warnings
from campaigns.engine.forms import CampaignForm
from campaigns.engine.lifecycle import cancel_campaign, pause_campaign, resume_campaign
from campaigns.engine.models import Campaign
from campaigns.engine.start import read_spec, run_again, start_campaign
from campaigns.environments.versions import reference_to
from campaigns.golden.versions import find_version
from evalhub.errors import Refusal
from evalhub.files.yaml_text import dump_yaml, load_yaml
from evalhub.form_fields import LongText
from evalhub.forms import Form
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability

TRY_OUT_TASKS = 3


class YamlForm(Form):
    yaml = LongText(
        label="Campaign file", widget=forms.Textarea({"rows": 16, "class": "code", "spellcheck": "false"})
    )


@requires(Ability.EDIT)
def new(request: TeamRequest) -> HttpResponse:
    asked = request.GET.get("from", "")
    earlier = get_object_or_404(Campaign, pk=asked) if asked.isdecimal() else None
    form = CampaignForm(request.POST if request.method == "POST" else None, _initial(request, earlier))
    if "golden_set" in request.GET and not form.choices.agents:
        return redirect(reverse("agent-new", query={"golden_set": request.GET["golden_set"]}))
    if request.method == "POST" and (spec := form.spec()):
        if "try_out" in request.POST:
            spec.task_limit = TRY_OUT_TASKS
        try:
            return redirect(start_campaign(request.member, spec))
        except Refusal as refusal:
            form.refusal = str(refusal)
    return render(request, "campaigns/engine/new.html", {"form": form, "earlier": earlier})


def _initial(request: TeamRequest, earlier: Campaign | None) -> dict[str, Any]:
    initial: dict[str, Any] = {"checks": [{"type": "contains"}], "trials": 8}
    if earlier:
        golden_set = earlier.golden_version and earlier.golden_version.golden_set_id
        initial |= earlier.spec | {"golden_set": golden_set, "agent": earlier.agent_id, "task_limit": None}
    if request.GET.get("judge", "").isdecimal():
        initial["judges"] = [get_object_or_404(JudgeVersion, pk=request.GET["judge"]).settings]
    if request.GET.get("environment", "").isdecimal():
        initial |= reference_to(get_object_or_404(EnvironmentVersion, pk=request.GET["environment"]))
        initial["checks"] = []  # The state and the policy grade it.
    return initial | {name: request.GET[name] for name in ("golden_set", "agent") if name in request.GET}


@requires(Ability.EDIT)
@require_POST
def show_forecast(request: TeamRequest) -> HttpResponse:
    spec = CampaignForm(request.POST, {}).spec()
    found = spec and forecast(spec, find_version(spec.golden_set.name).task_count)
    context = {
        "forecast": found,
        "spec": spec,
        "warnings": spec and task_warnings(spec) + gate_warnings(spec),
    }
    return render(request, "campaigns/engine/_forecast.html", context)


@requires(Ability.EDIT)
def new_from_yaml(request: TeamRequest) -> HttpResponse:
    form = YamlForm(request.POST or None)
    if form.is_valid():
        try:
            return redirect(start_campaign(request.member, read_spec(load_yaml(form.cleaned_data["yaml"]))))
        except Refusal as refusal:
            form.add_error("yaml", str(refusal))
    return render(request, "campaigns/engine/yaml.html", {"form": form})


@requires(Ability.VIEW)
def download_yaml(request: TeamRequest, campaign_id: int) -> HttpResponse:
    campaign = get_object_or_404(Campaign, pk=campaign_id, source=Campaign.Source.RUN)
    settings = campaign.spec | {"golden_set": campaign.spec["golden_set"]["name"]}
    for key in ("commit", "branch"):  # They belong to one run, and `evalhub run` finds them afresh.
        settings.pop(key, None)
    headers = {"Content-Disposition": f'attachment; filename="campaign-{campaign.pk}.yaml"'}
    return HttpResponse(dump_yaml(settings), content_type="application/yaml", headers=headers)


@requires(Ability.EDIT)
@require_POST
def pause(request: TeamRequest, campaign_id: int) -> HttpResponse:
    return redirect(pause_campaign(request.member, get_object_or_404(Campaign, pk=campaign_id).pk))


@requires(Ability.EDIT)
@require_POST
def resume(request: TeamRequest, campaign_id: int) -> HttpResponse:
    campaign = get_object_or_404(Campaign, pk=campaign_id)
    typed = {name: request.POST[name] or None for name in ResumeSpec.model_fields if name in request.POST}
    changes = ResumeSpec.parse(typed).model_dump(exclude_unset=True)
    return redirect(resume_campaign(request.member, campaign.pk, **changes))


@requires(Ability.EDIT)
@require_POST
def cancel(request: TeamRequest, campaign_id: int) -> HttpResponse:
    return redirect(cancel_campaign(request.member, get_object_or_404(Campaign, pk=campaign_id).pk))


@requires(Ability.EDIT)
@require_POST
def again(request: TeamRequest, campaign_id: int) -> HttpResponse:
    return redirect(run_again(request.member, get_object_or_404(Campaign, pk=campaign_id)))
