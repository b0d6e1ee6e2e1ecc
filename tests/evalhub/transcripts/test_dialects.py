import pytest

from evalhub.transcripts.dialects import read_steps

ARGUMENTS, AS_TEXT = {"order": 9007199254740993}, '{"order": 9007199254740993}'
USE = {"type": "tool_use", "id": "c", "name": "find", "input": ARGUMENTS}
LANGCHAIN = [
    ("ai", "AIMessage", {"content": [USE], "tool_calls": [{"name": "find", "args": ARGUMENTS, "id": "c"}]}),
    ("tool", "ToolMessage", {"content": "sent", "tool_call_id": "c"}),
    ("ai", "AIMessage", {"content": "Done"}),
]
FORMS = {
    "chat": [
        {
            "role": "assistant",
            "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": AS_TEXT}}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "sent"},
        {"role": "assistant", "content": "Done"},
    ],
    "responses": [
        {"type": "function_call", "id": "fc", "call_id": "c", "name": "find", "arguments": AS_TEXT},
        {"type": "function_call_output", "call_id": "c", "output": "sent"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]},
    ],
    "anthropic": [
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, USE]},
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "sent"}]},
                {"type": "text", "text": "Go on."},
            ],
        },
        {"role": "assistant", "content": [{"type": "text", "text": "Done"}]},
    ],
    "langchain": [{"type": kind, **fields} for kind, _, fields in LANGCHAIN],
    "langchain, messages_to_dict": [{"type": kind, "data": fields} for kind, _, fields in LANGCHAIN],
    "langchain, dumpd": [
        {"lc": 1, "type": "constructor", "id": ["langchain", name], "kwargs": fields}
        for _, name, fields in LANGCHAIN
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_steps(form):
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": AS_TEXT}}
    assert [message.as_openai() for message in read_steps(FORMS[form])] == [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "sent", "tool_call_id": "c"},
        {"role": "assistant", "content": "Done"},
    ]


def test_langchain_keeps_broken_calls_failed_tools_and_cached_tokens():
    usage = {"input_tokens": 9, "output_tokens": 2, "input_token_details": {"cache_read": 6}}
    asked, answered = read_steps(
        [
            {
                "type": "ai",
                "invalid_tool_calls": [{"name": "find", "args": "{oops"}],
                "usage_metadata": usage,
            },
            {"type": "tool", "content": "no", "status": "error"},
        ]
    )
    assert (asked.tool_calls[0].arguments, answered.is_error) == ("{oops", True)
    assert (asked.usage.input_tokens, asked.usage.cached_tokens) == (9, 6)


@pytest.mark.parametrize(
    "steps",
    [3, ["hi"], [{}], [{"type": "ai", "tool_calls": 3}], [{"lc": 1, "id": {"a": 1}}], [{"data": "x"}]],
)
def test_anything_else_is_a_value_error(steps):
    with pytest.raises(ValueError):
        read_steps(steps)
