"""Spans are stored as they come, and put together into conversations soon after."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from pathlib import PurePath
from typing import IO

from django.db import transaction
from django.db.models import Count, Q
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from campaigns.harness.tracing import is_trial_trace
from campaigns.intake.traces.assembly import assemble, conversation_id
from campaigns.intake.traces.chat import Chat
from campaigns.intake.traces.files import read_traces
from campaigns.intake.traces.recording import Recording
from campaigns.intake.traces.span import Span, name_of
from campaigns.production.conversations import (
    conversation_key,
    delete_conversations,
    end_user_digest,
    lock_conversations,
    sealer_of,
    store_conversations,
)
from campaigns.production.models import Conversation, EarlySignal, TracePart
from campaigns.production.watch.traffic import uncount
from evalhub.db import update_rows
from evalhub.errors import Refusal
from evalhub.teams import audit
from evalhub.teams.models import Membership, Team
from evalhub.text import counted, digest, shorten

log = logging.getLogger(__name__)

BATCH_PARTS = 200
BATCH_SPANS = 1000
# A conversation is rebuilt whole when it grows, so an id that is used for everything must not hold it all.
MAX_PARTS = 500
CHORE_SECONDS = 9
LEFTOVER_DAYS = 7


def store_spans(team: Team, spans: Iterable[Span]) -> list[str]:
    """Mask and store them, and give their traces' ids. A trial's spans are test data, and not masked."""
    sealer = sealer_of(team)
    by_trace: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        if span.kind == "chat":  # Its id comes from its words, which it must not give away.
            span.trace_id = sealer.digest(span.trace_id)
        else:  # Langfuse takes any text as an id.
            span.trace_id = conversation_key(sealer, span.trace_id)
        if not is_trial_trace(span.trace_id):
            sealer.span(span)
        span.conversation = conversation_key(sealer, span.conversation)
        by_trace[span.trace_id].append(span)
    users = {span.end_user for own in by_trace.values() for span in own}
    digests = {user: end_user_digest(team, user) for user in users}
    parts = [
        TracePart(
            team_id=team.pk,
            trace_id=trace_id,
            digest=digest(sorted(span.id for span in own))[:16],
            spans=[span.dump() | {"end_user": digests[span.end_user]} for span in own],
            has_steps=any(span.kind in ("model", "tool") for span in own),
            is_new=not is_trial_trace(trace_id),
        )
        for trace_id, own in sorted(by_trace.items())  # In one order, so that two requests cannot deadlock.
    ]
    TracePart.objects.bulk_create(parts, ignore_conflicts=True)
    return list(by_trace)


@transaction.atomic
def add_chat(team: Team, chat: Chat) -> Conversation:
    try:
        span = chat.span(salt=time.time_ns())
    except (ValueError, TypeError, AttributeError) as error:
        raise Refusal(f"The conversation cannot be read: {shorten(str(error))}.") from None
    lock_conversations(team)
    traces = store_spans(team, [span])
    assemble_traces(team, traces)
    return Conversation.objects.get(parts__trace_id=traces[0])


@dataclass(frozen=True)
class Imported:
    conversations: list[int]
    spans: int


@transaction.atomic
def import_conversations(member: Membership, file: IO[bytes], filename: str, agent: str = "") -> Imported:
    """All of a file, or nothing. What has been imported before is not added twice."""
    team, spans, count = member.team, read_traces(file), 0
    traces: dict[str, None] = {}
    lock_conversations(team)
    while batch := list(islice(spans, BATCH_SPANS)):
        for span in batch:
            span.service = name_of(agent) or span.service
            span.source = name_of(PurePath(filename).name.partition(".")[0])
        traces |= dict.fromkeys(store_spans(team, batch))
        count += len(batch)
    ids: set[int] = set()
    waiting = iter(traces)
    while some := list(islice(waiting, BATCH_PARTS)):
        assemble_traces(team, [trace for trace in some if not is_trial_trace(trace)])
        ids.update(Conversation.objects.filter(parts__trace_id__in=some).values_list("id", flat=True))
    if not ids:
        raise Refusal(
            f"The file holds {counted(count, 'span')}, and no production call of a model, a tool or an agent "
            "by the GenAI or the OpenInference conventions."
        )
    words = f"imported {counted(len(ids), 'conversation')} from {shorten(filename)}"
    audit.record(member, "conversations.imported", words)
    return Imported(sorted(ids), count)


def assemble_new(team: Team) -> bool:
    """Put the oldest of the team's new spans into conversations. Whether there were any."""
    new = TracePart.objects.filter(is_new=True).order_by("id").values_list("trace_id", flat=True)
    if not new.exists():
        return False
    with transaction.atomic():
        lock_conversations(team)
        assemble_traces(team, set(new[:BATCH_PARTS]))
    return True


def assemble_traces(team: Team, trace_ids: Collection[str]) -> None:
    """Rebuild the conversations that these traces belong to, or did. The caller holds the team's lock."""
    parts = list(TracePart.objects.filter(trace_id__in=trace_ids).order_by("id"))
    homes = {part.trace_id: part.conversation_id for part in parts if part.conversation_id}
    keys = _keys_of(parts, homes)
    known = Conversation.objects.filter(Q(key__in=keys.values()) | Q(pk__in=homes.values()))
    stored_keys = dict(known.values_list("id", "key"))
    others = TracePart.objects.filter(conversation__in=list(stored_keys)).exclude(trace_id__in=trace_ids)
    spans: dict[str, list[Span]] = defaultdict(list)
    for part in sorted([*parts, *others], key=lambda part: part.pk):
        spans[keys.get(part.trace_id) or stored_keys[part.conversation_id or 0]] += part.read()
    emptied = {pk for pk, key in stored_keys.items() if key not in spans}
    for trace_id, pk in homes.items():
        # The conversation's id came with a later span. What went by its trace's id now goes by that.
        if pk in emptied and keys[trace_id] not in stored_keys.values():
            Conversation.objects.filter(pk=pk).update(key=keys[trace_id])
            stored_keys[pk] = keys[trace_id]
            emptied.remove(pk)
    recordings = {key: found for key in spans if (found := _assembled(key, spans[key]))}
    _hand_on_signals(recordings, keys, {trace: pk for trace, pk in homes.items() if pk in emptied})
    ids = {row.key: row.pk for row in store_conversations(team, recordings.values())}
    changed = [part for part in parts if part.is_new or part.conversation_id != ids.get(keys[part.trace_id])]
    for part in changed:
        part.is_new, part.conversation_id = False, ids.get(keys[part.trace_id])
    update_rows(TracePart, changed, ["is_new", "conversation"])
    if emptied:
        uncount(emptied)
        delete_conversations(team, emptied)


def _keys_of(parts: list[TracePart], homes: dict[str, int]) -> dict[str, str]:
    spans: dict[str, list[Span]] = defaultdict(list)
    for part in parts:
        spans[part.trace_id] += part.read()
    keys = {trace_id: conversation_id(own) or trace_id for trace_id, own in spans.items()}
    sizes = Conversation.objects.filter(key__in=keys.values()).values("id").annotate(size=Count("parts"))
    full = dict(sizes.filter(size__gte=MAX_PARTS).values_list("key", "id"))
    return {trace: key if full.get(key) in (None, homes.get(trace)) else trace for trace, key in keys.items()}


def _assembled(key: str, spans: list[Span]) -> Recording | None:
    try:
        return assemble(key, spans)
    except Exception:  # One conversation must not hold up all that come after it.
        log.exception("The spans of the conversation %s could not be put together", key)
        return None


def _hand_on_signals(recordings: dict[str, Recording], keys: dict[str, str], merged: dict[str, int]) -> None:
    """Those that named a trace, which has turned out to be a part of a conversation with its own id."""
    early = EarlySignal.objects.filter(
        key__in=[t for t, key in keys.items() if t != key and key in recordings]
    )
    rows = Conversation.objects.only("thumbs", "is_handed_off").in_bulk(merged.values())
    signals: list[tuple[str, EarlySignal | Conversation]] = [(signal.key, signal) for signal in early]
    for trace_id, signal in [*signals, *((trace_id, rows[pk]) for trace_id, pk in merged.items())]:
        if recording := recordings.get(keys[trace_id]):
            recording.thumbs = recording.thumbs or signal.thumbs or None  # type: ignore[assignment]
            recording.is_handed_off |= signal.is_handed_off
    if signals:
        early.delete()


def assemble_conversations() -> None:
    """A worker's chore. Teams take turns."""
    ends_at = time.monotonic() + CHORE_SECONDS
    with scopes_disabled():
        while teams := list(Team.objects.filter(pk__in=TracePart.objects.filter(is_new=True).values("team"))):
            for team in teams:
                with scope(team=team):
                    assemble_new(team)
            if time.monotonic() > ends_at:
                break
        before = timezone.now() - timedelta(days=LEFTOVER_DAYS)
        TracePart.objects.filter(conversation=None, is_new=False, received_at__lt=before).delete()
        EarlySignal.objects.filter(created_at__lt=before).delete()
