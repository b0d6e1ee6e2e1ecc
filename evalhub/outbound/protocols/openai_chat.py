"""OpenAI's Chat Completions, which most other servers speak too."""

from typing import Any

from yarl import URL

from evalhub.outbound.client import Request
from evalhub.outbound.protocols.base import ModelProtocol, ModelSettings, Prompt, without_none
from evalhub.transcripts.messages import Message

OLLAMA_PORT = 11434


def write(model: ModelSettings, prompt: Prompt) -> Request:
    # Ollama ignores the newer name of the cap, and OpenAI's reasoning models refuse the older.
    cap = "max_tokens" if URL(model.url).port == OLLAMA_PORT else "max_completion_tokens"
    tools = [
        {"type": "function", "function": tool.model_dump(include={"name", "description", "parameters"})}
        for tool in prompt.tools
    ]
    shape = {"name": "reply", "schema": prompt.reply_schema, "strict": True}
    body = {
        "model": model.model,
        "messages": [message.as_openai() for message in prompt.messages],
        "temperature": model.temperature,
        cap: model.max_tokens,
        "tools": tools or None,
        "response_format": {"type": "json_schema", "json_schema": shape} if prompt.reply_schema else None,
    }
    return Request(model.route("/chat/completions"), {}, without_none(body | model.parameters))


def read(reply: Any) -> Message:
    choice = reply["choices"][0]
    facts = {"usage": reply.get("usage"), "cut_off": choice.get("finish_reason") == "length"}
    return Message.model_validate(choice["message"] | {"role": "assistant"} | facts)


PROTOCOL = ModelProtocol(
    "OpenAI-compatible chat",
    "https://api.openai.com/v1",
    lambda key: {"Authorization": f"Bearer {key}"},
    write,
    read,
)
