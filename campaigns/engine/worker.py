"""The event loop that runs a process's trials. Celery only wakes it, so a lost message costs a second."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from django.conf import settings
from django.db import InterfaceError, OperationalError, connections
from django_scopes import scopes_disabled

from campaigns.engine import ledger
from campaigns.engine.chores import Chores
from campaigns.engine.shift import Shift, load_plan
from campaigns.operations.presence import reporting
from evalhub.operations.outages import note_stall
from evalhub.outbound.client import Client

log = logging.getLogger(__name__)

ROUND_SECONDS = 1
DRAIN_SECONDS = 25


class Worker:
    def __init__(self, slots: int, is_alone: bool = False) -> None:
        """`is_alone`: no other worker can exist, so any lease found at the start is a dead one."""
        self.slots, self.is_alone = slots, is_alone
        self.shifts: list[Shift] = []
        self.is_stopping = False
        self._loop = asyncio.new_event_loop()
        self._woken = asyncio.Event()
        self._leasing = asyncio.Lock()
        self._database = ThreadPoolExecutor(1, "ledger")
        self._chores = Chores()
        self._sweep_from = 0.0
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._woken.set)

    def stop(self) -> None:
        """Give trials under way a while to end. The sweep frees any that do not."""
        self.is_stopping = True
        self.wake()
        self._thread.join()

    def _run(self) -> None:
        with (
            reporting(self.slots, self._load, self.is_alone),
            asyncio.Runner(loop_factory=lambda: self._loop) as runner,
        ):
            runner.run(self._serve())
        self._database.submit(connections.close_all)
        self._database.shutdown()
        self._chores.finish()

    def _load(self) -> tuple[dict[int, list[Any]], bool]:
        """Asked from another thread, so it works on copies."""
        attempts: dict[int, list[Any]] = {}
        for shift in list(self.shifts):
            attempts.setdefault(shift.plan.campaign_id, []).extend(list(shift.in_flight))
        return attempts, self.is_stopping

    def _sweep(self, alive: set[int]) -> None:
        """An outage of the database ends every worker's leases. All get time to renew theirs first."""
        if time.monotonic() >= self._sweep_from:
            ledger.sweep(alive)

    async def _serve(self) -> None:
        working: set[asyncio.Task[None]] = set()
        async with Client(settings.ALLOWED_NETWORKS) as client:
            if self.is_alone:
                await self.in_database(ledger.sweep, everything=True)
            while not self.is_stopping:
                self._woken.clear()
                self._chores.begin_those_due()
                try:
                    for shift in await self._make_round(client):
                        working.add(task := asyncio.create_task(self._work(shift)))
                        task.add_done_callback(working.discard)
                except Exception:
                    log.exception("The worker's round failed")
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._woken.wait(), ROUND_SECONDS)
            for shift in self.shifts:
                shift.leave()
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*working), DRAIN_SECONDS)

    async def _make_round(self, client: Client) -> list[Shift]:
        """Free dead leases, and start a shift on each running campaign that has none."""
        alive = {attempt.trial_id for shift in self.shifts for attempt in shift.in_flight}
        alive |= {ended.attempt.trial_id for shift in self.shifts for ended in shift.ended}
        await self.in_database(self._sweep, alive)
        # A shift that is leaving may wait long for its last trial, and a resumed campaign must not.
        staffed = {shift.plan.campaign_id for shift in self.shifts if not shift.is_leaving}
        new = []
        for campaign_id in await self.in_database(ledger.running_campaigns):
            if campaign_id not in staffed and (plan := await self.in_database(load_plan, campaign_id)):
                new.append(Shift(plan, client, self.in_database))
        self.shifts += new
        return new

    async def _work(self, shift: Shift) -> None:
        try:
            await shift.work(partial(self._room_for, shift), self._leasing)
        except Exception:
            log.exception("A shift on campaign %s failed", shift.plan.campaign_id)
        finally:
            self.shifts.remove(shift)

    def _room_for(self, shift: Shift) -> int:
        """Each campaign is owed an equal share of the slots, so a huge one cannot starve a small one."""
        others = [other for other in self.shifts if other is not shift]
        share = math.ceil(self.slots / len(self.shifts))
        owed = sum(min(share, other.plan.spec.concurrency) for other in others if not other.is_leaving)
        taken = sum(len(other.in_flight) for other in others)
        return min(self.slots - taken, max(share, self.slots - owed)) - len(shift.in_flight)

    async def in_database(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Run it off the event loop. While the database is away, results wait here and are not lost."""
        call = scopes_disabled()(partial(function, *args, **kwargs))
        while True:
            try:
                return await self._loop.run_in_executor(self._database, call)
            except (OperationalError, InterfaceError) as error:
                if self.is_stopping:
                    raise
                log.warning("The database failed; trying again: %s", error)
                note_stall(error)
                self._sweep_from = time.monotonic() + ROUND_SECONDS + settings.LEASE_SECONDS / 2
                self._database.submit(connections.close_all)
                await asyncio.sleep(ROUND_SECONDS)
