from django.core.paginator import Paginator
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render

from campaigns.production.models import Conversation
from evalhub.teams.access import TeamRequest, requires
from evalhub.teams.models import Ability
from evalhub.transcripts.display import turns_of, whole_text


@requires(Ability.VIEW)
def conversation_list(request: TeamRequest) -> HttpResponse:
    page = Paginator(Conversation.objects.order_by("-started_at", "-id"), 50).get_page(
        request.GET.get("page")
    )
    return render(request, "campaigns/production/conversations.html", {"page": page})


@requires(Ability.VIEW)
def conversation_page(request: TeamRequest, conversation_id: int) -> HttpResponse:
    conversation = get_object_or_404(Conversation.objects.select_related("transcript"), pk=conversation_id)
    result = conversation.as_result()
    if "part" in request.GET:
        try:
            text = whole_text(result.messages, request.GET["part"])
        except (LookupError, ValueError):
            raise Http404 from None
        return render(request, "parts/whole_text.html", {"text": text})
    context = {"conversation": conversation, "result": result, "turns": turns_of(result.messages)}
    return render(request, "campaigns/production/conversation.html", context)
