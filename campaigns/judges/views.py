from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from campaigns.agents.models import JudgeVersion
from campaigns.agents.versions import next_version, save_new_settings
from campaigns.engine.forecast import judging_cost
from campaigns.engine.models import Campaign
from campaigns.harness.judges.judge import Judge
from campaigns.judges.api import StudyState
from campaigns.judges.bias import plan_audit, start_audit
from campaigns.judges.forms import AuditForm, JudgeForm, RegradeForm, TryForm
from campaigns.judges.improvement import adopt_draft, adopted_version
from campaigns.judges.models import Study
from campaigns.judges.regrade import regrade
from campaigns.judges.starters import STARTERS
from campaigns.judges.studies import Outlay, StudySpec, cancel_study, cap_of, outlay_of, resume_study
from campaigns.judges.transcripts import gradable_trials
from campaigns.judges.trying import try_judge
from evalhub.errors import Refusal
from evalhub.outbound.protocols import PROTOCOLS
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability
from evalhub.transcripts.messages import Message

AT_THE_CAP = "The spending cap does not cover the rest. Raise it to go on."


@requires(Ability.VIEW)
def judge_list(request: TeamRequest) -> HttpResponse:
    by_name: dict[str, list[JudgeVersion]] = {}
    for version in JudgeVersion.objects.order_by("-id"):
        by_name.setdefault(version.name, []).append(version)
    context = {"judges": list(by_name.values()), "starters": STARTERS}
    return render(request, "campaigns/judges/list.html", context)


@requires(Ability.VIEW)
def judge_page(request: TeamRequest, judge_id: int) -> HttpResponse:
    return _show_judge(request, get_object_or_404(JudgeVersion, pk=judge_id), AuditForm())


def _show_judge(request: TeamRequest, version: JudgeVersion, audit_form: AuditForm) -> HttpResponse:
    judge = Judge.parse(version.settings)
    blank = [Message(role="user", content="…"), Message(role="assistant", content="…")]
    context = {
        "version": version,
        "judge": judge,
        "protocol": PROTOCOLS[judge.kind].title,
        "prompt": "\n\n".join(judge.prompt_for(blank, "…")),
        "versions": JudgeVersion.objects.filter(name=judge.name).select_related("created_by").order_by("-id"),
        "studies": version.studies.defer("draft", "labels").order_by("-id")[:20],
        "audit_form": audit_form,
    }
    return render(request, "campaigns/judges/judge.html", context)


@requires(Ability.EDIT)
def judge_form(request: TeamRequest, judge_id: int | None = None) -> HttpResponse:
    """A new judge, or the next version of one."""
    base = get_object_or_404(JudgeVersion, pk=judge_id) if judge_id else None
    kind = request.GET.get("kind", base.settings["kind"] if base else "")
    kind = kind if kind in PROTOCOLS else "openai-chat"
    initial: dict[str, Any] = STARTERS.get(request.GET.get("starter", ""), {}) | {"version": "1"}
    if base:
        initial = base.settings | {"version": next_version(base)}
    if initial.get("kind") != kind:
        initial |= {"url": PROTOCOLS[kind].usual_url, "model": "", "secret": None}
    form = JudgeForm(kind, request.POST or None, initial)
    if request.htmx:
        return _try_unsaved(request, form)
    refusal = ""
    if request.method == "POST":
        try:
            with transaction.atomic():
                judge = form.judge()
                form.settings.save_key(request.member)
                return redirect("judge", save_new_settings(request.member, judge).pk)
        except (Refusal, PermissionDenied) as cause:
            refusal = str(cause)
    context = {
        "form": form,
        "refusal": refusal,
        "base": base,
        "kind": kind,
        "protocols": PROTOCOLS,
        "starters": STARTERS,
        "try_form": TryForm(),
    }
    return render(request, "campaigns/judges/form.html", context)


def _try_unsaved(request: TeamRequest, form: JudgeForm) -> HttpResponse:
    where = TryForm(request.POST)
    context: dict[str, Any]
    try:
        judge = form.judge()
        if not where.is_valid():
            raise Refusal("\n".join(f"{field.label}: {field.errors[0]}" for field in where if field.errors))
        campaign = Campaign.objects.get(pk=where.cleaned_data["campaign"])
        tried = try_judge(judge, form.settings.secrets(judge), campaign, where.cleaned_data["transcripts"])
        context = {"tried": tried}
    except Refusal as refusal:
        context = {"refusal": str(refusal)}
    return render(request, "campaigns/judges/_tried.html", context)


@requires(Ability.EDIT)
@require_POST
def audit(request: TeamRequest, judge_id: int) -> HttpResponse:
    version, form = get_object_or_404(JudgeVersion, pk=judge_id), AuditForm(request.POST)
    if request.htmx:
        outlay = outlay_of(plan_audit(version, form.value)) if form.is_valid() else None
        return render(request, "campaigns/judges/_outlay.html", {"outlay": outlay})
    if form.is_valid():
        with form.showing_refusals():
            return redirect(start_audit(request.member, version, form.value))
    return _show_judge(request, version, form)


@requires(Ability.VIEW)
def study_page(request: TeamRequest, study_id: int) -> HttpResponse:
    study = get_object_or_404(Study.objects.select_related("judge", "created_by"), pk=study_id)
    state, campaigns = StudyState.of(study), list(study.campaigns.defer("spec").order_by("id"))
    paused = next((campaign for campaign in campaigns if campaign.pause_reason), None)
    is_at_cap = paused and paused.max_cost and paused.spent >= paused.max_cost
    context = {
        "study": study,
        "state": state,
        "done": sum(campaign.trials_done for campaign in state.campaigns),
        "total": sum(campaign.trials_total for campaign in state.campaigns),
        "spent": sum(campaign.spent for campaign in campaigns),
        "cap": cap_of(campaigns),
        # A campaign's own reason would name only its share of the cap.
        "pause_reason": AT_THE_CAP if is_at_cap else paused and paused.pause_reason,
        "biases": [found.probe for found in state.probes or () if found.finding == "biased"],
        "tested": [found.probe for found in state.probes or () if found.finding == "not_found"],
        "adopted": study.draft and adopted_version(study),
    }
    return render(request, f"campaigns/judges/{study.kind}.html", context)


@requires(Ability.EDIT)
@require_POST
def adopt(request: TeamRequest, study_id: int) -> HttpResponse:
    return redirect("judge", adopt_draft(request.member, get_object_or_404(Study, pk=study_id)).pk)


@requires(Ability.EDIT)
@require_POST
def resume(request: TeamRequest, study_id: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=study_id)
    spec = StudySpec.parse({"max_cost": request.POST.get("max_cost") or None})
    resume_study(request.member, study, spec.max_cost)
    return redirect(study)


@requires(Ability.EDIT)
@require_POST
def cancel(request: TeamRequest, study_id: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=study_id)
    cancel_study(request.member, study)
    return redirect(study)


@requires(Ability.EDIT)
def regrade_form(request: TeamRequest, campaign_id: int) -> HttpResponse:
    campaign = get_object_or_404(Campaign, pk=campaign_id)
    form, refusal = RegradeForm(campaign, request.POST or None), ""
    if request.htmx:
        judges = list(map(Judge.parse, form.judges.values)) if form.judges.is_valid() else []
        trials = gradable_trials().filter(campaign=campaign)
        count = trials.count()
        outlay = Outlay(count * len(judges), judging_cost(judges, trials, count)) if judges else None
        return render(request, "campaigns/judges/_outlay.html", {"outlay": outlay})
    if request.method == "POST":
        try:
            return redirect(regrade(request.member, campaign, form.spec()))
        except Refusal as cause:
            refusal = str(cause)
    context = {"campaign": campaign, "form": form, "refusal": refusal}
    return render(request, "campaigns/judges/regrade.html", context)
