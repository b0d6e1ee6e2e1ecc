"""OpenAI's Chat Completions, which most other servers speak too."""

from typing import Any

from yarl import URL

from evalhub.outbound.client import Request
from evalhub.outbound.protocols.base import BrokeOff, ModelProtocol, ModelSettings, Prompt, without_none
from evalhub.text import as_text, shorten
from evalhub.transcripts.dialects import read_steps
from evalhub.transcripts.messages import Message

OLLAMA_PORT = 11434
AZURE_HOSTS = (
    ".openai.azure.com",
    ".openai.azure.us",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
)


def _is_azure(url: URL) -> bool:
    """A gateway in front of Azure has another host, but keeps the older form's path or query."""
    return (
        (url.host or "").endswith(AZURE_HOSTS)
        or "/openai/deployments/" in url.path
        or "api-version" in url.query
    )


def key_header(url: str) -> str:
    return "api-key" if _is_azure(URL(url)) else "Authorization"


def openai_route(model: ModelSettings, path: str) -> str:
    """Azure's portal shows a resource's address without a path, in which case we know the rest."""
    url = URL(model.url)
    if url.path != "/" or not _is_azure(url):
        return model.route(path)
    if "api-version" not in url.query:
        return model.route(f"/openai/v1{path}")
    return model.route(
        f"/openai{path}" if path == "/responses" else f"/openai/deployments/{model.model}{path}"
    )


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
        "messages": [_message(message) for message in prompt.messages],
        "temperature": model.temperature,
        cap: model.max_tokens,
        "tools": tools or None,
        "response_format": {"type": "json_schema", "json_schema": shape} if prompt.reply_schema else None,
    }
    return Request(openai_route(model, "/chat/completions"), {}, without_none(body | model.parameters))


def _message(message: Message) -> dict[str, Any]:
    return message.as_openai() | ({"content": message.content_with_files()} if message.files else {})


def read(reply: Any) -> Message:
    choice = reply["choices"][0] if reply.get("choices") else {"error": reply["error"]}
    facts = {"usage": reply.get("usage"), "cut_off": choice.get("finish_reason") == "length"}
    if choice.get("finish_reason") == "error" or choice.get("error"):
        error = as_text(choice.get("error") or reply.get("error")) or "no reason given"
        failure = f"The reply broke off with an error: {shorten(error, 300)}"
        raise BrokeOff(failure, Message(role="assistant", usage=reply.get("usage")))
    message = read_steps([choice["message"] | {"role": "assistant"} | facts])[0]
    if (text := message.content.lstrip()).startswith("<think>"):  # A server with no parser for reasoning.
        thoughts, _, answer = text.removeprefix("<think>").partition("</think>")
        message.reasoning, message.content = thoughts.strip() or message.reasoning, answer.lstrip()
    return message


PROTOCOL = ModelProtocol("OpenAI-style chat", "https://api.openai.com/v1", key_header, write, read)
