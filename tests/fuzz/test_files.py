"""A spoilt file is refused, or else stored so that it can be shown and exported."""

import io
import json
import random
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction

from campaigns.golden.writing import write_golden
from campaigns.intake.formats.results_table import trial_row
from campaigns.production.spans import assemble_new
from evalhub.files import archives
from evalhub.files.writing import FORMATS
from evalhub.operations.archive import Backup, Manifest, Table, writing
from tests.campaigns.golden.test_reading import TASKS
from tests.campaigns.intake import test_formats as results
from tests.fuzzing import EFFORT, spoilt
from tests.shop import REFUND
from tests.spans import Trace, as_json, as_protobuf, called, post_traces, returned, said
from tests.support import mangled

CHAT = {
    "id": "c",
    "started_at": "2026-01-02T03:04:05Z",
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": "{}"}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Here"}]},
        {"role": "assistant", "content": "Hello", "usage": {"prompt_tokens": 1}, "cost": 1, "seconds": 1},
    ],
    "tools": [{"type": "function", "function": {"name": "find", "parameters": {}}}],
}
OBSERVED = {
    "id": "o",
    "type": "GENERATION",
    "startTime": "2026-01-02T03:04:05Z",
    "endTime": "2026-01-02T03:04:06Z",
    "input": {"messages": CHAT["messages"][:3], "tools": CHAT["tools"]},
    "output": CHAT["messages"][3],
    "model": "gpt-4o",
    "usageDetails": {"input": 5, "input_cached": 1, "output": 2},
    "totalCost": 0.1,
}
LANGFUSE = {"id": "t", "timestamp": "2026-01-02T03:04:05Z", "sessionId": "s", "observations": [OBSERVED]}
SPAN = {"trace_id": "a" * 32, "span_id": "b" * 16, "start_time": 10**18, "end_time": 10**18 + 1}
GENAI = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.conversation.id": "c",
    "gen_ai.input.messages": [said("user", "Hi"), called("c", "find", order=1), returned("c", "Here")],
    "gen_ai.output.messages": [said("assistant", "Hello")],
    "gen_ai.usage.input_tokens": 1,
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.content": "Hi",
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "find",
    "llm.token_count.prompt": 1,
}
GOLDEN = [*(task.dump() for task in TASKS), REFUND, {"turns": [{"input": "Hi", "expected": "a"}]}]
DOCUMENTS = {
    "golden": ("golden-sets/", GOLDEN),
    "tau": ("imports/", results.TAU),
    "tau2": ("imports/", results.TAU2),
    "inspect": ("imports/", results.INSPECT),
    "promptfoo": ("imports/", results.PROMPTFOO),
    "export": ("imports/", [trial_row(trial) for trial in results.EXPORTED[:2]]),
    "chat": ("conversations/imports/", CHAT),
    "langfuse": ("conversations/imports/", LANGFUSE),
    "genai": ("conversations/imports/", [SPAN | {"attributes": GENAI}]),
    "openinference": ("conversations/imports/", [SPAN | {"attributes": OPENINFERENCE}]),
    "otlp": ("conversations/imports/", as_json(Trace().lookup())),
}
FILES = {f"set.{kind}": ("golden-sets/", lambda kind=kind: write_golden(TASKS, kind)) for kind in FORMATS} | {
    "results.csv": ("imports/", lambda: results.exported(results.EXPORTED, "csv")),
    "results.xlsx": ("imports/", lambda: results.exported(results.EXPORTED, "xlsx")),
    "results.eval": ("imports/", lambda: results.eval_log(archives.zipfile.ZIP_ZSTANDARD)),
}


def damaged(content, count):
    """Half of an archive's copies are damaged inside a member, where no checksum stops them."""
    for seed in range(count * EFFORT):
        rng = random.Random(seed)
        if seed % 2 or not content.startswith(b"PK"):
            yield f"seed {seed}", mangled(content, rng)
            continue
        source, packed = archives.zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
        chosen = rng.choice(source.namelist())
        with zipfile.ZipFile(packed, "w") as archive:
            for name in source.namelist():
                archive.writestr(
                    name, mangled(source.read(name), rng) if name == chosen else source.read(name)
                )
        yield f"seed {seed}", packed.getvalue()


@pytest.fixture
def attempt(api, pages, team, crashes):
    def look(path, answer):
        if path == "golden-sets/":
            assert pages.get(f"/golden-sets/{answer['id']}/").status_code == 200
        elif path == "imports/":
            on = f"campaigns/{answer[0]['id']}/"
            assert b"".join(api.get(f"{on}export/").streaming_content)
            assert api.get(f"{on}failure-types/").status_code == pages.get(f"/{on}").status_code == 200
            for trial in api.get(f"{on}trials/").json()["results"][:2]:
                assert pages.get(f"/trials/{trial['id']}/").status_code == 200
        else:
            assemble_new(team)
            for one in api.get("conversations/").json()["results"]:
                assert pages.get(f"/production/conversations/{one['id']}/").status_code == 200

    def attempt(path, name, change, content):
        """Whether it was taken."""
        with crashes.watching(change), transaction.atomic():
            if path == "v1/traces":
                response = post_traces(api, content, name)
            else:
                response = api.post(path, {"name": "spoilt"}, {"file": SimpleUploadedFile(name, content)})
            if is_taken := response.status_code < 300:
                look(path, None if path == "v1/traces" else response.json())
            transaction.set_rollback(True)
            return is_taken

    return attempt


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_an_odd_value(attempt, kind):
    path, document = DOCUMENTS[kind]
    for change, given in spoilt(document, 2):
        attempt(path, "a.json", change, json.dumps(given).encode())
    assert attempt(path, "a.json", "no change", json.dumps(document).encode())


@pytest.mark.parametrize("name", FILES)
def test_damaged_bytes(attempt, name):
    path, write = FILES[name]
    for change, content in damaged(write(), 2):
        attempt(path, name, change, content)
    assert attempt(path, name, "no change", write())


def test_spoilt_spans_from_an_exporter(attempt):
    spans = Trace().lookup()
    for change, given in spoilt(as_json(spans), 10):
        attempt("v1/traces", "application/json", change, json.dumps(given))
    for change, content in damaged(as_protobuf(spans), 10):
        attempt("v1/traces", "application/x-protobuf", change, content)
    assert attempt("v1/traces", "application/x-protobuf", "no change", as_protobuf(spans))


def test_a_damaged_backup_is_refused_or_has_its_rows(crashes):
    file, rows = io.BytesIO(), [[number, "Ada"] for number in range(20)]
    with writing(file, Manifest("2026-01-02", "1", [["teams", "0001_initial"]], [])) as writer:
        writer.add("users", Table(["id", "name"], 20), rows)
    for change, content in damaged(file.getvalue(), 200):
        with crashes.watching(change):
            assert list(Backup(io.BytesIO(content), "backup.zip").rows("users")) == rows
