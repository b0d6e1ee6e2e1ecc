"""A conversation's record from its spans, in whatever order and however often they came."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from campaigns.intake.traces.recording import Recording
from campaigns.intake.traces.span import SECOND, Span, moment
from campaigns.intake.traces.weaving import Weaver
from evalhub.outbound.prices import list_price
from evalhub.transcripts.messages import MAX_TOKENS, Message, Usage

MAX_AMOUNT = 1e9


@dataclass
class Trace:
    spans: list[Span]  # Each once, by their start.
    calls: list[Span]  # Of models.
    tools: list[Span]
    agent: Span | None  # The outermost.

    @classmethod
    def of(cls, spans: Iterable[Span]) -> "Trace":
        by_id: dict[str, Span] = {}
        for span in spans:
            by_id.setdefault(span.id, span)
        ordered = sorted(by_id.values(), key=lambda span: (span.start, -span.end))
        agents = [span for span in ordered if span.kind == "agent"]
        agent = next((span for span in agents if span.inputs or span.outputs), agents[0] if agents else None)
        return cls(ordered, _innermost("model", ordered, by_id), _innermost("tool", ordered, by_id), agent)

    @property
    def billed(self) -> list[Span]:
        """An agent's span repeats its calls' tokens, so it counts only where they tell none."""
        if self.spans[0].kind == "chat":
            return self.spans
        is_told = any(call.usage or call.cost is not None for call in self.calls)
        whole = next((span for span in self.spans if span.kind == "agent" and span.usage), None)
        return (
            [whole]
            if whole and not is_told
            else [call for call in self.calls if call.usage or not call.error]
        )

    @property
    def seconds(self) -> float | None:
        if self.spans[0].kind == "chat":
            return self.spans[0].seconds
        return (max(span.end for span in self.spans) - self.spans[0].start) / SECOND

    @property
    def error(self) -> str:
        """A failed tool, or a failed call that was tried again, is not the agent's failure."""
        outermost = self.spans[0]
        if outermost.kind not in ("model", "tool") and outermost.error:
            return outermost.error
        has_answered = self.agent and self.agent.outputs
        return self.calls[-1].error if self.calls and not has_answered else ""

    def weave(self, weaver: Weaver) -> None:
        for span in self.billed:
            if span.cost is None and span.usage and span.name and span.kind != "agent":
                span.cost = list_price(span.name, "", Usage(**span.usage))
        if self.spans[0].kind == "chat":
            return weaver.add_chat(self.spans[0])
        return weaver.add_trace(self.calls, self.tools, self.agent)


def conversation_id(spans: Iterable[Span]) -> str:
    """Of one trace. A sub-agent may have an id of its own, so the outermost counts."""
    named = [span for span in spans if span.conversation]
    return min(named, key=lambda span: (span.start, -span.end)).conversation if named else ""


def assemble(key: str, spans: Iterable[Span]) -> Recording | None:
    """None if the spans show no agent at work."""
    by_trace = defaultdict(list)
    for span in spans:
        by_trace[span.trace_id].append(span)
    traces = [Trace.of(own) for own in by_trace.values() if any(span.kind != "other" for span in own)]
    if not traces:
        return None
    traces.sort(key=lambda trace: trace.spans[0].start)
    weaver = Weaver()
    for trace in traces:
        trace.weave(weaver)
    every = [span for trace in traces for span in trace.spans]
    billed = [span for trace in traces for span in trace.billed]
    service = next((span for span in every if span.service), None)
    agent = next((span.name for span in every if span.kind == "agent" and span.name), "")
    models = Counter(span.name for span in every if span.kind in ("model", "chat") and span.name)
    offers = sorted(every, key=lambda span: span.kind != "tool")  # What a model was offered counts most.
    return Recording(
        key=key,
        messages=weaver.messages(),
        started_at=moment(every[0].start),
        ended_at=moment(max(span.end for span in every)),
        agent_name=service.service if service else agent or every[0].source,
        agent_version=(service and service.version) or next((s.version for s in every if s.version), ""),
        end_user=next((span.end_user for span in every if span.end_user), ""),
        model=models.most_common(1)[0][0] if models else "",
        usage=total_usage(billed),
        cost=total_cost(billed),
        seconds=_total([trace.seconds for trace in traces]),
        error=traces[-1].error,
        tools=list({tool["name"]: tool for span in offers for tool in span.tools}.values()),
        is_simulated=any(span.is_simulated for span in every),
        is_sealed=True,
    )


def steps_of(trace: Trace) -> list[Message] | None:
    """What the agent did before its reply. None where the spans cannot tell whether it called tools."""
    if not trace.tools and not any(call.outputs for call in trace.calls):
        return None
    weaver = Weaver()
    trace.weave(weaver)
    steps = weaver.messages(only_steps=True)
    return steps[:-1] if steps and steps[-1].role == "assistant" and not steps[-1].tool_calls else steps


def total_usage(billed: list[Span]) -> Usage | None:
    counts: Counter[str] = Counter()
    for span in billed:
        counts.update(span.usage)
    return Usage(**{name: min(count, MAX_TOKENS) for name, count in counts.items()}) if counts else None


def total_cost(billed: list[Span]) -> float | None:
    return _total([span.cost for span in billed])


def _total(amounts: list[float | None]) -> float | None:
    """Unknown if any part is."""
    return None if None in amounts or not amounts else min(sum(filter(None, amounts)), MAX_AMOUNT)


def _innermost(kind: str, spans: list[Span], by_id: dict[str, Span]) -> list[Span]:
    """Two libraries may each put a span around one call. The inner counts, and the outer fills its gaps."""
    own = [span for span in spans if span.kind == kind]
    wrapped = defaultdict(list)
    for span in own:
        outer = by_id.get(span.parent_id)
        for _ in range(3):  # An HTTP client's span may lie between.
            outer = by_id.get(outer.parent_id) if outer and outer.kind == "other" else outer
        if (
            outer
            and outer is not span
            and outer.kind == kind
            and (kind == "model" or outer.name == span.name)
        ):
            wrapped[outer.id].append(span)
    for outer in [span for span in own if span.id in wrapped]:
        for name in ("inputs", "outputs", "usage", "cost", "name"):
            if not any(getattr(inner, name) for inner in wrapped[outer.id]):
                setattr(wrapped[outer.id][-1], name, getattr(outer, name))
    return [span for span in own if span.id not in wrapped]
