"""Trials whose tasks share a lock never run at once, in any of a team's campaigns.

The database holds that rule: a unique index covers the locks of leased trials. So a lock is free again
however its lease ends.
"""

from contextlib import suppress
from datetime import datetime

from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from campaigns.engine.models import HOLDS_A_LOCK, Trial
from campaigns.golden.task import Task
from evalhub.text import digest, searchable


def lock_key(team_id: int, task: Task) -> str | None:
    """“CRM” and “crm” are one lock: two spellings must not let trials overlap."""
    return digest([team_id, searchable(task.lock)])[:32] if task.lock else None


def take_locks(waiting: QuerySet[Trial], room: int, until: datetime) -> list[int]:
    """The first waiting trials that may run, each with its lock taken. The caller leases them."""
    held = set(Trial.objects.filter(HOLDS_A_LOCK).values_list("lock", flat=True))
    free: list[int] = []
    wanted: dict[str, int] = {}
    after = 0
    while left := room - len(free) - len(wanted):
        rows = list(waiting.filter(id__gt=after).exclude(lock__in=held).values_list("id", "lock")[:left])
        for id, lock in rows:
            if not lock:
                free.append(id)
            elif lock not in held:
                held.add(lock)
                wanted[lock] = id
        if len(rows) < left:
            break
        after = rows[-1][0]
    for _, id in sorted(wanted.items()):  # In one order, so that two workers cannot wait for each other.
        with suppress(IntegrityError), transaction.atomic():  # Another campaign was quicker.
            Trial.objects.filter(pk=id).update(leased_until=until)
            free.append(id)
    return free
