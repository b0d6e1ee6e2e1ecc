"""Input just past each large limit in the docs, sent to a server whose memory is capped."""

import gzip
import io
import json
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import psutil
import requests
from requests_toolbelt import MultipartEncoder

from benchmarks.plumbing import Figure, site
from evalhub.files.writing import write_table

MB = 2**20
CAP_BYTES, CAP_SECONDS = 2048 * MB, 60
QUICK_SECONDS = 10
ROW = b'{"task": "t", "passed": true, "agent": "%d"}\n'


def as_json(body):
    return json.dumps(body).encode(), {"Content-Type": "application/json"}


def as_form(*files):
    form = MultipartEncoder([("name", "large"), *((field, (name, data)) for field, name, data in files)])
    return form, {"Content-Type": form.content_type}


def upload(name, content):
    return as_form(("file", name, content))


def hollow(size):
    """A file that takes no room on this side."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.truncate(size)
    return file


def packed(sizes, base=None):
    """A zip with members of so many megabytes."""
    file = io.BytesIO(base)
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, megabytes in sizes.items():
            with archive.open(name, "w") as member:
                for _ in range(megabytes):
                    member.write(b" " * MB)
    return file.getvalue()


def attached(*files):
    return as_form(("file", "a.csv", b"input,files\nHi,0.txt\n"), *(("attachments", *file) for file in files))


def spans(count):
    listed = [{"traceId": "a" * 32, "spanId": f"{number + 1:016x}"} for number in range(count)]
    return as_json({"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]})


def campaign(tasks, trials):
    golden = {"name": "many", "tasks": [{"input": f"{n}", "expected": "a"} for n in range(tasks)]}
    agent = {"kind": "useless", "trick": "echo"}  # It calls nobody.
    return as_json(
        {"name": "a", "golden_set": golden, "agent": agent, "trials": trials, "checks": [{"type": "equals"}]}
    )


def aliases():
    lines = [f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    return "\n".join(["- input: Hi", "  a0: &a0 text", *lines]).encode()


def lines(line, count):
    return b"".join(line % number for number in range(count))


def cases():
    """What is too large, the limit as its refusal must name it, the route, and what makes the request."""
    golden, results = "api/v1/golden-sets/", "api/v1/imports/"
    traces, environments = "api/v1/conversations/imports/", "api/v1/environments/"
    long, zipped = b"x" * (64 * MB + 1), {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    workbook = partial(packed, {"xl/more.xml": 501}, write_table([{"input": "Hi"}], "xlsx"))
    samples = partial(packed, {f"samples/{n}.json": 60 for n in range(69)} | {"header.json": 0})
    state = {"orders": {f"A{n}": {"note": "x" * 1024} for n in range(10 * 1024)}}
    environment = {"name": "a", "collections": state, "tools": [{"name": "all", "search": "orders"}]}
    wide = [{"input": "Hi"} | {f"c{n}": "a" for n in range(2000)}]
    return [
        ("a JSON request", "100 MB", golden, lambda: as_json("x" * (100 * MB - 1))),
        ("trials of a campaign", "1,000,000", "api/v1/campaigns/", lambda: campaign(5001, 200)),
        ("tasks, as CSV", "100,000", golden, lambda: upload("a.csv", b"input\n" + lines(b"%d\n", 100_001))),
        ("tasks, as YAML", "100,000", golden, lambda: upload("a.yaml", lines(b"- input: a%d\n", 100_001))),
        (
            "tasks, in a request",
            "100,000",
            golden,
            lambda: as_json({"name": "a", "tasks": [{"input": f"{n}"} for n in range(100_001)]}),
        ),
        ("a golden set's file", "200 MB", golden, lambda: upload("a.csv", hollow(200 * MB + 1))),
        ("a YAML file", "50 MB", golden, lambda: upload("a.yaml", b"- input: " + long[: 50 * MB])),
        ("YAML aliases", "50 MB", golden, lambda: upload("a.yaml", aliases())),
        ("a workbook, unpacked", "500 MB", golden, lambda: upload("a.xlsx", workbook())),
        ("a cell", "64 MB", golden, lambda: upload("a.csv", b"input\n" + long)),
        ("a JSON record", "64 MB", golden, lambda: upload("a.json", b'[{"input": "%s"}]' % long)),
        ("columns", "2,000", golden, lambda: upload("a.csv", write_table(wide, "csv"))),
        ("nesting in a file", "100", golden, lambda: upload("a.json", b"[" * MB)),
        ("nesting in YAML", "100", golden, lambda: upload("a.yaml", b"- " * MB)),
        ("an attachment", "20 MB", golden, lambda: attached(("0.txt", long[: 20 * MB + 1]))),
        ("files of an upload", "100", golden, lambda: attached(*((f"{n}.txt", b"a") for n in range(101)))),
        (
            "a zip of attachments",
            "2,048 MB",
            golden,
            lambda: attached(("a.zip", packed({f"{n}.txt": 19 for n in range(108)}))),
        ),
        ("a results file", "2,048 MB", results, lambda: upload("a.jsonl", hollow(2048 * MB + 1))),
        ("an Inspect archive", "4,096 MB", results, lambda: upload("a.eval", samples())),
        ("a trial", "64 MB", results, lambda: upload("a.jsonl", ROW % 0 + b'{"output": "%s"}' % long)),
        ("agents of a file", "500", results, lambda: upload("a.jsonl", lines(ROW, 501))),
        ("a record of traces", "64 MB", traces, lambda: upload("a.json", b'{"messages": "%s"}' % long)),
        ("spans, unpacked", "64 MB", "v1/traces", lambda: (gzip.compress(long) * 100, zipped)),
        ("spans of a request", "100,000", "v1/traces", lambda: spans(100_001)),
        ("an environment's state", "10 MB", environments, lambda: as_json(environment)),
    ]


def send(evalhub, path, body, headers):
    headers = headers | {"Authorization": f"Bearer {evalhub.token}"}
    try:
        response = requests.post(f"{evalhub.url}/{path}", body, headers=headers, timeout=CAP_SECONDS)
    except requests.RequestException as error:
        return None, repr(error)
    return response.status_code, response.text


def limits():
    """Input just past each large limit, under caps on memory and time."""
    with site("embedded") as evalhub, ThreadPoolExecutor(1) as sender:
        server = psutil.Process(evalhub.serve().pid)
        server.rlimit(psutil.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        evalhub.sign_in()
        for name, limit, path, make in cases():
            request = make()
            began, peak = time.monotonic(), 0
            sent = sender.submit(send, evalhub, path, *request)
            while wait([sent], 0.02).not_done:
                peak = max(peak, server.memory_info().rss)
            seconds, (status, text) = time.monotonic() - began, sent.result()
            is_named = status in (400, 413) and limit in text
            found = f"{seconds:.1f} s, {max(peak, server.memory_info().rss) / 1e6:.0f} MB"
            found += "" if is_named else f"; {status} {text[:150]!r}"
            bar = f"named in {QUICK_SECONDS} s"
            yield Figure(f"past {limit}: {name}", found, bar, is_named and seconds < QUICK_SECONDS)
