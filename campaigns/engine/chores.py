"""What a worker does besides trials. Each chore claims its work in the database, so it needs no broker."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from django.db import InterfaceError, OperationalError, connections

from campaigns.production.privacy.retention import delete_expired
from campaigns.production.spans import assemble_conversations
from campaigns.production.watch.rounds import watch_production
from campaigns.series.schedules import start_due_schedules
from evalhub.teams.delivery import send_due_notices

log = logging.getLogger(__name__)

CHORES = (assemble_conversations, start_due_schedules, send_due_notices, delete_expired, watch_production)
CHORE_SECONDS = 5


class Chores:
    """Each has a thread, so that a slow mail server holds up neither trials nor schedules."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(len(CHORES), "chores")
        self._begun: dict[Callable[[], None], Future[None]] = {}
        self._due_at = 0.0

    def begin_those_due(self) -> None:
        if time.monotonic() < self._due_at:
            return
        self._due_at = time.monotonic() + CHORE_SECONDS
        for chore in CHORES:
            if chore not in self._begun or self._begun[chore].done():
                self._begun[chore] = self._threads.submit(_do, chore)

    def finish(self) -> None:
        self._threads.shutdown()


def _do(chore: Callable[[], None]) -> None:
    try:
        chore()
    except (OperationalError, InterfaceError) as error:
        log.warning("The database failed; %s waits for the next round: %s", chore.__name__, error)
    except Exception:
        log.exception("The chore %s failed", chore.__name__)
    finally:
        connections.close_all()
