"""Anthropic's Messages."""

from typing import Any

from evalhub.outbound.client import Request
from evalhub.outbound.protocols.base import ModelProtocol, ModelSettings, Prompt, Unfinished, without_none
from evalhub.transcripts.attachments import Attachment
from evalhub.transcripts.messages import Message

VERSION = "2026-10-21"
VERSION_WITH_SAMPLING = "2023-06-01"  # The newer one refuses temperature, top_p and top_k.
DEFAULT_MAX_TOKENS = 8192


def write(model: ModelSettings, prompt: Prompt) -> Request:
    turns: list[dict[str, Any]] = []
    for message in prompt.messages:
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system" or not (blocks := _blocks(message)):
            continue
        if turns and turns[-1]["role"] == role:  # All results of one turn go back in one message.
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": list(blocks)})
    tools = [
        {"name": t.name, "description": t.description, "input_schema": t.parameters} for t in prompt.tools
    ]
    shape = {"format": {"type": "json_schema", "schema": prompt.reply_schema}}
    body = {
        "model": model.model,
        "max_tokens": model.max_tokens or DEFAULT_MAX_TOKENS,
        "system": "\n\n".join(message.content for message in prompt.messages if message.role == "system")
        or None,
        "messages": turns,
        "temperature": model.temperature,
        "tools": tools or None,
        "output_config": shape if prompt.reply_schema else None,
    }
    body = without_none(body | model.parameters)
    version = VERSION_WITH_SAMPLING if body.keys() & {"temperature", "top_p", "top_k"} else VERSION
    url = model.route("/messages" if "/v1" in model.url else "/v1/messages")
    return Request(url, {"anthropic-version": version}, body)


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.native is not None:  # Thinking blocks are signed, and must go back untouched.
        return message.native
    if message.role == "tool":
        result = {
            "tool_use_id": message.tool_call_id,
            "content": message.content,
            "is_error": message.is_error,
        }
        return [{"type": "tool_result", **result}]
    text = [{"type": "text", "text": message.content}] if message.content else []
    return [*map(_file_block, message.files), *text] + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed_arguments()}
        for call in message.tool_calls
    ]


def _file_block(file: Attachment) -> dict[str, Any]:
    if file.kind == "text":
        source = {"type": "text", "media_type": "text/plain", "data": file.text}
    else:
        source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
    if file.kind == "image":
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, "title": file.name}


def read(reply: Any) -> Message:
    blocks, stop = reply["content"], reply.get("stop_reason")
    if stop == "schema_enforcement_failed":
        raise Unfinished(
            "The model could not keep to the schema.", Message(role="assistant", usage=reply.get("usage"))
        )
    calls = [block for block in blocks if block["type"] == "tool_use"]
    message = Message.model_validate(
        {
            "role": "assistant",
            "content": "".join(block["text"] for block in blocks if block["type"] == "text"),
            "reasoning": "\n\n".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
            "tool_calls": [{"id": c["id"], "name": c["name"], "arguments": c["input"]} for c in calls],
            "usage": reply.get("usage"),
            "cut_off": stop in ("max_tokens", "model_context_window_exceeded"),
        }
    )
    message.native, message.goes_on = blocks, stop == "pause_turn"
    message.served = tuple(filter(None, map(_served, blocks)))
    return message


def _served(block: dict[str, Any]) -> Message | None:
    """A server tool's or an MCP server's call, or its result. Both go back among the message's own blocks."""
    step: dict[str, Any]
    if block["type"].endswith("_tool_use"):
        step = {"role": "assistant", "tool_calls": [block]}
    elif block["type"].endswith("_tool_result"):
        content = block.get("content")
        if isinstance(content, list):  # A search's pages are long, and only the provider can read them.
            content = [without_none(part | {"encrypted_content": None}) for part in content]
        step = {
            "role": "tool",
            "tool_call_id": block.get("tool_use_id"),
            "content": content,
            "is_error": block.get("is_error"),
        }
    else:
        return None
    return Message.model_validate(step | {"native": []})


PROTOCOL = ModelProtocol("Anthropic", "https://api.anthropic.com/v1", lambda url: "x-api-key", write, read)
