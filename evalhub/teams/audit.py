"""The audit trail: append-only, and each entry's hash covers the one before."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from evalhub.teams.models import AuditEntry, Membership, Team
from evalhub.text import digest, storable_json


def entry_hash(previous_hash: str, number: int, content: dict[str, Any]) -> str:
    return digest([previous_hash, number, content])


@transaction.atomic
def record(actor: Membership | Team, action: str, summary: str, **details: Any) -> AuditEntry:
    """Note that a member, or EvalHub itself for a team, did `action` ("campaign.started").

    `summary` completes a sentence that starts with the actor: "started the campaign refunds".
    """
    team, who = (actor, "EvalHub") if isinstance(actor, Team) else (actor.team, actor.user.email)
    Team.objects.select_for_update(no_key=True).get(pk=team.pk)  # One writer extends the chain at a time.
    last = AuditEntry.objects.filter(team=team).order_by("number").last()
    number, previous_hash = (last.number + 1, last.hash) if last else (1, "")
    at = timezone.now().isoformat()
    content = storable_json(
        {"at": at, "actor": who, "action": action, "summary": summary, "details": details}
    )
    return AuditEntry.objects.create(
        team=team, number=number, content=content, hash=entry_hash(previous_hash, number, content)
    )
