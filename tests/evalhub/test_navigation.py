import re
from datetime import timedelta

from tests.support import import_table
from tests.traffic import arrive, day, settle, watch


def whereabouts(pages, path):
    """The marked entry of the top bar, and the first breadcrumb."""
    page = pages.get(path).text
    [marked] = re.findall(r'aria-current="page">([^<]+)', page[: page.index("<main")])
    return marked, re.search(r'class="crumbs"[^>]*><a [^>]+>([^<]+)', page)[1]


def first_trial(api, campaign):
    return f"/trials/{api.get(f'campaigns/{campaign}/trials/').json()['results'][0]['id']}/"


def test_a_try_that_is_opened_from_a_release_stays_under_releases(api, pages):
    trial = first_trial(api, import_table(api, {"a": "0"})["id"])
    assert whereabouts(pages, f"{trial}?release=1") == ("Releases", "Releases")
    for path in (trial, f"{trial}?release=x"):
        assert whereabouts(pages, path) == ("Campaigns", "Campaigns")


def test_a_judged_day_stays_under_production(team, api, pages, worker, monkeypatch):
    monkeypatch.setattr("campaigns.production.watch.judging.ARRIVALS_QUIET", timedelta())
    arrive(team, 2, good=1)
    watch(api)
    settle()
    campaign = day(api, 2)["campaign"]
    for path in (f"/campaigns/{campaign}/", first_trial(api, campaign)):
        assert whereabouts(pages, path) == ("Production", "Production")


def test_setup_leads_to_agents_judges_and_environments(pages):
    [setup] = re.findall(r'href="([^"]+)">Setup<', pages.get("/campaigns/").text)
    tabs = re.search(r'<nav class="tabs".+?</nav>', pages.get(setup).text)[0]
    links = re.findall(r'href="([^"]+)"[^>]*>([^<]+)', tabs)
    assert [title for _, title in links] == ["Agents", "Judges", "Environments"]
    for path, title in links:
        assert re.findall(r'aria-current="page">([^<]+)', pages.get(path).text) == ["Setup", title]
