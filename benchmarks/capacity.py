"""What a trial and a worker take of PostgreSQL, from which the limits of a large site follow."""

import time

import psycopg

from benchmarks.plumbing import TASKS, TRIALS, Figure, in_django, run_campaign, serve, site, start_campaign
from tests.services import wait_for
from tests.stacks import mock_agent

WORKERS = 2
COUNTED_SECONDS = 11
SIZE = "SELECT pg_database_size(current_database())"
CLIENTS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
COMMITS = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()"


def capacity():
    """Bytes for a trial, the lock's time for an exchange, and a worker's connections and polling."""
    with (
        mock_agent() as agent,
        site("server") as evalhub,
        psycopg.connect(evalhub.env["DATABASE_URL"], autocommit=True) as database,
    ):

        def ask(sql):
            return database.execute(sql).fetchone()[0]

        def commits_a_second():
            time.sleep(3)  # PostgreSQL counts with a delay.
            before = ask(COMMITS)
            time.sleep(COUNTED_SECONDS)
            return (ask(COMMITS) - before) / COUNTED_SECONDS / WORKERS

        for results, seconds in in_django(evalhub, "benchmarks.inside:time_exchanges").items():
            yield Figure(f"an exchange of {results} results holds the lock", f"{seconds * 1000:.1f} ms")

        clients = ask(CLIENTS)
        for _ in range(WORKERS):
            evalhub.worker()
        yield Figure("transactions of an idle worker", f"{commits_a_second():.1f} a second")
        yield Figure(
            "connections that a worker keeps", f"{(min(ask(CLIENTS), ask(CLIENTS)) - clients) / WORKERS:g}"
        )

        serve(evalhub, workers=0)
        size = ask(SIZE)
        run_campaign(evalhub, concurrency=64)
        yield Figure("a trial of two short messages", f"{(ask(SIZE) - size) / TASKS / TRIALS:,.0f} bytes")

        agent.allow(0)
        start_campaign(evalhub, agent, "waiting", tasks=1, concurrency=1)
        wait_for(lambda: agent.seen()["calls"], "the first call")
        yield Figure("transactions of a worker while a campaign waits", f"{commits_a_second():.1f} a second")
        agent.allow(None)
