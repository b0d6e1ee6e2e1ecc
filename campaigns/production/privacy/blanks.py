"""Stored values without their text. Each lists what it keeps, so that a field added later is dropped."""

from collections.abc import Collection, Mapping
from typing import Any

from campaigns.golden.task import Task
from campaigns.harness.grade import ERASED
from evalhub.transcripts.decisions import REPLIES

BLANK = "[erased]"

Json = dict[str, Any]
Names = Mapping[str, str]  # Of checks that quote a text, and what they are called now.

_MESSAGE = ("role", "tool_call_id", "is_error", "injected_fault", "cut_off", "usage", "cost", "seconds")
_RESULT = ("outcome", "usage", "cost", "grading_cost", "user_cost", "seconds", "steps", "retries", "reruns")


def _only(value: Json, names: Collection[str]) -> Json:
    return {name: item for name, item in value.items() if name in names}


def blank_task(task: Task) -> Task:
    """Its labels stay, as slices are made of them."""
    assert task.from_conversation
    labels = task.model_dump(include={"id", "tags", "difficulty", "language", "risk"})
    source = task.from_conversation.model_copy(update={"is_erased": True})
    return Task(**labels, input=BLANK, from_conversation=source)


def blank_message(message: Json) -> Json:
    """The names of tools and sub-agents stay. A user's name does not."""
    kept = _only(message, _MESSAGE if message["role"] == "user" else (*_MESSAGE, "name"))
    calls = [
        call | {"function": {"name": call["function"]["name"], "arguments": "{}"}}
        for call in message.get("tool_calls", ())
    ]
    return (
        kept | {"content": BLANK if message.get("content") else ""} | ({"tool_calls": calls} if calls else {})
    )


def blank_result(result: Json, names: Names) -> Json:
    kept = _only(result, (*_RESULT, "ending")) | ({"reason": ERASED} if result.get("reason") else {})
    kept["scores"] = [
        _only(score, ("source", "dimension", "passed"))
        | {"name": names.get(score["name"], score["name"]), "reason": BLANK}
        for score in result.get("scores", ())
    ]
    if "claim" in result:
        kept["claim"] = _only(result["claim"], ["is_made"])
    if "sandbox" in result:
        kept["sandbox"] = _only(result["sandbox"], ["faults", "is_broken", "unrecorded"])
    return kept | ({"step": _blank_step(result["step"])} if "step" in result else {})


def _blank_step(step: Json) -> Json:
    """Decisions that differed still do, so the step is as unstable as it was."""
    decisions = dict.fromkeys([step["recorded"], *step.get("samples", ())])
    blanks = {
        decision: decision if decision == REPLIES else f"{decision.partition('(')[0]}(erased {number})"
        for number, decision in enumerate(decisions, 1)
    }
    samples = [blanks[sample] for sample in step.get("samples", ())]
    return _only(step, ["trial", "place"]) | {"recorded": blanks[step["recorded"]], "samples": samples}


def name_in(tally_key: str) -> str:
    """The check or judge that a tally's key counts, if any."""
    kind, _, rest = tally_key.partition(".")
    return rest if kind == "rule" else rest.partition(".")[2] if kind == "score" else ""


def renamed_tally(tally: Json, names: Names) -> Json:
    return {
        key.removesuffix(name) + names[name] if (name := name_in(key)) in names else key: amount
        for key, amount in tally.items()
    }


def blank_fields(value: Any, names: Collection[str]) -> Any:
    """At any depth."""
    if isinstance(value, list):
        return [blank_fields(item, names) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: BLANK if key in names and item else blank_fields(item, names) for key, item in value.items()}
