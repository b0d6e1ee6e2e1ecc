"""Valid input, spoilt one place at a time. TEST_FUZZ=100 makes every such test try 100 times as much."""

import logging
import os
import random
import re
import traceback
from contextlib import contextmanager
from dataclasses import replace

import pytest

from evalhub.errors import Refusal
from evalhub.outbound.client import Client

EFFORT = int(os.environ.get("TEST_FUZZ", "1"))
GONE = object()
NUMBERS = [0, -1, 0.5, 1e-320, 2**31, 2**63, 10**30, 10**400, 1e308, -1e308, float("inf"), float("nan")]
TEXTS = ["", " ", "\0", "a\ud800", "é\r\n", "x" * 300, "9" * 5000, "²", "1e999", "NaN", "{{", "[" * 2000]
TIMES = ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00", "9999-12-31", "0001-01-01"]
SHAPES = [GONE, None, True, [], {}, [None], [[]], [{}], ["x"], {"": None}, {"type": []}, {"\0": {"a": 1}}]
ODDITIES = NUMBERS + TEXTS + TIMES + SHAPES


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(item, (*path, key))


def put(value, path, new):
    if not path:
        return None if new is GONE else new
    copy = value.copy()
    if new is GONE and len(path) == 1:
        del copy[path[0]]
    else:
        copy[path[0]] = put(value[path[0]], path[1:], new)
    return copy


def spoilt(value, count):
    """Seeded copies of a JSON value with one odd part each, after a note of what was put where."""
    changes = [(path, odd) for path in places(value) for odd in ODDITIES]
    for path, odd in random.Random(1).sample(changes, min(count * EFFORT, len(changes))):
        yield f"{path} = {'nothing' if odd is GONE else ascii(odd)[:40]}", put(value, path, odd)


class Crashes(dict):
    """The first input to crash at each line, so that one run shows every fault."""

    def note(self, error, given):
        ours = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not re.search(r"site-packages|/lib/python|/tests/|<", frame.filename)
        ]
        place = f"{ours[-1].filename}:{ours[-1].lineno}" if ours else ""
        self.setdefault((place, type(error).__name__), f"{ascii(str(error))[:150]} from {given}")

    @contextmanager
    def watching(self, given, expected=Refusal):
        try:
            yield
        except expected:
            pass
        except Exception as error:
            self.note(error, given)


@pytest.fixture
def crashes():
    """Fails the test for those noted, and for those that a worker logs and outlives."""
    found, handler = Crashes(), logging.Handler(logging.ERROR)
    handler.emit = lambda record: found.note(record.exc_info[1], record.getMessage())
    handler.addFilter(lambda record: record.exc_info and record.name != "django.request")
    logging.root.addHandler(handler)
    yield found
    logging.root.removeHandler(handler)
    assert not found, "\n".join(f"CRASH {place} {kind} {rest}" for (place, kind), rest in found.items())


def with_urls(value, url):
    """Generated input names addresses for EvalHub to call. Each becomes `url`."""
    if isinstance(value, dict):
        return {
            key: url if key == "url" and isinstance(item, str) and url not in item else with_urls(item, url)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [with_urls(item, url) for item in value]
    return url if isinstance(value, str) and "://" in value and not value.startswith(url) else value


@pytest.fixture
def fenced(service, monkeypatch):
    """Every call goes to the test's service, even one to an address that EvalHub fills in by default."""
    post = Client.post

    def to_service(client, request, seconds):
        is_ours = request.url.startswith(f"{service.url}/")
        return post(client, request if is_ours else replace(request, url=f"{service.url}/"), seconds)

    monkeypatch.setattr(Client, "post", to_service)
