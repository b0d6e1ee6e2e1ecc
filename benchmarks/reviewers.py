"""How long a reviewer waits for the next item."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import requests

from benchmarks.plumbing import Figure, in_django, serve, site, start_campaign
from tests.services import wait_for
from tests.stacks import mock_agent

REVIEWERS = 50
READING_SECONDS = 5  # On average.
BUSY_SECONDS = 40
CSRF_TOKEN = "x" * 32


def reviewing():
    """50 reviewers at work during a campaign, against one on an idle site."""
    with mock_agent(delay=1) as agent, site("server") as evalhub:
        sample, sessions = in_django(evalhub, "benchmarks.inside:open_a_review", REVIEWERS)
        serve(evalhub)
        desks = [Desk(evalhub.url, sample, session) for session in sessions]
        idle = desks[0].work(seconds=15, reading_seconds=0.1)[20:]  # The first requests load code.
        running = start_campaign(evalhub, agent, "busy", tasks=5000, concurrency=256)
        wait_for(lambda: evalhub.api(running)["trials_done"], "the campaign's first result")
        with ThreadPoolExecutor(REVIEWERS) as threads:
            waits = threads.map(lambda desk: desk.work(BUSY_SECONDS, READING_SECONDS), desks)
            busy = [wait for own in waits for wait in own]
        assert evalhub.api(running)["status"] == "running"
    at_rest, at_work = (statistics.quantiles(waits, n=20)[-1] * 1000 for waits in (idle, busy))
    yield Figure(
        f"next review item, 95th percentile, {REVIEWERS} reviewers during a campaign",
        f"{at_work / at_rest:.1f}×: {at_work:.0f} ms against {at_rest:.0f} ms",
        "3× or less",
        at_work <= 3 * at_rest,
    )


class Desk:
    """Does what the review page does: it sends a label, and the answer is the next item."""

    def __init__(self, url, sample, session):
        self.url, self.random, self.browser = url, random.Random(session), requests.Session()
        self.browser.cookies.update({"evalhub_session": session, "evalhub_csrf": CSRF_TOKEN})
        self.browser.headers.update({"HX-Request": "true", "X-CSRFToken": CSRF_TOKEN})
        self.item = self.browser.get(f"{url}/review/samples/{sample}/next/").headers["HX-Push-Url"]

    def work(self, seconds, reading_seconds):
        waits, until = [], time.monotonic() + seconds
        while (began := time.monotonic() + self.random.uniform(0, 2 * reading_seconds)) < until:
            time.sleep(max(0, began - time.monotonic()))
            answer = self.browser.post(self.url + self.item, {"answer": "pass"})
            waits.append(time.monotonic() - began)
            self.item = answer.headers["HX-Push-Url"]
            assert "/items/" in self.item, "The sample has run out."
        return waits
