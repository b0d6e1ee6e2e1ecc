from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from campaigns.production.models import Conversation
from campaigns.production.shadow.findings import Shadow, shadow_runs, unrecorded_tools
from campaigns.production.shadow.forms import ShadowForm
from campaigns.production.shadow.runs import cancel_shadow, start_shadow
from campaigns.reports.compare_views import TONES
from evalhub.errors import Refusal
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability

PAGE_SIZE = 20


@requires(Ability.VIEW)
def shadow_list(request: TeamRequest) -> HttpResponse:
    page = Paginator(shadow_runs().order_by("-id"), PAGE_SIZE).get_page(request.GET.get("page"))
    rows = [(run, Shadow.of(run)) for run in page]
    return render(request, "campaigns/production/shadow/list.html", {"page": page, "rows": rows})


@requires(Ability.EDIT)
def new_shadow(request: TeamRequest) -> HttpResponse:
    counts = Conversation.objects.values_list("agent_name").annotate(total=Count("id")).order_by("-total")
    names = dict(counts[:100])
    name = request.GET.get("agent", "")
    name = name if name in names else next(iter(names), "")
    form = ShadowForm(name, request.POST or None, request.GET.get("candidate", ""))
    if request.method == "POST" and not request.htmx:  # By htmx it only asks for the candidate's warning.
        try:
            return redirect(start_shadow(request.member, form.spec()))
        except Refusal as refusal:
            form.refusal = str(refusal)
    return render(request, "campaigns/production/shadow/new.html", {"form": form, "names": names})


@requires(Ability.VIEW)
def shadow_page(request: TeamRequest, shadow_id: int) -> HttpResponse:
    run = get_object_or_404(shadow_runs(), pk=shadow_id)
    found = Shadow.of(run)
    if request.htmx and found.status != "running":
        return HttpResponseClientRefresh()
    changes = {change: len(keys) for change, keys in found.comparison.changes.items()}
    context = {"run": run, "found": found, "tone": TONES[found.verdict], "changes": changes}
    context |= {
        "sides": [run.candidate, run.base],
        "unrecorded": unrecorded_tools(run) if found.unrecorded else [],
    }
    return render(request, "campaigns/production/shadow/shadow.html", context)


@requires(Ability.EDIT)
@require_POST
def cancel(request: TeamRequest, shadow_id: int) -> HttpResponse:
    run = get_object_or_404(shadow_runs(), pk=shadow_id)
    cancel_shadow(request.member, run)
    return redirect(run)
