import pytest

from evalhub.transcripts.dialects import read_every_call, read_steps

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


@pytest.mark.parametrize("form", FORMS)
def test_the_known_forms_hide_no_call(form):
    assert read_every_call(FORMS[form]) == read_steps(FORMS[form])


@pytest.mark.parametrize(
    "step",
    [
        {"role": "assistant", "function_call": {"name": "find", "arguments": "{}"}},
        {"type": "ai", "additional_kwargs": {"tool_calls": FORMS["chat"][0]["tool_calls"]}},
        {"role": "assistant", "content": [{"text": "Hm."}, {"toolUse": {"name": "find"}}]},
        {"role": "model", "parts": [{"functionCall": {"name": "find"}}]},
        {"role": "assistant", "content": [{"type": "tool-call", "toolName": "find"}]},
        {"role": "assistant", "content": [USE, {"type": "web_search_call"}]},
        {"role": "assistant", "toolCalls": [{"name": "find"}]},
        {"type": "tool_call", "tool": "find"},
    ],
)
def test_a_call_in_an_unknown_form_does_not_pass_for_no_call(step):
    with pytest.raises(ValueError, match="cannot be read"):
        read_every_call([step])


@pytest.mark.parametrize("key", ["arguments", "args", "input", "parameters"])
def test_arguments_are_kept_under_any_usual_name(key):
    [step] = read_every_call([{"role": "assistant", "tool_calls": [{"name": "find", key: ARGUMENTS}]}])
    assert step.tool_calls[0].arguments == AS_TEXT


def test_a_call_that_langchain_has_only_among_the_blocks_is_kept():
    served = USE | {"type": "mcp_tool_use", "id": "m", "name": "delete"}
    [step] = read_every_call([FORMS["langchain"][0] | {"content": [served, USE]}])
    assert [call.name for call in step.tool_calls] == ["delete", "find"]
