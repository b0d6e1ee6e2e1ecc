from datetime import timedelta

import pytest
from django.utils import timezone

from campaigns.engine import ledger
from campaigns.engine.models import Trial
from campaigns.engine.start import read_spec, start_campaign
from campaigns.harness.results import TrialResult
from campaigns.reports.report import report_of


@pytest.fixture
def campaign(editor):
    golden_set = {"name": "one", "tasks": [{"input": "hello"}]}
    agent = {"kind": "http", "url": "http://127.0.0.1:9/"}
    return start_campaign(
        editor, read_spec({"name": "c", "golden_set": golden_set, "agent": agent, "trials": 1})
    )


def take(campaign, lease):
    return ledger.exchange(campaign.pk, lease, ended=[], renew=[], room=9).jobs


def hand_in(campaign, lease, job, outcome):
    ended = ledger.Ended(job.attempt, TrialResult(outcome=outcome), is_graded=True)
    ledger.exchange(campaign.pk, lease, ended=[ended], renew=[], room=0)
    campaign.refresh_from_db()


def let_leases_run_out():
    Trial.objects.filter(state="running").update(leased_until=timezone.now() - timedelta(minutes=1))
    ledger.sweep()


@pytest.mark.parametrize("second_lease", ["frozen", "other"])
def test_only_the_lease_that_still_holds_gives_the_result(campaign, second_lease):
    [stale] = take(campaign, "frozen")
    ledger.sweep()
    assert take(campaign, second_lease) == []
    let_leases_run_out()
    [fresh] = take(campaign, second_lease)
    hand_in(campaign, "frozen", stale, "failed")
    assert campaign.trials_done == 0
    for _ in range(2):
        hand_in(campaign, second_lease, fresh, "passed")
    report = report_of(campaign)
    assert (report.status, report.trials.total, report.trials.passed, report.reruns) == ("finished", 1, 1, 1)


def test_a_trial_that_keeps_killing_its_worker_ends_unscored(campaign):
    for _ in range(ledger.MAX_RERUNS + 1):
        assert len(take(campaign, "doomed")) == 1
        let_leases_run_out()
    campaign.refresh_from_db()
    assert (campaign.status, report_of(campaign).trials.unscored) == ("finished", 1)


def test_one_workers_429_holds_the_others(campaign):
    ledger.exchange(campaign.pk, "told", ended=[], renew=[], room=0, hold_for=60)
    standing = ledger.exchange(campaign.pk, "other", ended=[], renew=[], room=9)
    assert standing.jobs == []
    assert 0 < standing.held_for <= 60
