"""Settings that the agent form fills in for a well-known server."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    title: str
    advice: str
    settings: dict[str, Any]


PRESETS = {
    "langgraph": Preset(
        "LangGraph server",
        "Put your server's address in the URL, and your graph's name in place of “agent”.",
        {
            "kind": "http",
            "url": "http://127.0.0.1:2024/threads/{{ thread_id }}/runs/wait",
            "key_header": "x-api-key",
            "request": {"assistant_id": "agent", "input": {"messages": "{{ new_messages }}"}},
            # A graph that stops early ends on another kind of message, which is no answer.
            "output": "messages[-1:] | [?type == 'ai'] | [0].content",
            "thread": {"id": "thread_id", "open": "/threads"},
        },
    ),
    **{
        f"azure-{kind}": Preset(
            "Azure OpenAI",
            "Put your resource's name in the URL, and give the deployment's name as the model.",
            {"kind": kind, "url": "https://RESOURCE.openai.azure.com/openai/v1"},
        )
        for kind in ("openai-chat", "openai-responses")
    },
}
