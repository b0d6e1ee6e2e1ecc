from functools import partial

from campaigns.engine.models import Campaign
from campaigns.production.watch.rounds import watch_production
from evalhub.teams.models import Topic
from tests.running import in_several_workers
from tests.traffic import GOOD, arrive, overview, settle, watch


def test_a_drop_raises_one_notice_and_other_graders_raise_none(team, api, pages, worker, told, monkeypatch):
    monkeypatch.setattr("evalhub.stats.drift.LEAST_JUDGED", 10)
    drops = told(Topic.PRODUCTION_DROPPED)
    for days_ago in range(20, 6, -1):
        arrive(team, days_ago, good=9, bad=1)
    id = watch(api, concurrency=20)
    settle()
    assert (overview(api)["drift"]["baseline_days"], drops()) == (14, [])
    for days_ago in (5, 4, 6):  # The episode's first day comes last.
        arrive(team, days_ago, good=4, bad=6)
        settle()
    [(subject, text)] = drops()
    assert subject == "bot passes less often in production"
    assert "40% of 10 judged conversations passed, against 90% before" in text
    found = overview(api)
    assert [one["is_in_drop"] for one in found["days"][13:18]] == [False, True, True, True, False]
    assert found["drift"]["is_dropping"] and "Dropped" in pages.get("/production/").text
    watch(api, checks=[GOOD | {"value": "excellent"}])
    arrive(team, 2, good=10)
    settle()
    drift = overview(api)["drift"]
    assert (drift["baseline_days"], drift["is_dropping"], len(drops())) == (1, False, 1)
    page = pages.get(f"/production/agents/{id}/").text
    assert "it mixes their verdicts" in page
    assert "new graders" in page and 'class="shade-drop"' in page and 'class="shade-gap"' in page


def test_workers_at_once_count_judge_and_tell_once(team, api, worker, told, monkeypatch, crashes):
    monkeypatch.setattr("evalhub.stats.drift.LEAST_JUDGED", 10)
    drops, at_once = told(Topic.PRODUCTION_DROPPED), partial(in_several_workers, watch_production, 3)
    watch(api, concurrency=20)
    for days, good in [(range(18, 4, -1), 9), ([4, 3, 2], 4)]:
        for days_ago in days:
            arrive(team, days_ago, good=good, bad=10 - good)
        settle(at_once)
    days = [one for one in overview(api)["days"] if one["traffic"]]
    counts = [(one["traffic"]["conversations"], one["judged"], one["failed"]) for one in days]
    assert counts == [(10, 10, 1)] * 14 + [(10, 10, 6)] * 3
    assert (Campaign.objects.count(), len(drops())) == (17, 1)
