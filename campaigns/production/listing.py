"""Which conversations a list shows. The page and the API take the same query."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, time

from django.db.models import Q, QuerySet

from campaigns.production.conversations import conversation_key, find_conversation, sealer_of
from campaigns.production.models import Conversation
from evalhub.errors import Refusal
from evalhub.schema import unknown
from evalhub.teams.models import Team
from evalhub.text import searchable, shorten, storable

SHOWS = {
    "failed": ("Judged as failed", Q(visit__trial__outcome__in=["failed", "error"])),
    "thumbs_down": ("Thumbs down", Q(thumbs="down")),
    "handed_off": ("Handed off", Q(is_handed_off=True)),
    "error": ("Ended in an error", ~Q(error="")),
    "thumbs_up": ("Thumbs up", Q(thumbs="up")),
}
FILTERS = {
    "q": "Words of the user's, or the id of a conversation or a trace.",
    "agent": "The agent's name.",
    "version": "The agent's version.",
    "show": f"One of {', '.join(SHOWS)}.",
    "from": "The first day, as 2030-12-31, in UTC.",
    "to": "The last day.",
}


def conversations_matching(team: Team, query: Mapping[str, str]) -> QuerySet[Conversation]:
    given = {name: storable(query.get(name, "")).strip() for name in FILTERS}
    rows = Conversation.objects.defer("search_text", "seals")
    if given["q"]:
        named = find_conversation(conversation_key(sealer_of(team), given["q"]))
        rows = rows.filter(Q(search_text__contains=searchable(given["q"])) | Q(pk=named.pk if named else 0))
    if given["agent"]:
        rows = rows.filter(agent_name=given["agent"])
    if given["version"]:
        rows = rows.filter(agent_version=given["version"])
    if given["show"]:
        if given["show"] not in SHOWS:
            raise Refusal(f"show: {unknown('choice', given['show'], SHOWS)}")
        rows = rows.filter(SHOWS[given["show"]][1])
    if given["from"]:
        rows = rows.filter(started_at__gte=datetime.combine(_day(given["from"]), time.min, UTC))
    if given["to"]:
        rows = rows.filter(started_at__lte=datetime.combine(_day(given["to"]), time.max, UTC))
    return rows


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise Refusal(f"“{shorten(text, 40)}” is not a day such as 2030-12-31.") from None
