import pytest

from evalhub.errors import Refusal
from evalhub.transcripts.messages import Message

WEBHOOK = {"type": "webhook", "url": "http://verifier.test/grade"}


def calling(*names, arguments=None):
    calls = [{"name": name, "arguments": arguments} for name in names]
    return {"messages": [Message(role="assistant", tool_calls=calls)], "steps": len(calls) or 1}


@pytest.mark.parametrize(
    ("check", "dimension"),
    [
        ({"type": "tool_called", "tool": "refund"}, "execution"),
        ({"type": "tool_not_called", "tool": "refund"}, "execution"),
        ({"type": "tool_order", "tools": ["refund"]}, "execution"),
        ({"type": "max_steps", "value": 3}, "efficiency"),
        ({"type": "max_cost", "value": 3}, "efficiency"),
        ({"type": "max_seconds", "value": 3}, "efficiency"),
    ],
)
def test_what_the_agent_does_not_report_is_unscored(score, check, dimension):
    result = score(check, "Done.")
    assert (result.passed, result.dimension) == (None, dimension)
    assert result.reason


@pytest.mark.parametrize(
    ("given", "wanted", "found"),
    [
        ('{"amount": 50.0, "note": "x"}', {"amount": 50}, True),
        ('{"amount": 50}', '{"amount": 50}', True),
        ('{"amount": "50"}', {"amount": 50}, False),
        ('{"all": 1}', {"all": True}, False),
        ('{"ids": [true]}', {"ids": [1]}, False),
        ('{"ids": [1, 2]}', {"ids": [1]}, False),
        ('{"to": {"city": "Van", "zip": 65}}', {"to": {"city": "Van"}}, True),
        ("{}", {"note": None}, False),
        ('{"id": 9007199254740992}', {"id": 9007199254740993}, False),
        ("{broken", {"amount": 50}, False),
        ("{broken", None, True),
    ],
)
def test_arguments_match_as_a_subset(score, given, wanted, found):
    check, trial = {"tool": "refund", "arguments": wanted}, calling("refund", arguments=given)
    assert score(check | {"type": "tool_called"}, **trial).passed is found
    assert score(check | {"type": "tool_not_called"}, **trial).passed is not found


def test_an_agent_that_reports_steps_and_calls_nothing_is_scored(score):
    result = score({"type": "tool_not_called", "tool": "wipe", "dimension": "safety"}, **calling())
    assert (result.passed, result.name, result.dimension) == (True, "Never calls wipe", "safety")


@pytest.mark.parametrize(
    ("tools", "calls", "passed"),
    [
        ("ab", "xaxabx", True),
        ("ab", "ba", False),
        ("ab", "bab", False),
        ("ab", "a", False),
        ("aba", "aaba", True),
        ("aba", "ab", False),
    ],
)
def test_no_tool_may_come_before_its_turn(score, tools, calls, passed):
    assert score({"type": "tool_order", "tools": list(tools)}, **calling(*calls)).passed is passed


@pytest.mark.parametrize(
    ("measure", "limit", "at", "over"),
    [("steps", 3, 3, 4), ("cost", 0.3, 0.1 + 0.2, 0.31), ("seconds", 2, 2, 2.1)],
)
def test_a_limit_includes_its_edge_and_zero(score, measure, limit, at, over):
    check = {"type": f"max_{measure}", "value": limit}
    assert [score(check, **{measure: used}).passed for used in (0, at, over)] == [True, True, False]


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        ({"passed": True, "reason": "Booked."}, True),
        ({"passed": False}, False),
        ({"verdict": "pass"}, True),
        ({"verdict": "fail", "reason": "Wrong seat."}, False),
        ({"verdict": "passable"}, None),
        ({"passed": "false"}, None),
        ({"passed": 1}, None),
        ({"passed": True, "verdict": "fail"}, None),
        ({}, None),
        ([True], None),
    ],
)
def test_only_a_clear_answer_from_the_verifier_is_a_verdict(score, answer, passed):
    sent = []

    async def verifier(url, body, *, secret, seconds):
        sent.append((url, body, secret, seconds))
        return answer

    reply = {"role": "assistant", "content": '{"verdict": "pass"}'}
    check = WEBHOOK | {"secret": "key", "timeout": 5}
    result = score(check, reply["content"], messages=[Message(**reply)], post_json=verifier)
    assert result.passed is passed
    if "reason" in answer:
        assert result.reason == answer["reason"]
    body = {"task": {"input": "?"}, "output": reply["content"], "messages": [reply]}
    assert sent == [(WEBHOOK["url"], body, "key", 5)]


@pytest.mark.parametrize("url", ["verifier.test", "ftp://verifier.test", "http://me:word@verifier.test"])
def test_a_faulty_verifier_address_is_refused(score, url):
    with pytest.raises(Refusal, match="url: must"):
        score(WEBHOOK | {"url": url})
