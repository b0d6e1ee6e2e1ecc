"""The official exporter, a framework's own instrumentation and the OpenAI SDK, against a running EvalHub."""

import json

from openai import AsyncOpenAI
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.running import chat_reply
from tests.spans import LOOKUP, gist


def test_an_instrumented_agent_and_a_file_land_as_readable_conversations(embedded, service, tmp_path):
    from pydantic_ai import Agent, InstrumentationSettings  # Slow to import.
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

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
    sdk = AsyncOpenAI(base_url=service.url, api_key="none")
    agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=sdk)), instructions="Be brief.")
    agent.instrument = InstrumentationSettings(tracer_provider=provider)

    @agent.tool_plain
    def find_order(order: str) -> str:
        return "shipped"

    async def talk():
        first = await agent.run("Where is A100?")
        await agent.run("Mail a@example.com", message_history=first.all_messages())
        await sdk.close()

    service.in_loop(talk())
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

    (tmp_path / "chats.jsonl").write_text(json.dumps({"messages": one["messages"]}))
    done = embedded.command("import-conversations", "chats.jsonl", "--agent", "copy")
    assert (done.returncode, done.stdout) == (0, "Imported 1 conversation.\n")
    assert gist(embedded.api("conversations/?agent=copy")["results"][0]) == gist(one)
