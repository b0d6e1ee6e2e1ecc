"""Production conversations with tool calls, and shadow runs of them."""

import json

from evalhub.transcripts.messages import Message
from tests.judging import judge_at
from tests.support import store_conversation


def served(team, key, asks, calls=(), reply="Sorry, no.", **fields):
    """`calls` are each a tool, its arguments and its result."""
    messages = [{"role": "user", "content": asks}]
    for number, (name, arguments, result) in enumerate(calls):
        call = {"id": f"c{number}", "name": name, "arguments": json.dumps(arguments)}
        answer = {"role": "tool", "tool_call_id": call["id"], "name": name, "content": json.dumps(result)}
        messages += [{"role": "assistant", "tool_calls": [call]}, answer]
    messages.append({"role": "assistant", "content": reply})
    return store_conversation(team, key, messages=[Message(**one) for one in messages], **fields)


def model_at(service, **changes):
    usual = {"name": "support-bot", "version": "2", "kind": "openai-chat", "model": "m", "url": service.url}
    return usual | changes


def ask_shadow(run, **changes):
    usual = {"agent": model_at(run.service), "judges": [judge_at(run.service)], "trials": 2}
    return run.api.post("shadow-runs/", usual | changes)


def shadow(run, **changes):
    """Its findings, once both sides have stopped."""
    started = ask_shadow(run, **changes)
    assert started.status_code == 201, started.json()
    for side in ("campaign", "base"):
        run.report(started.json()[side])
    return run.api.get(f"shadow-runs/{started.json()['id']}/").json()
