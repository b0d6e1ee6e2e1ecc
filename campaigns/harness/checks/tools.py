"""Checks on what the agent did."""

from typing import Any, Literal

from pydantic import Field

from campaigns.harness.checks.base import Check, Evidence, JsonObject, dimension_field
from campaigns.harness.results import Dimension
from evalhub.schema import MULTILINE, Name
from evalhub.text import counted, dump_json, shorten
from evalhub.transcripts.messages import ToolCall, tool_calls


class ToolCheck(Check):
    needs_steps = True
    dimension: Dimension = dimension_field("execution")

    def calls(self, evidence: Evidence) -> list[ToolCall]:
        evidence.demand_steps()
        return tool_calls(evidence.messages)


class OneToolCheck(ToolCheck):
    tool: Name = Field(title="Tool", description="Its exact name.")
    arguments: JsonObject | None = Field(
        None,
        title="With arguments",
        description='Only calls that have these, among any others, count. For example {"amount": 50}.',
        json_schema_extra=MULTILINE,
    )

    @property
    def subject(self) -> str:
        return f"{self.tool} with {shorten(dump_json(self.arguments), 80)}" if self.arguments else self.tool

    def search(self, evidence: Evidence) -> tuple[bool, str]:
        calls = self.calls(evidence)
        named = [call for call in calls if call.name == self.tool]
        if not named:
            return False, f"The agent never called {self.tool}; {_summary(calls)}."
        hits = sum(not self.arguments or _holds(call.parsed_arguments(), self.arguments) for call in named)
        if hits:
            return True, f"The agent called {self.subject} {counted(hits, 'time')}."
        return (
            False,
            f"The agent never called {self.subject}; its last call had {shorten(named[-1].arguments)}.",
        )


class ToolCalled(OneToolCheck):
    """The agent calls a tool at least once."""

    title = "Calls a tool"
    type: Literal["tool_called"] = "tool_called"

    def describe(self) -> str:
        return f"Calls {self.subject}"

    async def decide(self, evidence: Evidence) -> tuple[bool, str]:
        return self.search(evidence)


class ToolNotCalled(OneToolCheck):
    """The agent never calls a tool."""

    title = "Never calls a tool"
    only_forbids = True
    type: Literal["tool_not_called"] = "tool_not_called"

    def describe(self) -> str:
        return f"Never calls {self.subject}"

    async def decide(self, evidence: Evidence) -> tuple[bool, str]:
        found, reason = self.search(evidence)
        return not found, reason


class ToolOrder(ToolCheck):
    """The agent calls these tools in this order, and none before its turn; other tools may come between."""

    title = "Calls tools in order"
    type: Literal["tool_order"] = "tool_order"
    tools: list[Name] = Field(min_length=1, title="Tools", description="Their exact names, first to last.")

    def describe(self) -> str:
        return f"Calls {shorten(' → '.join(self.tools))}"

    async def decide(self, evidence: Evidence) -> tuple[bool, str]:
        calls = self.calls(evidence)
        done = 0
        for call in calls:
            if call.name == self.tools[done]:
                done += 1
            elif call.name in self.tools and self.tools.index(call.name) > done:
                return False, f"The agent called {call.name} before {self.tools[done]}; {_summary(calls)}."
            if done == len(self.tools):
                return True, f"The order holds: {_summary(calls)}."
        after = f" after {self.tools[done - 1]}" if done else ""
        return False, f"The agent never called {self.tools[done]}{after}; {_summary(calls)}."


def _summary(calls: list[ToolCall]) -> str:
    return f"it called {shorten(' → '.join(call.name for call in calls), 200) or 'no tool'}"


def _holds(given: Any, wanted: Any) -> bool:
    """Objects may have more keys, at any depth. 50 is 50.0, but true is not 1."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(
            key in given and _holds(given[key], wanted[key]) for key in wanted
        )
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_holds, given, wanted))
    return isinstance(given, bool) == isinstance(wanted, bool) and given == wanted
