"""“Test connection”: one real trial, with everything that went over the wire."""

import asyncio
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from django.conf import settings

from campaigns.golden.task import Task
from campaigns.harness.agents.base import Agent
from campaigns.harness.results import TrialResult
from campaigns.harness.trial import record_trial
from evalhub.outbound.calls import Caller, Exchange
from evalhub.outbound.client import Blocked, Client
from evalhub.outbound.endpoints import Secrets
from evalhub.text import dump_json, load_json

MAX_FIELDS = 60


@dataclass
class ConnectionTest:
    exchanges: list[Exchange] = field(default_factory=list)
    result: TrialResult | None = None
    problem: str = ""

    def reply_fields(self) -> list[tuple[str, Any]]:
        """The path and value of each field of the last reply, for picking the one that holds the answer."""
        response = self.exchanges[-1].response if self.exchanges else None
        if not response or response.status >= 300:
            return []
        try:
            return list(islice(_leaves(load_json(response.text), ""), MAX_FIELDS))
        except ValueError:
            return [("@", response.text)]


def try_connection(agent: Agent, secrets: Secrets, task: Task) -> ConnectionTest:
    test = ConnectionTest()
    try:
        agent.check_task(task)
    except ValueError as error:
        test.problem = f"The request cannot be made: {error}. Test with a golden set that has those columns."
        return test

    async def call() -> TrialResult:
        async with Client(settings.ALLOWED_NETWORKS) as client:
            return await record_trial(
                agent, task, str(uuid.uuid4()), Caller(client, secrets, log=test.exchanges)
            )

    try:
        test.result = asyncio.run(call())
        test.problem = test.result.reason
    except Blocked as cause:
        test.problem = str(cause)
    return test


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            step = key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else dump_json(key)
            yield from _leaves(item, f"{path}.{step}" if path else step)
    elif isinstance(value, list):
        # The last item by its place from the end, because the next reply's list may be longer.
        for place, item in reversed(list(enumerate(value))):
            yield from _leaves(item, f"{path}[{-1 if 0 < place == len(value) - 1 else place}]")
    elif value not in (None, ""):
        yield path or "@", value
