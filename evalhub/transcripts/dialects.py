"""An agent's own account of its steps, in OpenAI's, Anthropic's or LangChain's form, as our messages."""

import re
from typing import Any

from evalhub.text import as_text, shorten
from evalhub.transcripts.messages import Message, content_text

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "tool_call")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
# As a key or a block's type: function_call, toolUse, tool-call, web_search_call, Gemini's parts and the like.
_MAY_BE_A_CALL = re.compile(r"(tool|function)[-_]?(call|use|invocation)|^tool-|_call$|^parts$", re.IGNORECASE)


def read_steps(steps: Any) -> list[Message]:
    """Each message is told by its own shape, so forms may mix. Raises ValueError."""
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise ValueError("they are not a list of messages")
    try:
        return [Message.model_validate(said | {"files": []}) for step in steps for said in _messages(step)]
    except (LookupError, TypeError, AttributeError):
        raise ValueError("a message has a field of an unexpected type") from None


def read_every_call(steps: Any) -> list[Message]:
    """As `read_steps`, but a call in an unknown form is a ValueError too: it would pass for no call."""
    if not isinstance(steps, list):
        raise ValueError("they are not a list of messages")
    messages = []
    for step in steps:
        said = read_steps([step])
        if said[0].role == "assistant" and (form := _unread_form(step, said[0])):
            raise ValueError(f"tool calls cannot be read from “{shorten(form, 40)}”")
        messages += said
    return messages


def _unread_form(step: dict[str, Any], read: Message) -> str:
    fields = step if "role" in step else _langchain_fields(step)
    content = fields.get("content")
    blocks = [b for b in (content if isinstance(content, list) else [content]) if isinstance(b, dict)]
    # Beside calls that were read, another key only repeats them.
    holders = [] if read.tool_calls else [fields, fields.get("additional_kwargs"), *blocks]
    forms = [block["type"] for block in blocks if "type" in block and block["type"] not in _CALLS] + [
        key
        for holder in holders
        if isinstance(holder, dict)
        for key, value in holder.items()
        if value and isinstance(value, list | dict)
    ]
    if not all(call.name for call in read.tool_calls):
        return "a call with no name"
    return next(filter(_MAY_BE_A_CALL.search, map(str, forms)), "")


def spoken_text(content: Any) -> str:
    """Content as the user would see it, without the thinking and the tool calls among its blocks."""
    if not _is_blocks(content):
        return as_text(content)
    spoken = [block for block in content if block["type"] not in (*_CALLS, *_THOUGHTS)]
    return content_text(spoken) if spoken else ""


def _is_blocks(content: Any) -> bool:
    return (
        isinstance(content, list)
        and bool(content)
        and all(isinstance(b, dict) and "type" in b for b in content)
    )


def _messages(step: dict[str, Any]) -> list[dict[str, Any]]:
    if "role" not in step:
        if step.get("type") == "function_call_output":
            return [{"role": "tool", "tool_call_id": step.get("call_id"), "content": step.get("output")}]
        if step.get("type") in (*_CALLS, *_THOUGHTS):  # Responses items stand outside any message.
            step = {"role": "assistant", "content": [step]}
        else:
            step = _from_langchain(step)
    return _from_blocks(step) if _is_blocks(step.get("content")) else [step]


def _langchain_fields(step: dict[str, Any]) -> Any:
    """Flat, as a LangGraph server sends it, or wrapped by `messages_to_dict` or `dumpd`."""
    return step.get("kwargs") or step.get("data") or step


def _from_langchain(step: dict[str, Any]) -> dict[str, Any]:
    fields = _langchain_fields(step)
    kind = step["id"][-1] if "lc" in step and step.get("id") else step.get("type")
    calls = [*(fields.get("tool_calls") or []), *(fields.get("invalid_tool_calls") or [])]
    usage = fields.get("usage_metadata")
    if usage:
        read, written = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
        usage = usage | {
            "cached_tokens": read.get("cache_read"),
            "cache_write_tokens": read.get("cache_creation"),
            "reasoning_tokens": written.get("reasoning"),
        }
    return {
        "role": as_text(kind).removesuffix("Chunk").removesuffix("Message"),
        "content": fields.get("content") or "",
        "tool_calls": [_call(call) for call in calls],
        "tool_call_id": fields.get("tool_call_id"),
        "name": fields.get("name"),
        "is_error": fields.get("status") == "error",
        "usage": usage,
    }


def _call(call: dict[str, Any]) -> dict[str, Any]:
    return call | {"id": call.get("call_id") or call.get("id"), "name": call.get("name") or ""}


def _from_blocks(step: dict[str, Any]) -> list[dict[str, Any]]:
    blocks = step["content"]
    is_result = [str(block["type"]).endswith("tool_result") for block in blocks]
    results = [
        {
            "role": "tool",
            "tool_call_id": block.get("tool_use_id"),
            "content": block.get("content"),
            "is_error": block.get("is_error"),
        }
        for block, found in zip(blocks, is_result, strict=True)
        if found
    ]
    rest = [block for block, found in zip(blocks, is_result, strict=True) if not found]
    if results and step["role"] == "user":
        # Text beside a result is the agent's note to its model, and must not pass for a new turn.
        return results
    thoughts = [
        content_text(block.get("thinking") or block.get("reasoning") or block.get("summary") or "")
        for block in rest
        if block["type"] in _THOUGHTS
    ]
    listed = step.get("tool_calls") or []
    ids = [call.get("id") for call in listed]
    calls = [_call(block) for block in rest if block["type"] in _CALLS]
    message = step | {
        "content": spoken_text(rest or ""),
        "reasoning": "\n\n".join(filter(None, thoughts)) or step.get("reasoning"),
        # LangChain lists a call in both places, unless the provider ran it.
        "tool_calls": [call for call in calls if not listed or call["id"] not in (*ids, None)] + listed,
    }
    return [message, *results]
