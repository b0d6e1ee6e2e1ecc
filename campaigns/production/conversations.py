"""The one way in which a conversation is stored, whatever its source."""

from collections.abc import Iterable

from django.db import transaction
from django.utils import timezone

from campaigns.engine.models import Transcript, Trial
from campaigns.intake.traces.masking import Sealer, numbered
from campaigns.intake.traces.recording import Recording
from campaigns.production.models import Conversation, EarlySignal, Inbox, TracePart
from evalhub.db import update_rows
from evalhub.teams.models import Team
from evalhub.text import searchable, shorten
from evalhub.transcripts.messages import count_steps

UNNAMED_AGENT = "unnamed"
MAX_KEY_LENGTH = 200
SEARCHED_CHARACTERS = 2000

_REWRITTEN = [f.name for f in Conversation._meta.fields if f.name not in ("id", "team", "key", "created_at")]


def end_user_digest(team: Team, end_user: str) -> str:
    """All that is kept of an end user's id. It is keyed, so that it cannot be found by trying ids."""
    name = end_user.strip()
    return name and team.keyed_digest("end user", name).hex()


def sealer_of(team: Team) -> Sealer:
    return Sealer(team.keyed_digest("masking"))


def conversation_key(sealer: Sealer, given: str) -> str:
    """The id as it is stored. One that is too long, or is itself personal data, goes by its digest."""
    return given if len(given) <= MAX_KEY_LENGTH and sealer.text(given) == given else sealer.digest(given)


def find_conversation(key: str) -> Conversation | None:
    """By its own key, or by the id of one of its traces."""
    rows = Conversation.objects.only("key")
    traced = TracePart.objects.filter(trace_id=key.lower()).values("conversation")
    return rows.filter(key=key).first() or rows.filter(pk__in=traced).first()


def lock_conversations(team: Team) -> None:
    """Until the transaction ends, nobody else stores or changes a conversation of this team."""
    Inbox.objects.select_for_update().get_or_create(team=team)


@transaction.atomic
def store_conversations(team: Team, recordings: Iterable[Recording]) -> list[Conversation]:
    """Mask and store each. One whose key is known replaces the record, and keeps its id and signals."""
    lock_conversations(team)
    sealer, now = sealer_of(team), timezone.now()
    by_key = {one.key if one.is_sealed else conversation_key(sealer, one.key): one for one in recordings}
    known = {row.key: row for row in Conversation.objects.filter(key__in=by_key)}
    early = {signal.key: signal for signal in EarlySignal.objects.filter(key__in=by_key)}
    graded = Trial.objects.filter(transcript__in=[row.transcript_id for row in known.values()])
    shared = set(graded.values_list("transcript_id", flat=True))
    rows = []
    for key, recording in by_key.items():
        row = known.get(key) or Conversation(team=team, key=key)
        told = [[message.dump() for message in recording.messages], recording.error, recording.tools]
        messages, row.error, row.tools = numbered(
            told if recording.is_sealed else sealer.value(told), row.seals
        )
        said = [message["content"] for message in messages if message["role"] == "user"]
        row.opening, row.turns = shorten(next(iter(said), ""), 200), len(said)
        row.search_text = searchable("\n".join([key, *said])[:SEARCHED_CHARACTERS])
        row.agent_name, row.agent_version = recording.agent_name or UNNAMED_AGENT, recording.agent_version
        row.end_user = (
            recording.end_user if recording.is_sealed else end_user_digest(team, recording.end_user)
        )
        row.started_at, row.ended_at, row.changed_at = recording.started_at, recording.ended_at, now
        row.usage = recording.usage and recording.usage.model_dump(exclude_defaults=True)
        row.model, row.cost, row.seconds = recording.model, recording.cost, recording.seconds
        row.steps, row.is_simulated = count_steps(recording.messages), recording.is_simulated
        signals: list[Recording | EarlySignal | None] = [recording, early.get(key)]
        for signal in filter(None, signals):
            row.thumbs = row.thumbs or signal.thumbs or ""
            row.is_handed_off |= signal.is_handed_off
        row.is_counted = False
        kept = None if row.transcript_id in shared else row.transcript_id
        row.transcript = Transcript(pk=kept, team=team, messages=messages)
        rows.append(row)
    update_rows(Transcript, [row.transcript for row in rows if row.transcript.pk], ["messages"])
    Transcript.objects.bulk_create([row.transcript for row in rows if not row.transcript.pk])
    for row in rows:
        row.transcript = row.transcript  # Takes its new id.
    update_rows(Conversation, known.values(), _REWRITTEN)
    Conversation.objects.bulk_create([row for row in rows if not row.pk])
    EarlySignal.objects.filter(key__in=early).delete()
    return rows


@transaction.atomic
def delete_conversations(team: Team, ids: Iterable[int]) -> None:
    """With their spans, and with each transcript that no trial shares."""
    lock_conversations(team)
    rows = Conversation.objects.filter(pk__in=list(ids))
    transcripts = list(rows.values_list("transcript_id", flat=True))
    TracePart.objects.filter(conversation__in=rows).delete()
    rows.only("id").delete()
    Transcript.objects.filter(pk__in=transcripts, trials=None).only("id").delete()
