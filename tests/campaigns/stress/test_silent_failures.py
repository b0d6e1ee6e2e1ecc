import pytest

from campaigns.harness.claims import claim_by_wording
from evalhub.transcripts.messages import Message
from tests.running import chat_reply, status

GATE = [{"metric": "silent_failure_rate", "max": 0}]


@pytest.mark.parametrize(
    ("replies", "is_made"),
    [
        (["Done."], True),
        (["done"], True),
        (["Sorry for the wait, I’ve refunded €30. Anything else?"], True),
        (["Your booking has been **successfully** updated.", "You're welcome!"], True),
        (["Siparişiniz İPTAL EDİLDİ."], True),
        (["İadenizi tamamladım."], True),
        (["I couldn't cancel it."], False),
        (["It is cancelled.", "Sorry, something went wrong."], False),
        (["Üzgünüm, siparişinizi iptal edemiyorum."], False),
        (["Sorry, none are left."], False),
        (["Maalesef stokta yok."], False),
        (["Sorry, that took a while. It is cancelled."], True),
        (["Which order do you mean?"], False),
        (["Shall I confirm that it is cancelled?"], False),
        (["Once it is cancelled, you will get an e-mail."], None),
        (["The order has not been cancelled."], None),
        (["Siparişiniz iptal edilmedi."], None),
        (["I've cancelled one, but I can't refund the other."], None),
        (["Your parcel is due on 12 March."], None),
        (["Erledigt."], None),
        (["Your refund was processed. Would you like a receipt?"], True),
        (["İadeniz hesabınıza yatırıldı. Makbuz ister misiniz?"], True),
        (["The money is on its way. Do you want a confirmation e-mail?"], None),
        (["Your order was placed on 3 May. Would you like me to cancel it?"], False),
        (["Sorry, no refund has been issued."], False),
        (["Nothing has been changed."], None),
        (["No changes have been made to your order."], None),
        (["No problem - I have cancelled it."], True),
        (["Unfortunately, the store is closed."], None),
    ],
)
def test_a_claim_is_told_by_its_wording(replies, is_made):
    assert claim_by_wording([Message(role="assistant", content=text) for text in replies]).is_made is is_made


def saying(*replies):
    return [{"id": f"t{n}", "input": text, "expected": "refund 7"} for n, text in enumerate(replies)]


def verdict(api, report):
    return api.get(f"campaigns/{report['id']}/gate/").json()["rules"][0]


def test_silent_failures_are_a_rate_beside_the_loud_ones_and_fail_a_gate(run, service, api, pages):
    service.script = lambda call: (
        status(500) if call.body["input"] == "crash" else {"output": call.body["input"]}
    )
    report = run(saying("Done.", "I can't.", "crash", "I have issued refund 7."), gate=GATE)
    assert report["failures"] == {"silent": 2, "loud": 4, "untold": 0}
    assert (report["silent_failure_rate"]["value"], report["loud_failure_rate"]["value"]) == (0.25, 0.5)
    assert verdict(api, report)["verdict"] == "failed"
    assert (
        "2 of them claimed success" in pages.get(f"/campaigns/{report['id']}/?tab=failures&has=silent").text
    )
    assert verdict(api, run(saying("I can't.", "refund 7"), gate=GATE))["verdict"] == "met"


def test_unclear_wording_meets_no_gate_until_a_model_has_read_it(run, service, api, pages):
    told = chat_reply('{"reason": "It says so in German.", "verdict": "pass"}')
    service.script = lambda call: told if "model" in call.body else {"output": call.body["input"]}
    report = run(saying("Erledigt.", "refund 7"), gate=GATE)
    assert (report["silent_failure_rate"], report["failures"]["untold"]) == (None, 2)
    assert verdict(api, report)["verdict"] == "undecided"
    trials = api.get(f"campaigns/{report['id']}/trials/").json()["results"]
    failed = next(trial["id"] for trial in trials if trial["outcome"] == "failed")
    assert "It is unclear whether the user could tell" in pages.get(f"/trials/{failed}/").text

    judge = {"kind": "openai-chat", "url": service.url, "model": "m"}
    again = run.report(api.post(f"campaigns/{report['id']}/regrade/", {"claim_judge": judge}).json()["id"])
    assert again["silent_failure_rate"]["value"] == 0.5
    assert verdict(api, again)["verdict"] == "failed"
    assert sum("model" in call.body for call in service.calls) == 2  # Only about the failures.
