"""Spans as an instrumented agent sends them, in OTLP's JSON and protobuf."""

import json

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

START = 1_790_000_000 * 10**9
MODEL = "gpt-4o-mini"


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def called(id, name, **arguments):
    return {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": id, "name": name, "arguments": arguments}],
    }


def returned(id, result):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": result}]}


class Trace:
    """Each new span begins a second after the last. The root is span 1, and lasts longest."""

    def __init__(self, id=1, at=0, parent=""):
        self.id = id if isinstance(id, str) else f"{id:032x}"
        self.start, self.parent, self.count = START + at * 10**9, parent, 1

    def span(self, attributes, parent=1, error=""):
        self.count += 1
        return self._span(self.count, f"{parent:016x}", self.count - 1, self.count - 0.5, attributes, error)

    def root(self, error="", **attributes):
        attributes = {name.replace("_", "."): value for name, value in attributes.items()}
        attributes = {"gen_ai.operation.name": "invoke_agent"} | {
            name.replace("gen.ai", "gen_ai"): value for name, value in attributes.items()
        }
        return self._span(1, self.parent, 0, self.count, attributes, error)

    def model(self, history, reply, tokens=(10, 5), **options):
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": MODEL}
        attributes |= {"gen_ai.input.messages": json.dumps(history)} if history else {}
        attributes |= {"gen_ai.output.messages": json.dumps([reply])} if reply else {}
        names = ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens")
        return self.span(attributes | dict(zip(names, tokens or (), strict=False)), **options)

    def tool(self, id, name, arguments, result, **options):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        given = {"id": id, "arguments": json.dumps(arguments), "result": result}
        return self.span(
            attributes | {f"gen_ai.tool.call.{key}": one for key, one in given.items()}, **options
        )

    def lookup(self, asked="Where is A100?", result="shipped", reply="It has shipped.", before=(), **root):
        """One turn: a model call, a tool call, another model call, and their root."""
        call = called(f"call_{self.id[-8:]}", "find_order", order="A100")
        id, history = call["parts"][0]["id"], [*before, said("user", asked)]
        self.history = [*history, call, returned(id, result), said("assistant", reply)]
        return [
            self.model(history, call),
            self.tool(id, "find_order", {"order": "A100"}, result),
            self.model(self.history[:-1], self.history[-1], (20, 7)),
            self.root(**root),
        ]

    def _span(self, number, parent, start, end, attributes, error):
        return {
            "traceId": self.id,
            "spanId": f"{number:016x}",
            "parentSpanId": parent,
            "name": "span",
            "startTimeUnixNano": str(self.start + int(start * 10**9)),
            "endTimeUnixNano": str(self.start + int(end * 10**9)),
            "attributes": _pairs(attributes),
            "status": {"code": 2, "message": error} if error else {},
        }


def _pairs(attributes):
    return [
        {"key": key, "value": {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}}
        for key, value in attributes.items()
    ]


def as_json(spans, service="support-bot"):
    resource = {"attributes": _pairs({"service.name": service, "service.version": "2.3"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def as_protobuf(spans, service="support-bot"):
    def pairs(listed):
        return [
            {
                "key": one["key"],
                "value": {"int_value": int(value["intValue"])}
                if "intValue" in value
                else {"string_value": value["stringValue"]},
            }
            for one in listed
            for value in [one["value"]]
        ]

    written = [
        {
            "trace_id": bytes.fromhex(span["traceId"]),
            "span_id": bytes.fromhex(span["spanId"]),
            "parent_span_id": bytes.fromhex(span["parentSpanId"]),
            "name": span["name"],
            "start_time_unix_nano": int(span["startTimeUnixNano"]),
            "end_time_unix_nano": int(span["endTimeUnixNano"]),
            "attributes": pairs(span["attributes"]),
            "status": span["status"],
        }
        for span in spans
    ]
    resource = {"attributes": pairs(as_json([], service)["resourceSpans"][0]["resource"]["attributes"])}
    group = {"resource": resource, "scope_spans": [{"spans": written}]}
    return ExportTraceServiceRequest(resource_spans=[group]).SerializeToString()


def post_traces(api, body, kind="application/json", **headers):
    body = json.dumps(body) if isinstance(body, dict) else body
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return api.generic("POST", "/v1/traces", body, kind, headers=headers)


def send(api, spans):
    response = post_traces(api, as_json(spans))
    assert (response.status_code, response.json()) == (200, {})


def conversations(api, **query):
    return api.get("conversations/", query).json()["results"]


def gist(conversation):
    """Each message as its role, and its text or the tools that it calls."""
    return [
        (m["role"], m["content"] or ", ".join(call["function"]["name"] for call in m.get("tool_calls", [])))
        for m in conversation["messages"]
    ]


LOOKUP = [
    ("user", "Where is A100?"),
    ("assistant", "find_order"),
    ("tool", "shipped"),
    ("assistant", "It has shipped."),
]
