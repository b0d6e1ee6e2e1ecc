"""Workers report to the database, and watch over each other."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from django.conf import settings
from django.db import Error, connection
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from campaigns.operations.models import WorkerReport

log = logging.getLogger(__name__)

REMEMBERED = timedelta(minutes=15)  # How long a silent worker stays on show.
Load = Callable[[], tuple[dict[int, list[Hashable]], bool]]  # Attempts by campaign, and whether it stops.


def live_workers() -> QuerySet[WorkerReport]:
    return WorkerReport.objects.filter(seen_at__gt=Now() - timedelta(seconds=settings.LEASE_SECONDS))


def known_workers() -> QuerySet[WorkerReport]:
    return WorkerReport.objects.filter(seen_at__gt=Now() - REMEMBERED) | live_workers()


@contextmanager
def reporting(slots: int, load: Load, is_alone: bool) -> Iterator[None]:
    """From a thread of its own, so that a worker that is only busy, or waits for a lock, is not silent."""
    row = WorkerReport(
        host=socket.gethostname(),
        pid=os.getpid(),
        connection_name=settings.CONNECTION_NAME,
        slots=slots,
        started_at=timezone.now(),
    )
    done = threading.Event()
    thread = threading.Thread(target=_report, args=(row, load, is_alone, done), name="presence", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(5)


def _report(row: WorkerReport, load: Load, is_alone: bool, done: threading.Event) -> None:
    began: dict[Hashable, float] = {}
    while not done.is_set():
        (attempts, row.is_stopping), now = load(), time.monotonic()
        began = {one: began.get(one, now) for some in attempts.values() for one in some}
        row.shifts = {
            campaign: [len(some), round(now - min((began[one] for one in some), default=now))]
            for campaign, some in attempts.items()
        }
        try:
            _cut_off_the_frozen()
            if not row.pk:
                kept = WorkerReport.objects.none() if is_alone else known_workers()
                WorkerReport.objects.exclude(pk__in=kept).delete()
            row.seen_at = Now()
            row.save()
        except Error:  # The worker's own exchanges fail too, and log the cause.
            connection.close()
        done.wait(settings.LEASE_SECONDS / 8)
    with suppress(Error):
        WorkerReport.objects.filter(pk=row.pk).delete()
    connection.close()


def _cut_off_the_frozen() -> None:
    """A worker that freezes, or loses its network, within a transaction keeps a lock that all others need.

    After half a lease its transaction is ended for it, which is before the others' leases can run out.
    If it wakes, it connects anew. A time limit on transactions would also hit long ones of sound workers.
    """
    if connection.vendor != "postgresql":
        return
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT host, worker.pid, pg_terminate_backend(session.pid) "
            "FROM pg_stat_activity session JOIN campaigns_workerreport worker "
            "ON application_name = connection_name AND connection_name <> %s "
            "WHERE GREATEST(seen_at, xact_start) < now() - %s::interval AND xact_start IS NOT NULL",
            [settings.CONNECTION_NAME, f"{settings.LEASE_SECONDS / 2} seconds"],
        )
        for host, pid, _ in cursor.fetchall():
            log.warning("The worker %s on %s is silent, so its open transaction was ended.", pid, host)
