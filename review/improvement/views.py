from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from campaigns.agents.models import JudgeVersion
from campaigns.judges.improvement import start_improvement
from campaigns.judges.studies import StudySpec, outlay_of
from evalhub.errors import Refusal
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability
from review.improvement.drafting import draft_of


@requires(Ability.EDIT)
def improve(request: TeamRequest, judge_id: int) -> HttpResponse:
    """A GET gives the judge's page its card: what a draft would take, or why there can be none."""
    version = get_object_or_404(JudgeVersion, pk=judge_id)
    if request.method == "POST":
        spec = StudySpec.parse({"max_cost": request.POST.get("max_cost") or None})
        return redirect(start_improvement(request.member, draft_of(version), spec.max_cost))
    context: dict[str, Any] = {"version": version}
    try:
        draft = draft_of(version)
        context |= {"draft": draft, "outlay": outlay_of(draft.gradings)}
    except Refusal as refusal:
        context["refusal"] = str(refusal)
    return render(request, "campaigns/judges/_improve.html", context)
