"""The official exporter and OpenInference's package around the OpenAI SDK, against a running EvalHub."""

import json

from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.running import chat_reply
from tests.spans import LOOKUP, gist

TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": {"type": "object"}}}]


def talk(url, provider):
    """An agent with a plain tool loop, which opens no span of its own."""
    from openai import OpenAI  # Slow to import.
    from openinference.instrumentation import using_attributes
    from openinference.instrumentation.openai import OpenAIInstrumentor

    messages = [{"role": "system", "content": "Be brief."}]
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    try:
        with OpenAI(base_url=url, api_key="none") as sdk, using_attributes(session_id="s1", user_id="u1"):
            for asked in ("Where is A100?", "Mail a@example.com"):
                messages.append({"role": "user", "content": asked})
                while messages[-1]["role"] != "assistant":
                    answer = sdk.chat.completions.create(model="m", messages=messages, tools=TOOLS)
                    said = answer.choices[0].message
                    messages.append(said.model_dump(exclude_none=True))
                    for call in said.tool_calls or ():
                        messages.append({"role": "tool", "tool_call_id": call.id, "content": "shipped"})
    finally:
        OpenAIInstrumentor().uninstrument()


def test_an_instrumented_agent_and_a_file_land_as_readable_conversations(embedded, service, tmp_path):
    embedded.serve()
    embedded.sign_in()
    call = {
        "id": "call_1",
        "type": "function",
        "function": {"name": "find_order", "arguments": '{"order": "A100"}'},
    }
    replies = [
        chat_reply(None, tool_calls=[call]),
        chat_reply("It has shipped."),
        chat_reply("Sent to a@example.com"),
    ]
    service.script = lambda asked: replies[asked.number - 1]
    provider = TracerProvider(resource=Resource({"service.name": "support-bot"}))
    headers = {"Authorization": f"Bearer {embedded.token}"}
    exporter = OTLPSpanExporter(f"{embedded.url}/v1/traces", headers=headers, compression=Compression.Gzip)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    talk(service.url, provider)
    provider.shutdown()

    [one] = embedded.api("conversations/")["results"]
    later = [("user", "Mail [email 1]"), ("assistant", "Sent to [email 1]")]
    assert gist(one) == [("system", "Be brief."), *LOOKUP, *later]
    assert (one["agent"], one["usage"]["input_tokens"], one["usage"]["output_tokens"]) == (
        "support-bot",
        30,
        15,
    )
    assert [tool["name"] for tool in one["tools"]] == ["find_order"]
    assert embedded.api("erasures/preview/", {"end_user": "u1"})["conversations"] == 1

    (tmp_path / "chats.jsonl").write_text(json.dumps({"messages": one["messages"]}))
    done = embedded.command("import-conversations", "chats.jsonl", "--agent", "copy")
    assert (done.returncode, done.stdout) == (0, "Imported 1 conversation.\n")
    assert gist(embedded.api("conversations/?agent=copy")["results"][0]) == gist(one)
