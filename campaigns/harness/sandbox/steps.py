"""A trial's tool calls, each with the state around it. Rules read these, so they can be graded again."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from campaigns.harness.sandbox.state import State, changed
from evalhub.text import json_or_text, shorten
from evalhub.transcripts.messages import Message, ToolCall


@dataclass(frozen=True)
class Step:
    number: int  # From 1. Replies to the user count too.
    place: int  # Of the message that makes the call.
    call: ToolCall
    answer: Message | None
    before: State
    after: State

    @property
    def succeeded(self) -> bool:
        return self.answer is not None and not self.answer.is_error

    @property
    def result(self) -> Any:
        """What the tool answered, before any fault spoilt it."""
        return json_or_text(self.answer.true_result or self.answer.content) if self.answer else ""

    def __str__(self) -> str:
        return f"Step {self.number}, {self.call.name} {shorten(self.call.arguments, 160)},"


def steps_of(messages: list[Message], state: State, number: int = 0) -> Iterator[Step]:
    """`number` counts the steps that came before these messages."""
    for place, message in enumerate(messages):
        if message.role != "assistant":
            continue
        number += not message.tool_calls
        answers = [m for m in messages[place + 1 : place + 1 + len(message.tool_calls)] if m.role == "tool"]
        for call in message.tool_calls:
            answer = next((a for a in answers if a.tool_call_id in (call.id, "") or not call.id), None)
            answers = [other for other in answers if other is not answer]
            number, before = number + 1, state
            state = changed(state, (answer and answer.state_changes) or ())
            yield Step(number, place, call, answer, before, state)
