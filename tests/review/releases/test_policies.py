"""The default policy, the policy's form, and the models that it fixes."""

import re

import pytest

from campaigns.engine.models import Campaign
from review.releases.models import Policy
from tests.conftest import browser_of
from tests.review.releases.conftest import BAD, GOOD

LENIENT = {"kind": "openai-chat", "url": "http://127.0.0.1:9/lenient", "model": "yes-man"}


def test_the_default_policy_takes_the_largest_set_and_must_be_confirmed(ran, desk):
    ran(GOOD)
    ran(GOOD[:1], set="easy")
    release = desk()
    assert release.state()["evidence"]["policy"]["golden_set"] == "tasks v1"
    assert "Confirm that it is the right test" in release.sign(accepts_policy="")


def test_an_approver_lands_on_releases_and_edits_the_policy_in_a_form(ran, approver):
    campaign = ran(GOOD)
    page, browser = f"/releases/policies/{campaign.agent_id}/", browser_of(approver)
    assert browser.get("/").url.endswith("/releases/")
    form = {
        "golden_set": campaign.golden_version_id,
        "trials": 3,
        "signatures": 2,
        "gate": ["0:cost", "1:against"],
    }
    form |= {"gate-0-metric": "cost_per_success", "gate-1-metric": "mean", "gate-1-max_drop": "2.5"}
    assert 'value="2.5"' in browser.post(f"{page}edit/", form).text
    browser.post(f"{page}edit/", form | {"gate-0-max": "0.05"})
    assert Policy.objects.get().settings["gate"][1]["max_drop"] == 0.025
    assert "more approvers than the team has" in browser.get(page).text


def test_the_policy_form_keeps_its_version_of_the_set_and_offers_the_newest(ran, set_policy, approver):
    agent = ran(GOOD).agent_id
    set_policy()
    ran(GOOD[:3])
    ran(GOOD[:2])
    page = browser_of(approver).get(f"/releases/policies/{agent}/edit/").text
    assert re.findall(r">(tasks v.*?)</option>", page) == ["tasks v1 (4 tasks)", "tasks v3 (2 tasks)"]


@pytest.mark.parametrize("helper", ["policy_judge", "claim_judge", "simulated_user"])
def test_only_campaigns_with_the_policys_helper_count(ran, desk, set_policy, pages, helper):
    strict = LENIENT | {"model": "strict"}
    for model in (LENIENT, strict | {"temperature": 2}, None):
        ran(GOOD, **{helper: model})
    ran(BAD, **{helper: strict | {"timeout": 5}})
    set_policy(**{helper: strict})
    release = desk()
    assert (release.verdict, "strict at http://127.0.0.1:9/lenient" in release.page()) == ("failed", True)
    pages.post(f"/releases/{release.id}/run/")
    lines = release.state()["evidence"]["campaigns"]
    assert [not line["why_not"] for line in lines] == [False, False, False, True, True]
    assert Campaign.objects.latest("id").spec[helper]["model"] == "strict"


def test_the_default_policy_points_out_the_testers_helpers_and_the_form_can_drop_them(ran, desk, approver):
    campaign = ran(GOOD, policy_judge=LENIENT, simulated_user=LENIENT | {"manner": "vague"})
    release = desk()
    assert (release.verdict, release.cautions.count("yes-man at http://127.0.0.1:9/lenient")) == ("met", 2)
    form = {"golden_set": campaign.golden_version_id, "trials": 2, "signatures": 1, "user-plays": "="}
    form |= {"user-manner": "vague", "gate": "0:bar", "gate-0-metric": "mean", "gate-0-min": 80}
    browser_of(approver).post(f"/releases/policies/{campaign.agent_id}/edit/", form)
    assert Policy.objects.latest("id").helpers == {
        "simulated user": "yes-man at http://127.0.0.1:9/lenient (manner vague, max turns 10)"
    }
    assert "agreement from yes-man at http://127.0.0.1:9/lenient to none" in release.cautions


def test_the_policy_pages_show_its_helpers_and_lead_back_to_the_release(ran, desk, approver):
    campaign = ran(GOOD, policy_judge=LENIENT, claim_judge=LENIENT, simulated_user=LENIENT)
    release, browser = desk(), browser_of(approver)
    page = browser.get(f"/releases/policies/{campaign.agent_id}/").text
    assert (page.count("<dd>yes-man at"), f'/releases/{release.id}/"' in page) == (3, True)
    form = browser.get(f"/releases/policies/{campaign.agent_id}/edit/").text
    assert form.count('<option value="=" selected>yes-man') == 3
