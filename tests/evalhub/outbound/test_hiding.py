import json

import pytest

from campaigns.harness.agents.streams import Stream, read_events
from evalhub.outbound.hiding import hide_secrets

SECRET = 'sk-A+b/"é0123456789'
SAID = f"Use {SECRET}, yes {SECRET}."


def hidden(reply):
    return hide_secrets(reply, {SECRET: "KEY", "none": "SHORT"})


@pytest.mark.parametrize("size", [1, 3, 7, 100])
@pytest.mark.parametrize(
    ("path", "write"),
    [
        ("@", lambda piece: f"event: token\r\ndata: {json.dumps(piece)}\r\n\r\n"),
        ("delta.text", lambda piece: f"event: token\ndata: {json.dumps({'delta': {'text': piece}})}\n\n"),
        (
            "text",
            lambda piece: (
                f"event: token\ndata: {json.dumps({'id': 'a', 'text': piece})}\n\n"
                'event: status\ndata: {"text": "busy"}\n\n'
            ),
        ),
    ],
)
def test_a_secret_is_hidden_however_a_stream_cuts_it(path, write, size):
    reply = "".join(write(SAID[start : start + size]) for start in range(0, len(SAID), size))
    assert Stream(event="token").answer(read_events(hidden(reply)), path) == "Use ‹KEY›, yes ‹KEY›."


def test_a_secret_is_hidden_in_plain_events_in_parts_and_behind_escapes():
    plain = f"data: Use {SECRET[:5]}\n\ndata: {SECRET[5:]} now\n\n"
    assert hidden(plain) == "data: Use ‹KEY›\n\ndata:  now\n\n"
    parts = [{"kind": "text", "text": text} for text in (SECRET[:5], SECRET[5:])]
    assert [part["text"] for part in json.loads(hidden(json.dumps(parts)))] == ["‹KEY›", ""]
    escaped = json.dumps({"output": SECRET}).replace("+", "\\u002B").replace("/", "\\/")
    assert json.loads(hidden(escaped)) == {"output": "‹KEY›"}


def test_a_reply_without_the_secret_is_left_as_it_is():
    reply = 'data: {"n": 1.10, "text": "\\u00e9 none sk-A"}\n\ndata: "cut \\"short'
    assert hidden(reply) == reply


def test_half_an_emoji_beside_the_secret_leaves_a_reply_that_can_be_sent_on():
    assert hidden(json.dumps(SECRET + "\ud83d")) == '"‹KEY›\ufffd"'
