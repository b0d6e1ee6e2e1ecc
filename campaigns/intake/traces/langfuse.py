"""Langfuse's downloads and exports: a trace with its observations, or either alone."""

from typing import Any

from campaigns.intake.traces.conventions import describe
from campaigns.intake.traces.dialects import decoded, first, read_messages, read_tools
from campaigns.intake.traces.otlp import FAILED
from campaigns.intake.traces.span import Kind, Span, amount_of, name_of, nanoseconds, text_of

_KINDS: dict[str, Kind] = {"GENERATION": "model", "TOOL": "tool", "AGENT": "agent", "CHAIN": "agent"}


def recognises(record: dict[str, Any]) -> bool:
    return (
        "observations" in record or _is_observation(record) or {"id", "timestamp", "input"} <= record.keys()
    )


def read(record: dict[str, Any]) -> list[Span]:
    if _is_observation(record):
        return [_observation(record, name_of(record["traceId"]))]
    trace = record.get("trace") or record
    listed = first(record, "observations") or trace.get("observations") or []
    spans = [_observation(one, name_of(trace["id"])) for one in listed if isinstance(one, dict)]
    start = min([span.start for span in spans] or [nanoseconds(trace["timestamp"])])
    end = max([span.end for span in spans] or [start + int((amount_of(trace.get("latency")) or 0) * 1e9)])
    whole = Span(name_of(trace["id"]), "trace", "", start, end, "agent")
    attributes = {
        "session.id": trace.get("sessionId"),
        "user.id": trace.get("userId"),
        "input.value": trace.get("input"),
        "output.value": trace.get("output"),
    }
    describe(whole, name_of(trace.get("name")), attributes, [], _metadata(trace, "resourceAttributes"))
    whole.version = name_of(first(trace, "release", "version")) or whole.version
    return [whole, *spans]


def _is_observation(record: dict[str, Any]) -> bool:
    return {"traceId", "startTime", "type"} <= record.keys()


def _metadata(record: dict[str, Any], name: str) -> dict[str, Any]:
    metadata = decoded(record.get("metadata"))
    found = decoded(metadata.get(name)) if isinstance(metadata, dict) else None
    return found if isinstance(found, dict) else {}


def _observation(given: dict[str, Any], trace_id: str) -> Span:
    start = nanoseconds(given["startTime"])
    span = Span(trace_id, name_of(given["id"]), name_of(given.get("parentObservationId")), start)
    span.end, span.kind = max(start, nanoseconds(given.get("endTime"))), _KINDS.get(given["type"], "other")
    if given.get("level") == "ERROR":
        span.error = text_of(given.get("statusMessage")) or FAILED
    own = {
        "input.value": given.get("input"),
        "output.value": given.get("output"),
        "session.id": given.get("sessionId"),
        "user.id": given.get("userId"),
    }
    attributes = _metadata(given, "attributes") | {key: one for key, one in own.items() if one is not None}
    describe(span, name_of(given.get("name")), attributes, [], _metadata(given, "resourceAttributes"))
    if span.kind == "model":
        # Langfuse cuts long attributes short, and keeps these two whole.
        system = [said for said in span.inputs if said["role"] == "system"]
        inputs = read_messages(given.get("input"), "user")
        if len(inputs) >= len(span.inputs) - len(system) and inputs:
            span.inputs = inputs if inputs[0]["role"] == "system" else system + inputs
        span.outputs = read_messages(given.get("output"), "assistant") or span.outputs
        request = decoded(given.get("input"))
        span.tools = span.tools or read_tools(request.get("tools") if isinstance(request, dict) else None)
        span.name = name_of(given.get("model")) or span.name
        span.usage = _usage(decoded(first(given, "usageDetails", "usage")) or {}) or span.usage
        # It writes 0 for a model that it has no price for.
        span.cost = amount_of(first(given, "totalCost", "calculatedTotalCost")) or span.cost
    return span


def _usage(details: dict[str, Any]) -> dict[str, int]:
    """Its kinds of tokens do not overlap: the input is the sum of those with “input” in their name."""
    words = {
        "input_tokens": ("input",),
        "output_tokens": ("output",),
        "cached_tokens": ("cache_read", "cached"),
        "cache_write_tokens": ("cache_write", "cache_creation"),
        "reasoning_tokens": ("reasoning",),
    }
    usage: dict[str, int] = {}
    for theirs, given in details.items():
        count = None if "Cost" in theirs else amount_of(given)
        for ours in words:
            if count is not None and any(word in theirs for word in words[ours]):
                usage[ours] = usage.get(ours, 0) + int(count)
    return usage
