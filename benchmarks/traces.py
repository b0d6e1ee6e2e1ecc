"""Whether spans sent at a steady rate are all stored, and how far their conversations lag behind.

python -m benchmarks.traces [--rate 2000] [--seconds 60] [--mode server]

A conversation is two turns, each a trace of six spans by the GenAI conventions. Model calls repeat the
history, a system prompt and five tool definitions. Each conversation has an e-mail address, a phone number
and order records of its own. Requests are gzipped protobuf, and cut traces apart as an exporter's batches do.
"""

import argparse
import gzip
import json
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import requests

from tests import services
from tests.spans import Trace, as_protobuf, called, returned, said
from tests.stacks import Installation

BATCH = 512  # An exporter's usual batch.
PATIENCE_SECONDS = 10  # After which an exporter drops a batch.
SPANS_EACH, TOKENS_EACH, MESSAGES_EACH = 12, 3600, 9
WORDS = [
    "order",
    "parcel",
    "refund",
    "delivery",
    "address",
    "warehouse",
    "tomorrow",
    "please",
    "thanks",
    "sorry",
    "check",
    "status",
    "item",
]
TOOLS = [
    {
        "name": name,
        "description": f"{name.replace('_', ' ').capitalize()} for the customer who is signed in.",
        "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]},
    }
    for name in ("find_order", "cancel_order", "refund_order", "track_parcel", "open_ticket")
]


def conversation(number: int, rng: random.Random) -> list[dict]:
    def words(count: int) -> str:
        return " ".join(rng.choices(WORDS, k=count))

    email, phone = f"customer{number}@example.com", f"+90 532 {rng.randrange(200, 999)} {number % 10**4:04}"
    history, spans = [said("system", "You help the customers of a shop. Follow its refund policy. " * 20)], []
    for turn in (0, 1):
        trace = Trace(2 * number + turn + 1)
        trace.start = time.time_ns() - (60 - 30 * turn) * 10**9
        order, call_id = f"A{rng.randrange(10**6)}", f"call_{rng.getrandbits(96):024x}"
        record = {"order": order, "email": email, "phone": phone, "placed": "2026-03-14", "note": words(40)}
        result = json.dumps(record | {"items": [{"sku": rng.randrange(10**8), "price": 19.99}] * 3})
        call, reply = called(call_id, "find_order", order=order), said("assistant", words(60))
        history.append(said("user", f"{words(20)} {order}, {email}"))
        calls = [trace.model(history, call, (800, 30))]
        tool = trace.tool(call_id, "find_order", {"order": order}, result)
        query = trace.span({"db.system": "postgresql", "db.statement": "SELECT * FROM orders"}, parent=3)
        history += [call, returned(call_id, result)]
        calls.append(trace.model(history, reply, (1000, 90)))
        history.append(reply)
        for span in calls:
            span["attributes"].append(
                {"key": "gen_ai.tool.definitions", "value": {"stringValue": json.dumps(TOOLS)}}
            )
        http = trace.span({"http.request.method": "POST", "server.address": "llm.example.com"}, parent=5)
        spans += [
            calls[0],
            query,
            tool,
            http,
            calls[1],
            trace.root(session_id=f"s{number}", user_id=f"u{number}"),
        ]
    return spans


def requests_for(count: int) -> tuple[list[bytes], list[int], int]:
    """The bodies, the last conversation that each completes, and their size unpacked."""
    rng, bodies, lasts, size, waiting = random.Random(0), [], [], 0, []
    for number in range(count):
        waiting += conversation(number, rng)
        while len(waiting) >= BATCH or (waiting and number == count - 1):
            body, waiting = as_protobuf(waiting[:BATCH]), waiting[BATCH:]
            bodies.append(gzip.compress(body, 1))
            lasts.append(number - bool(waiting))
            size += len(body)
    return bodies, lasts, size


def measure(options: argparse.Namespace) -> None:
    count = options.rate * options.seconds // SPANS_EACH
    bodies, lasts, size = requests_for(count)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        is_server = options.mode == "server"
        urls = [stack.enter_context(start()) for start in (services.postgres, services.redis) if is_server]
        evalhub = stack.enter_context(Installation(folder, *urls))
        evalhub.serve()
        if is_server:
            evalhub.worker()
        evalhub.sign_in()
        headers = {"Authorization": f"Bearer {evalhub.token}", "Content-Encoding": "gzip"}
        headers["Content-Type"] = "application/x-protobuf"
        processes = [psutil.Process(process.pid) for process in evalhub.processes]

        def cpu() -> list[float]:
            return [sum(process.cpu_times()[:2]) for process in processes]

        def send(number: int) -> tuple[float, float, int]:
            due, retries = began + number * BATCH / options.rate, 0
            time.sleep(max(0, due - time.time()))
            while True:
                answer = requests.post(
                    f"{evalhub.url}/v1/traces", bodies[number], headers=headers, timeout=60
                )
                if answer.status_code == 200 and not answer.content and time.time() < due + PATIENCE_SECONDS:
                    return due, time.time(), retries
                if answer.status_code != 503 or time.time() > due + PATIENCE_SECONDS:
                    raise SystemExit(
                        f"An exporter would have dropped batch {number + 1}: {answer.status_code}"
                    )
                retries += 1
                time.sleep(float(answer.headers["Retry-After"]))

        def has_arrived(number: int) -> bool:
            """A signal finds a conversation without hastening its assembly, as reading the list would."""
            last_trace = Trace(2 * number + 2).id
            return bool(evalhub.api("signals/", {"conversation_id": last_trace, "handoff": False})["id"])

        before, began, lags = cpu(), time.time(), []
        with ThreadPoolExecutor(16) as senders:
            sent = [senders.submit(send, number) for number in range(len(bodies))]
            for number in [*range(0, len(bodies), 4), len(bodies) - 1]:
                stored_at = sent[number].result()[1]
                while not has_arrived(lasts[number]):
                    time.sleep(0.25)
                lags.append(time.time() - stored_at)
        times = [one.result() for one in sent]
        spent = [after - earlier for after, earlier in zip(cpu(), before, strict=True)]

        whole, query = 0, "page_size=500"
        while query:
            page = evalhub.api(f"conversations/?{query}")
            for one in page["results"]:
                told = (one["usage"] or {}).get("input_tokens"), len(one["messages"]), one["seconds"]
                whole += told == (TOKENS_EACH, MESSAGES_EACH, SPANS_EACH) and "@" not in str(one["messages"])
            query = (page["next"] or "").partition("?")[2]
        if whole != count:
            raise SystemExit(f"Of {count:,} conversations, {whole:,} are whole and masked.\n{evalhub.logs()}")

    spans, seconds = count * SPANS_EACH, max(done for _, done, _ in times) - began
    waits = [done - due for due, done, _ in times]
    print(f"{options.mode} mode: {spans:,} spans of {size / spans / 1000:.1f} kB, in {count:,} conversations")
    print(f"stored                {spans / seconds:,.0f} spans/s for {seconds:.1f} s; none lost")
    print(f"answer to a request   median {statistics.median(waits):.2f} s, longest {max(waits):.2f} s")
    print(f"sent again after 503  {sum(retries for *_, retries in times)} times")
    print(f"assembly lags by      median {statistics.median(lags):.1f} s, longest {max(lags):.1f} s")
    shares = [
        f"{one / spans * 1e6:.0f} µs ({name})" for one, name in zip(spent, ("web", "worker"), strict=False)
    ]
    print(f"CPU for each span     {', '.join(shares)}, without the database's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mode", choices=["embedded", "server"], default="server")
    parser.add_argument("--rate", type=int, default=2000, help="spans per second")
    parser.add_argument("--seconds", type=int, default=60)
    measure(parser.parse_args())
