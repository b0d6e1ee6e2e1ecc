"""Each limit in the docs that is cheap to reach. `python -m benchmarks limits` tries the large ones."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.judging import judge_at
from tests.running import Runner
from tests.shop import shop

TOOL = {"name": "find", "description": "Finds."}
EXAMPLE = {"task": "Help.", "transcript": "Done.", "verdict": "pass"}


def nested(levels):
    return [nested(levels - 1)] if levels else 0


def named(count, one):
    return [one | {"name": f"{one['name']}{number}"} for number in range(count)]


@pytest.fixture
def requests(service):
    """By limit: its number, and the route and body that hold so much."""
    spec, judge = Runner(None, service).spec, judge_at(service)
    model = {"kind": "openai-chat", "model": "m", "url": service.url}
    hook, rule = {"type": "webhook", "url": service.url}, {"type": "never", "tool": "refund", "name": "r"}
    finder = next(tool for tool in shop()["tools"] if tool["name"] == "get_order")

    def campaign(**changes):
        return "campaigns/", spec(**changes)

    def task(**fields):
        return "golden-sets/", {"name": "set", "tasks": [fields]}

    def environment(**changes):
        return "environments/", shop(**changes)

    return {
        "tries": (200, lambda n: campaign(trials=n)),
        "concurrency": (5000, lambda n: campaign(concurrency=n)),
        "timeout": (3600, lambda n: campaign(agent={"timeout": n})),
        "webhook's timeout": (600, lambda n: campaign(checks=[hook | {"timeout": n}])),
        "judges": (20, lambda n: campaign(judges=named(n, judge))),
        "gate": (50, lambda n: campaign(gate=[{"metric": "pass_hat", "min": i / 100} for i in range(n)])),
        "faults": (50, lambda n: campaign(environment=shop(), faults=[{"kind": "timeout"}] * n)),
        "examples": (20, lambda n: ("judges/", judge | {"examples": [EXAMPLE] * n})),
        "model's tools": (200, lambda n: ("agents/", model | {"tools": named(n, TOOL)})),
        "turns": (100, lambda n: task(turns=[{"input": "Hi"}] * n)),
        "attachments": (20, lambda n: task(input="Hi", files=[f"{i}.txt" for i in range(n)])),
        "nesting": (100, lambda n: task(input="Hi", metadata={"a": nested(n - 4)})),
        "tools": (200, lambda n: environment(tools=named(n, finder), policy=[])),
        "rules": (100, lambda n: environment(policy=named(n, rule))),
        "judged a day": (
            20_000,
            lambda n: ("production/", {"agent": "a", "judges": [judge], "max_judged": n}),
        ),
    }


def test_a_limit_is_taken_and_one_more_is_refused_by_its_number(api, requests):
    wrong = []
    for name, (limit, request) in requests.items():
        at, past = api.post(*request(limit)), api.post(*request(limit + 1))
        if at.status_code >= 300 or past.status_code != 400 or str(limit) not in past.text.replace(",", ""):
            wrong.append((name, at.text[:200], past.text[:200]))
    assert not wrong, "\n".join(map(str, wrong))


def test_too_many_files_or_fields_are_refused_by_their_number(api, pages):
    def files():
        return {"attachments": [SimpleUploadedFile(f"{n}.txt", b"a") for n in range(101)]}

    assert "100 files" in api.post("golden-sets/", files=files()).json()["detail"]
    assert "5,000 fields" in api.get("campaigns/", {f"a{n}": 1 for n in range(5001)}).json()["detail"]
    assert "100 files" in pages.post("/golden-sets/upload/", files()).text
