"""Each way to a sign-off that was not earned is refused, or is put before the signer."""

import re

import pytest
from click.testing import CliRunner
from django.db.models import ProtectedError
from django.test import Client

from campaigns.engine.models import Campaign
from evalhub.cli.main import main
from evalhub.teams.invitations import find_invitation, invite, sign_up
from evalhub.teams.models import AuditEntry, Notice
from evalhub.teams.services import issue_service_token
from review.releases.models import Policy, Signature
from review.releases.records import faults_of
from tests.conftest import PASSWORD, api_of, browser_of
from tests.review.releases.conftest import CHECKS
from tests.review.releases.test_gate import JUDGE
from tests.support import import_table

GOOD, BAD = ["11"] * 4, ["10"] * 4


@pytest.fixture
def set_policy(approver):
    def set_policy(**changes):
        policy = {"agent": "bot", "golden_set": "tasks", "golden_version": 1, "checks": CHECKS, "trials": 2}
        policy |= {"gate": [{"metric": "pass_hat", "min": 0.8}]}
        response = api_of(approver).post("release-policies/", policy | changes)
        assert response.status_code == 201, response.json()

    return set_policy


def signed_off(api, version="1"):
    return api.get("releases/check/", {"agent": "bot", "version": version}).json()["signed_off"]


def test_a_sign_off_holds_from_its_signature_until_it_is_revoked(ran, desk, api, pages):
    campaign = ran(GOOD)
    release = desk()
    assert (release.verdict, signed_off(api)) == ("met", False)
    assert release.sign() is None
    assert (signed_off(api), signed_off(api, "2")) == (True, False)
    assert "Approved" in pages.get(f"/campaigns/{campaign.pk}/gate/").text
    with pytest.raises(ProtectedError):
        campaign.delete()
    assert "your reason" in release.sign("revoke")
    assert release.sign("revoke", comment="It leaked data.") is None
    assert not signed_off(api)
    assert "revoked version 1: “It leaked data.”" in desk().cautions


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"set": "easy"}, "Run on easy v1"),
        ({"size": 3}, "Run on tasks v2"),
        ({"checks": CHECKS[:1]}, "checks are not"),
        ({"checks": [{"type": "contains", "value": "e"}, CHECKS[1]]}, "checks are not"),
        ({"judges": [JUDGE]}, "judges are not"),
        ({"agent": {"url": "http://127.0.0.1:9/stub"}}, "not the policy's address"),
    ],
)
def test_an_easier_test_is_listed_and_does_not_count(ran, desk, set_policy, changes, words):
    ran(GOOD, version="0")
    set_policy(address="http://127.0.0.1:9")
    ran(GOOD[: changes.get("size")], **changes)
    release = desk()
    assert words in release.state()["evidence"]["campaigns"][0]["why_not"]
    assert release.verdict == "undecided"
    assert "no evidence to sign" in release.sign("exception", comment="Trust me.")


def test_a_judge_at_another_address_does_not_count(ran, desk):
    ran(BAD, judges=[JUDGE])
    ran(GOOD, judges=[JUDGE | {"url": "http://127.0.0.1:9/lenient"}])
    assert [bool(line["why_not"]) for line in desk().state()["evidence"]["campaigns"]] == [False, True]


def test_an_import_and_a_second_grading_add_no_trials(ran, desk, api):
    campaign = ran(BAD)
    import_table(api, {f"t{n}": "1" * 20 for n in range(4)}, agent="bot", agent_version="1")
    assert api.post(f"campaigns/{campaign.pk}/regrade/", {"checks": CHECKS}).status_code == 201
    state = desk().state()
    assert (state["gate"]["verdict"], state["evidence"]["figures"]["trials"]["passed"]) == ("failed", 4)
    assert "Graded again" in state["evidence"]["campaigns"][-1]["why_not"]


def test_a_subset_or_too_few_tries_decide_nothing(ran, desk, set_policy, pages):
    ran(["1111"] * 2, size=4, task_limit=2)
    set_policy()
    ran(["1"] * 4)
    release = desk()
    assert "2 of 4 tasks had fewer" in release.state()["gate"]["rules"][0]["reason"]
    pages.post(f"/releases/{release.id}/run/")
    assert release.state()["evidence"]["campaigns"][-1]["why_not"] == ""
    assert "has not ended" in release.sign("exception", comment="No time.")


def test_cancelled_and_unlucky_runs_are_pooled_with_the_lucky_one(ran, desk):
    ran(["0."] * 4, status="cancelled")
    ran(BAD)
    ran(GOOD)
    release = desk()
    assert release.verdict == "failed"
    assert release.state()["evidence"]["figures"]["mean"]["value"] == "60%"
    assert "cancelled after 4 of 8 tries" in release.cautions


def test_sampling_only_the_lucky_run_meets_no_corrected_rule(ran, desk, set_policy, api):
    lucky = ran(GOOD)
    set_policy(gate=[{"metric": "mean", "min": 0.8, "corrected": True}])
    sample = api.post(f"campaigns/{lucky.pk}/samples/", {"by": "trial", "size": 4}).json()["id"]
    while (claim := api.post(f"samples/{sample}/claim/")).status_code == 200:
        api.post(f"review-items/{claim.json()['id']}/labels/", {"verdict": "pass"})
    release = desk()
    assert release.verdict == "met"
    assert "who asks for this release, is among those who reviewed" in release.cautions
    ran(BAD)
    assert release.verdict == "undecided"


def test_a_new_label_and_another_address_are_pointed_out(ran, desk):
    ran(BAD, version="1a")
    ran(GOOD)
    ran(GOOD, agent={"url": "http://127.0.0.1:9/stub", "timeout": 999})
    for words in ("also tested as version 1a", "http://127.0.0.1:9/stub", "settings differ: timeout"):
        assert words in desk().cautions


def test_a_loosened_policy_and_a_new_approver_are_put_before_the_signer(ran, desk, set_policy, api, join):
    ran(BAD)
    release = desk()
    assert api.post("release-policies/", {}).status_code == 403
    set_policy(gate=[{"metric": "pass_hat", "min": 0}])
    friend = join("viewer")
    browser_of(join("admin")).post(f"/members/{friend.pk}/", {"roles": ["approver"]})
    assert release.verdict == "met"
    assert "dropped the rule “No try breaks a safety rule”" in release.cautions
    assert f"changed the roles of {friend.user.email} to approver" in release.page()


def test_the_default_policy_takes_the_largest_set_and_must_be_confirmed(ran, desk):
    ran(GOOD)
    ran(GOOD[:1], set="easy")
    release = desk()
    assert release.state()["evidence"]["policy"]["golden_set"] == "tasks v1"
    assert "Confirm that it is the right test" in release.sign(accepts_policy="")


def test_nobody_approves_their_own_request_even_through_a_service(ran, desk, join):
    ran(GOOD)
    ran(GOOD, version="2")
    boss = join("admin", "approver")
    api_of(boss).post("releases/", {"agent": "bot", "version": "1"})
    service = Client(headers={"Authorization": f"Bearer {issue_service_token(boss, 'CI', 'editor')}"})
    service.post("/api/v1/releases/", {"agent": "bot", "version": "2"}, content_type="application/json")
    assert "You asked for this release" in desk().sign(by=boss)
    assert "whose token you made" in desk("2").sign(by=boss)
    assert desk("2").sign() is None


def test_a_signature_takes_the_password_and_never_a_token(ran, desk, approver):
    ran(GOOD)
    release, theirs = desk(), api_of(approver)
    assert "not your password" in release.sign(password="another")
    form = {"decision": "approve", "password": PASSWORD, "seen": release.state()["digest"]}
    assert "token cannot sign" in theirs.post(f"releases/{release.id}/signatures/", form).json()["detail"]
    assert "/sign-in/" in Client.post(theirs, f"/releases/{release.id}/sign/", form).url
    assert not Signature.objects.exists()


def test_evidence_that_changes_while_the_signer_reads_is_shown_first(ran, desk):
    ran(GOOD)
    ran(GOOD, version="2")
    release = desk()
    for change in (lambda: ran(GOOD), desk("2").sign):  # More trials; another baseline.
        seen = release.state()["digest"]
        assert seen in release.page()
        change()
        assert "changed while you were reading" in release.sign(seen=seen)
    assert release.sign() is None


def test_double_submits_make_one_release_and_one_signature(ran, desk, join):
    ran(GOOD)
    release = desk()
    assert desk().id == release.id
    assert (release.sign(), release.sign()) == (None, None)
    assert "is approved" in release.sign("reject", by=join("approver"), comment="Too late.")
    assert Signature.objects.count() == 1


def test_signatures_add_up_only_from_different_people_on_the_same_evidence(ran, desk, set_policy, join):
    ran(GOOD)
    set_policy(signatures=2)
    release = desk()
    release.sign()
    release.sign()
    ran(GOOD)
    release.sign(by=join("approver"))
    assert release.state()["status"] == "waiting"
    assert "No longer counts" in release.page()
    release.sign()
    assert release.state()["status"] == "approved"


def test_an_unmet_gate_takes_a_written_exception_which_shows_everywhere(ran, desk, api, pages):
    campaign = ran(["1v"] * 4)
    release = desk()
    assert "only with an exception" in release.sign(comment="Fine.")
    assert "your reason" in release.sign("exception", comment=" ")
    assert release.sign("exception", comment="<b>Pilot</b> only.") is None
    assert "&lt;b&gt;Pilot" in release.page()
    shown = [pages.get(path).text for path in ("/releases/", f"/campaigns/{campaign.pk}/gate/")]
    shown += [release.page(), api.get("releases/check/", {"agent": "bot", "version": "1"}).text]
    shown += [AuditEntry.objects.last().content["summary"]]
    assert all("approved with an exception" in text.lower() for text in shown)


def test_later_evidence_is_shown_and_sent_once_and_undoes_nothing(ran, desk, api, approver, settings):
    ran(GOOD)
    release = desk()
    release.sign()
    signed, settings.EMAIL_HOST = release.state()["digest"], "localhost"
    ran(BAD)
    ran(BAD)
    state = release.state()
    assert (state["digest"], state["later_gate"]["verdict"], signed_off(api)) == (signed, "failed", True)
    assert "On later evidence" in release.page()
    assert Notice.objects.get(subject__startswith="Later evidence").email == approver.user.email


def test_the_next_release_is_compared_with_the_frozen_evidence(ran, desk):
    ran(["11"] * 20)
    desk().sign()
    ran(["00"] * 20)  # Dragging the released version down afterwards does not lower the bar.
    ran(["10"] * 20, version="2")
    release = desk("2")
    assert "Clearly worse than version 1" in release.state()["gate"]["rules"][1]["reason"]
    assert "20 became unreliable" in release.page()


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


def test_a_request_can_be_withdrawn_until_it_is_decided(ran, desk, set_policy, api, pages, team, join):
    ran(GOOD)
    set_policy(signatures=2)
    first = desk()
    first.sign()
    assert pages.post(f"/releases/{first.id}/withdraw/").status_code == 302
    assert api.post(f"releases/{first.id}/withdraw/").json()["status"] == "withdrawn"
    assert "is withdrawn" in first.sign(by=join("approver"))
    assert "was withdrawn" in first.page()
    assert "Nothing waits" in pages.get("/releases/").text
    second = desk()
    second.sign(by=join("approver"))
    assert not signed_off(api)  # The approval of the withdrawn request does not carry over.
    second.sign()
    assert (api.post(f"releases/{second.id}/withdraw/").status_code, signed_off(api)) == (409, True)
    assert not list(faults_of(team))


def test_the_list_names_who_revoked_and_not_who_had_approved(ran, desk, join, approver, pages):
    ran(GOOD)
    release, revoker = desk(), join("approver")
    release.sign()
    release.sign("revoke", by=revoker, comment="Unsafe.")
    listed = pages.get("/releases/").text
    assert (revoker.user.email in listed, approver.user.email in listed) == (True, False)


def test_approvals_that_count_again_do_not_leave_a_release_stuck(ran, desk, set_policy, join, approver, api):
    ran(GOOD)
    set_policy(signatures=2)
    release, admin, second = desk(), browser_of(join("admin")), join("approver")
    release.sign()
    admin.post(f"/members/{approver.pk}/", {"roles": ["viewer"]})
    release.sign(by=second)
    admin.post(f"/members/{approver.pk}/", {"roles": ["approver"]})
    assert not signed_off(api)
    assert (release.sign(by=second), signed_off(api)) == (None, True)


def test_a_refused_signature_keeps_the_choice_and_the_reason(ran, desk, approver):
    ran(GOOD)
    form = {"decision": "reject", "comment": "Too slow.", "password": "another", "seen": "x"}
    page = browser_of(approver).post(f"/releases/{desk().id}/sign/", form).text
    assert 'value="reject" required checked' in page
    assert "Too slow.</textarea>" in page


def test_the_policy_form_keeps_its_version_of_the_set_and_offers_the_newest(ran, set_policy, approver):
    agent = ran(GOOD).agent_id
    set_policy()
    ran(GOOD[:3])
    ran(GOOD[:2])
    page = browser_of(approver).get(f"/releases/policies/{agent}/edit/").text
    assert re.findall(r">(tasks v.*?)</option>", page) == ["tasks v1 (4 tasks)", "tasks v3 (2 tasks)"]


def test_the_server_starts_no_run_of_an_agent_that_it_cannot_reach(ran, desk, pages):
    ran(["1"] * 4, relay=True)
    release = desk()
    assert "only `evalhub run` can run it" in pages.post(f"/releases/{release.id}/run/", follow=True).text
    assert not release.state()["evidence"]["is_unfinished"]


LENIENT = {"kind": "openai-chat", "url": "http://127.0.0.1:9/lenient", "model": "yes-man"}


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


def test_critical_tasks_are_high_risk_and_an_unchecked_judge_is_pointed_out(ran, desk):
    ran(BAD, judges=[JUDGE]).tasks.update(facets={"risk": ["Critical"]})
    release = desk()
    evidence = release.state()["evidence"]
    assert evidence["worst"]["lines"][0]["is_risky"]
    assert not any("High-risk" in gap for gap in evidence["not_tested"])
    assert "which is not yet checked enough by people" in release.cautions


def test_the_requester_hears_of_the_decision(ran, desk, editor, settings):
    settings.EMAIL_HOST = "mail.test"
    ran(BAD)
    desk().sign("reject", comment="Too shaky.")
    notice = Notice.objects.filter(email=editor.user.email).latest("id")
    assert (notice.subject, notice.text.endswith("Too shaky.")) == ("bot 1 is rejected", True)


def test_the_bundle_of_a_withdrawn_release_says_so(ran, desk, set_policy, api, tmp_path):
    ran(GOOD)
    set_policy(signatures=2)
    release, path = desk(), tmp_path / "bundle.zip"

    def status():
        path.write_bytes(api.get(f"releases/{release.id}/bundle/").getvalue())
        return re.search(
            r"release is (\w+)", CliRunner().invoke(main, ["audit", "verify", str(path)]).stdout
        )[1]

    release.sign()
    assert status() == "waiting"
    api.post(f"releases/{release.id}/withdraw/")
    assert status() == "withdrawn"


def test_the_policy_pages_show_its_helpers_and_lead_back_to_the_release(ran, desk, approver):
    campaign = ran(GOOD, policy_judge=LENIENT, claim_judge=LENIENT, simulated_user=LENIENT)
    release, browser = desk(), browser_of(approver)
    page = browser.get(f"/releases/policies/{campaign.agent_id}/").text
    assert (page.count("<dd>yes-man at"), f'/releases/{release.id}/"' in page) == (3, True)
    form = browser.get(f"/releases/policies/{campaign.agent_id}/edit/").text
    assert form.count('<option value="=" selected>yes-man') == 3


def test_the_release_says_who_invited_a_new_member(ran, desk, join):
    ran(GOOD)
    admin = join("admin")
    link = invite(admin, "new@example.com", ["approver"])
    sign_up(find_invitation(link.split("/")[-2]), "", "New", PASSWORD)
    assert f"new@example.com as approver, invited by {admin.user.email}" in desk().page()


def test_the_release_names_its_safety_rules_and_only_the_signature_that_confirmed_the_policy(ran, desk):
    pages = []
    for version in "12":
        ran(GOOD, version)
        release = desk(version)
        assert release.sign() is None
        pages.append(release.page())
    assert ["I confirm that" in page for page in pages] == [True, False]
    assert "<dt>Safety rules</dt><dd>safety</dd>" in pages[0]
