"""Whatever an agent or a judge answers, the campaign goes on, and EvalHub is never what failed."""

import json
import random

import pytest
from aiohttp import web

from campaigns.harness.judges.verdict import read_verdict
from tests.fuzzing import EFFORT, spoilt
from tests.judging import judge_at
from tests.running import chat_reply, stream
from tests.support import mangled

USAGE = {"input_tokens": 9, "output_tokens": 2, "cache_read_input_tokens": 1}
CALL = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"order": 1}'}}
STEPS = [
    {"role": "assistant", "tool_calls": [CALL], "usage": USAGE, "cost": 1, "seconds": 1},
    {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "Here"}]},
]
PLAIN = {"output": "say 0", "messages": STEPS, "usage": USAGE, "cost": 0.1}
VERDICT = json.dumps({"reason": "Because.", "verdict": "pass"})
BLOCKS = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": VERDICT}]
ITEMS = [
    {"type": "reasoning", "summary": [{"text": "Hm"}]},
    {"type": "message", "content": [{"type": "output_text", "text": VERDICT}]},
]
MODELS = {
    "openai-chat": chat_reply(VERDICT, reasoning_content="Hm", refusal=None, tool_calls=[]),
    "anthropic": {"role": "assistant", "content": BLOCKS, "stop_reason": "end_turn", "usage": USAGE},
    "openai-responses": {"status": "completed", "output": ITEMS, "usage": USAGE},
}
PARTS = {"parts": [{"text": "say 0"}, {"data": {"a": 1}}]}
TASK = {"id": "t", "contextId": "c", "status": {"state": "completed", "message": PARTS}, "artifacts": [PARTS]}
AGENTS = {
    "http": ({}, PLAIN),
    "stream": ({"stream": "sse"}, PLAIN),
    "a2a": ({"kind": "a2a", "skip_card": True}, {"result": {"task": TASK}}),
} | {kind: ({"kind": kind, "model": "gpt-4o", "retries": 0}, reply) for kind, reply in MODELS.items()}
CHECKS = [
    {"type": "contains"},
    {"type": "number", "value": "1"},
    {"type": "no_personal_data"},
    {"type": "json_schema", "schema": {"type": "object"}},
]


def answer_with(run, replies, **changes):
    """A trial for each reply. A run of bad ones pauses a campaign, as it should."""
    id = run.start(len(replies), trials=1, concurrency=16, **changes)
    while run.report(id) and run.state(id)["status"] == "paused":
        run.api.post(f"campaigns/{id}/resume/")
    assert run.state(id)["status"] == "finished"
    assert run.api.get(f"campaigns/{id}/failure-types/").status_code == 200


def in_turn(replies, good):
    waiting = iter(replies)
    return lambda call: next(waiting, good)


@pytest.mark.usefixtures("fenced", "crashes")
@pytest.mark.parametrize("kind", AGENTS)
def test_an_agents_spoilt_reply(run, service, kind):
    agent, good = AGENTS[kind]
    replies = [reply for _, reply in spoilt(good, 20)]
    if kind == "stream":
        whole, rng = stream(("message", good), ("end", {})).body, random.Random(1)
        replies = [stream(("message", reply)) for reply in replies]
        replies += [web.Response(body=mangled(whole, rng)) for _ in replies]
    service.script = in_turn(replies, good)
    answer_with(run, replies, agent=agent, checks=CHECKS)


@pytest.mark.usefixtures("fenced", "crashes")
def test_a_judges_spoilt_reply(run, service):
    replies = [reply for _, reply in spoilt(MODELS["openai-chat"], 15)]
    replies += [chat_reply(json.dumps(verdict)) for _, verdict in spoilt(json.loads(VERDICT), 15)]
    judge = in_turn(replies, chat_reply(VERDICT))
    service.script = lambda call: judge(call) if call.path.startswith("/judge") else PLAIN
    answer_with(run, replies, judges=[judge_at(service, retries=0)])


@pytest.mark.parametrize("opening", ["<think>", "", "<think>" + "Hm. " * 13_000], ids=["tag", "none", "long"])
def test_no_damage_to_a_fail_lets_a_draft_or_a_quotation_count(opening):
    quoted, draft = '{"verdict": "pass"}', '{"reason": "Maybe.", "verdict": "pass"}'
    answer, rng, found = b'```json\n{"reason": "No.", "verdict": "fail"}\n```', random.Random(1), set()
    for _ in range(100 * EFFORT):
        said = mangled(answer, rng).decode(errors="replace")
        verdict = read_verdict(f"{opening}{draft}</think>It wrote {quoted}. {said}", quoted)
        found.add(verdict and verdict[0])
    assert found == {False, None}
    assert not opening or read_verdict(opening + draft, quoted) is None
