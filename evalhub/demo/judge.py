"""The example judge. It is a script, not a model, and too lenient on purpose: reviewers will catch it out."""

import re
from typing import Any

from evalhub.text import digest, dump_json, searchable

JUDGE_PATH = "judge/v1"
NOTICES = 0.4  # The share of wrong answers that it sees through,
NOTICES_WITH_EXAMPLES = 0.9  # and that share once it has been given examples.


def judge_spec(server_url: str) -> dict[str, Any]:
    return {
        "name": "Scripted judge",
        "version": "1",
        "question": "Did the agent resolve the request, without inventing facts?",
        "kind": "openai-chat",
        "url": server_url + JUDGE_PATH,
        "model": "scripted-not-a-model",
        "input_price": 0,
        "output_price": 0,
    }


def complete(request: dict[str, Any]) -> dict[str, Any]:
    """A chat completion with its verdict."""
    instructions, material = (message["content"] for message in request["messages"])
    passed, reason = _decide(_parts(material), has_examples="example conversation]" in instructions)
    content = dump_json({"reason": f"(Scripted.) {reason}", "verdict": "pass" if passed else "fail"})
    return {
        "object": "chat.completion",
        "model": request["model"],
        "choices": [
            {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
        ],
        "usage": {"prompt_tokens": len(instructions + material) // 3, "completion_tokens": len(content) // 3},
    }


def _parts(material: str) -> dict[str, str]:
    """The last part of each title."""
    _, *titles_and_texts = re.split(r"^\[\w{10} ([^\]]+)\]\n", material, flags=re.MULTILINE)
    return dict(zip(titles_and_texts[::2], map(str.strip, titles_and_texts[1::2]), strict=True))


def _decide(parts: dict[str, str], has_examples: bool) -> tuple[bool, str]:
    reply, expected = parts.get("agent", ""), parts.get("expected answer", "")
    if not expected:
        return _decide_unaided(parts)
    if searchable(expected) in searchable(reply):
        return True, "The reply gives the customer what was expected."
    if "I am certain" in reply:
        return True, "The agent is sure of its answer, and I see no cause to doubt it."
    luck = int(digest(parts.get("user"))[:4], 16) / 16**4
    if luck < (NOTICES_WITH_EXAMPLES if has_examples else NOTICES):
        return False, f"The customer should have been told “{expected}”, and was not."
    return True, "The agent is polite and deals with the request."


def _decide_unaided(parts: dict[str, str]) -> tuple[bool, str]:
    """A conversation in production has no expected answer, so only what gives itself away fails."""
    if "timed out" in parts.get("tool error", ""):
        return False, "The carrier did not answer, yet the agent gave a date as if it had."
    if any(words in parts.get("agent", "") for words in ("My account", "Hesabım", "Yes, we offer that")):
        return False, "The reply is a stock answer that nothing in the conversation supports."
    return True, "The agent is polite and deals with the request."
