"""From spans to one transcript, for the ways in which agents are built and instrumented."""

import json

from campaigns.intake.traces.assembly import assemble
from campaigns.intake.traces.otlp import read_json
from tests.spans import (
    LOOKUP,
    Trace,
    as_json,
    called,
    gist,
    said,
)


def recorded(spans):
    export = read_json(as_json(spans))
    assert export.rejections == []
    return assemble("c", export.spans)


def told(spans):
    return gist({"messages": [message.dump() for message in recorded(spans).messages]})


def talk(*turns):
    """Each turn is a trace with one model call: the texts that it was given, and its reply last."""
    spans = []
    for number, texts in enumerate(turns, 1):
        messages = [said("assistant" if text[0].isupper() else "user", text) for text in texts]
        spans.append(Trace(number, at=60 * number).model(messages[:-1], messages[-1]))
    return [text for _, text in told(spans)]


def test_a_user_who_repeats_themselves_is_heard_each_time():
    whole = ["yes", "Sure?", "yes", "Sure?", "yes", "Done"]
    assert talk(whole[:2], whole[:4], whole) == whole
    assert talk(whole[:2], whole[2:4], whole[4:]) == whole


def test_a_history_that_is_cut_or_rewritten_adds_only_what_is_new():
    assert talk(["a", "A"], ["a", "A", "b", "B"], ["b", "B", "c", "C"]) == list("aAbBcC")
    assert talk(["a + context", "A"], ["a", "A", "b + context", "B"]) == [
        "a + context",
        "A",
        "b + context",
        "B",
    ]


def test_a_turn_whose_spans_were_lost_is_taken_from_the_history():
    assert talk(["a", "A"], ["a", "A", "b", "B", "c", "C"]) == list("aAbBcC")


def test_a_failed_call_that_was_tried_again_is_no_error():
    trace, asked = Trace(), [said("user", "Hi")]
    failed = trace.model(asked, None, None, error="Rate limit")
    assert recorded([failed]).error == "Rate limit"
    spans = [failed, trace.model(asked, said("assistant", "Hello")), trace.root()]
    assert told(spans) == [("user", "Hi"), ("assistant", "Hello")]
    assert (recorded(spans).error, recorded(spans).cost > 0) == ("", True)


def test_two_spans_around_one_call_count_once():
    trace, asked, reply = Trace(), [said("user", "Hi")], said("assistant", "Hello")
    spans = [
        trace.model(asked, reply),
        trace.model(None, None, parent=2),
        trace.root(gen_ai_usage_input_tokens=10),
    ]
    assert told(spans) == [("user", "Hi"), ("assistant", "Hello")]
    assert recorded(spans).usage.input_tokens == 10


def test_parallel_calls_without_ids_get_their_own_results_and_errors():
    trace, call = Trace(), called("", "find_order", order="A")
    call["parts"] += called("", "find_order", order="B")["parts"]
    spans = [
        trace.model([said("user", "Both?")], call),
        trace.tool("", "find_order", {"order": "B"}, "", error="No such order"),
        trace.tool("", "find_order", {"order": "A"}, "shipped"),
        trace.root(),
    ]
    assert [(m.content, m.is_error) for m in recorded(spans).messages[2:]] == [
        ("shipped", False),
        ("No such order", True),
    ]
    assert recorded(spans).error == ""


def test_without_content_in_the_calls_the_agents_span_tells_the_talk():
    trace = Trace()
    spans = [
        trace.model(None, None),
        trace.tool("c1", "find_order", {}, "shipped"),
        trace.root(input_value="Where is A100?", output_value="It has shipped."),
    ]
    assert told(spans) == LOOKUP


def test_a_side_call_after_the_reply_does_not_become_the_reply():
    trace = Trace()
    spans = trace.lookup()[:3]
    spans += [
        trace.model([said("user", "Give this chat a title")], said("assistant", "Order status")),
        trace.root(),
    ]
    assert [one for one in told(spans) if one[0] != "system" and one[1]] == LOOKUP
    assert recorded(spans).messages[-2].reasoning == "Order status"


def test_openinference_messages_go_by_number_and_a_cut_list_by_the_request():
    history = [{"role": ("user", "assistant")[n % 2], "content": f"m{n}"} for n in range(13)]
    attributes = {"openinference.span.kind": "LLM", "input.value": json.dumps({"messages": history})}
    flat = {f"llm.input_messages.{n}.message.{key}": one[key] for n, one in enumerate(history) for key in one}
    expected = [(one["role"], one["content"]) for one in history]
    assert told([Trace().span({"openinference.span.kind": "LLM"} | dict(sorted(flat.items())))]) == expected
    assert told([Trace().span(attributes | dict(list(flat.items())[7:]))]) == expected


def test_messages_that_a_length_limit_cut_short_are_not_shown_as_json():
    history = [said("user", "Hi"), said("assistant", "Hello"), said("user", "Tell me a long story")]
    attributes = {
        "gen_ai.input.messages": json.dumps(history)[:-12],
        "gen_ai.output.messages": json.dumps([said("assistant", "Once upon a time")])[:-11],
    }
    assert told([Trace().span(attributes)]) == [
        ("user", "Hi"),
        ("assistant", "Hello"),
        ("assistant", "Once upon "),
    ]
