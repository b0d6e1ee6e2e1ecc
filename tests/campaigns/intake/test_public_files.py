"""Public results files, through the API, against the figures that their sources give."""

import pytest

from tests.support import sample


def imported(api, name):
    with sample(f"results/{name}").open("rb") as file:
        response = api.post("imports/", files={"file": file})
    assert response.status_code == 201
    return response.json()


@pytest.mark.parametrize(
    ("name", "passes", "curve", "stability", "cost"),
    [
        ("tau-bench-gpt-4o-airline.json", 84, [0.42, 0.2733, 0.22, 0.2], (10, 26, 14), None),
        ("tau2-airline-1-trial.json", 28, [0.56], (28, 0, 22), None),
        ("tau2-telecom-4-trials.json", 16, [0.8] * 4, (4, 0, 1), 0.943),
        ("inspect-sonnet-5-epochs.eval", 33, [0.66, 0.63, 0.61, 0.6, 0.6], (6, 1, 3), None),
        ("inspect-gpt-5-5-epochs.eval", 30, [0.6] * 5, (6, 0, 4), None),
        ("inspect-cancelled.json", 2, [0.6667], (2, 0, 1), None),
    ],
)
def test_a_file_gives_its_published_figures(api, pages, name, passes, curve, stability, cost):
    [report] = imported(api, name)
    tasks, k = sum(stability), len(curve)
    assert (report["tasks"], report["k"]) == (tasks, k)
    assert (report["trials"]["total"], report["trials"]["passed"]) == (tasks * k, passes)
    assert [round(point["pass_hat"]["value"], 4) for point in report["curve"]] == curve
    assert tuple(report["stability"].values()) == stability
    if cost:
        assert round(report["cost"]["total"], 3) == cost
    trial = api.get(f"campaigns/{report['id']}/trials/").json()["results"][0]
    assert 'class="turn assistant"' in pages.get(f"/trials/{trial['id']}/").text


def test_promptfoo_gives_a_campaign_for_each_provider(api):
    reports = imported(api, "promptfoo-52-providers.json")
    assert [(report["tasks"], report["k"]) for report in reports] == [(7, 1)] * 52
    totals = [sum(report["trials"][kind] for report in reports) for kind in ("passed", "failed", "error")]
    assert totals == [178, 186, 0]


def test_two_inspect_logs_of_the_same_tasks_pair_up(api):
    [base], [new] = (imported(api, f"inspect-{model}-epochs.eval") for model in ("sonnet-5", "gpt-5-5"))
    found = api.get(f"campaigns/{new['id']}/compare/{base['id']}/").json()
    assert (found["tasks"], found["k"], found["changed_content"]) == (10, 5, 0)
    assert [round(found[figure]["value"], 4) for figure in ("mean", "pass_hat")] == [-0.06, 0]
