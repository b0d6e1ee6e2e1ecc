"""An agent's own account of its steps, in OpenAI's, Anthropic's or LangChain's form, as our messages."""

from typing import Any

from evalhub.text import as_text
from evalhub.transcripts.messages import Message, content_text

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "function_call", "tool_call")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")


def read_steps(steps: Any) -> list[Message]:
    """Each message is told by its own shape, so forms may mix. Raises ValueError."""
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise ValueError("they are not a list of messages")
    try:
        return [Message.model_validate(said | {"files": []}) for step in steps for said in _messages(step)]
    except (LookupError, TypeError, AttributeError):
        raise ValueError("a message has a field of an unexpected type") from None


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


def _from_langchain(step: dict[str, Any]) -> dict[str, Any]:
    """Flat, as a LangGraph server sends it, or wrapped by `messages_to_dict` or `dumpd`."""
    fields = step.get("kwargs") or step.get("data") or step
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
    arguments = next((call[name] for name in ("arguments", "args", "input") if name in call), None)
    return {
        "id": call.get("call_id") or call.get("id"),
        "name": call.get("name") or "",
        "arguments": arguments,
    }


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
        block.get("thinking") or block.get("reasoning") or content_text(block.get("summary") or "")
        for block in rest
        if block["type"] in _THOUGHTS
    ]
    message = step | {
        "content": spoken_text(rest or ""),
        "reasoning": "\n\n".join(filter(None, thoughts)) or step.get("reasoning"),
        # LangChain lists a call in both places.
        "tool_calls": step.get("tool_calls") or [_call(block) for block in rest if block["type"] in _CALLS],
    }
    return [message, *results]
