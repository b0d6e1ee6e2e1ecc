import csv
from itertools import product

import numpy as np
import pytest

from evalhub.stats.agreement import Pair, assess, confusion, kappa, krippendorff_alpha, rate
from evalhub.stats.sampling import stratum_weights
from tests.evalhub.stats.simulation import holds, reviewed_campaigns, rounded, summary
from tests.support import sample


def table(*counts):
    cells = zip(product([True, False], repeat=2), counts, strict=True)
    return [Pair((cell, i), *cell) for cell, count in cells for i in range(count)]


@pytest.mark.parametrize(
    ("name", "reference", "judge", "counts", "right"),
    [
        ("devai", "human", "judge", (351, 50, 64, 633), 0.778),
        ("tau2-judges", "env_success", "judge_quick_triage", (116, 2, 77, 83), 0.463),
        ("tau2-judges", "env_success", "judge_policy_conversation", (76, 42, 45, 115), 0.362),
        ("tau2-judges", "env_success", "judge_customer_outcome", (85, 23, 66, 69), 0.287),
        ("tau2-judges", "env_success", "judge_policy_chain_of_thought", (24, 19, 20, 48), 0.263),
    ],
)
def test_counts_and_kappa_of_public_tables(name, reference, judge, counts, right):
    with sample(f"labels/{name}.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row[judge]]
    pairs = [Pair(i, row[reference] == "1", row[judge] == "1") for i, row in enumerate(rows)]
    assert confusion(pairs) == counts
    assert round(kappa(pairs), 3) == right


def test_weights_count_in_rates_and_kappa_but_not_in_the_table():
    pairs = [pair._replace(weight=3 if pair.judge else 1) for pair in table(10, 2, 1, 7)]
    found = assess(pairs)
    assert list(found["confusion"].values()) == [10, 2, 1, 7]
    assert [found["accepts_good"]["value"], found["catches_failures"]["value"]] == pytest.approx(
        [30 / 32, 0.7]
    )
    assert found["kappa"] == pytest.approx(kappa(table(30, 2, 3, 7)))


def test_more_trials_of_the_same_tasks_do_not_narrow_a_rate():
    for copies in (1, 8):
        assert rounded(rate(table(8, 2, 0, 0) * copies, reviewer=True)) == (0.8, 0.4972, 0.9559)


@pytest.mark.parametrize(
    ("counts", "standing", "short_of"),
    [
        ((50, 1, 1, 50), "trusted", []),
        ((50, 1, 0, 3), "needs_labels", ["failures"]),
        ((50, 0, 0, 0), "needs_labels", ["failures"]),
        ((3, 0, 1, 50), "needs_labels", ["passes"]),
        ((0, 0, 0, 0), "needs_labels", ["passes", "failures"]),
        ((3, 0, 20, 20), "not_trusted", []),
    ],
)
def test_standing_names_the_labels_that_are_short(counts, standing, short_of):
    found = assess(table(*counts))
    assert (found["standing"], found["short_of"]) == (standing, short_of)


def test_the_team_sets_the_bar():
    assert assess(table(50, 1, 1, 50), bar=0.95)["standing"] == "needs_labels"


def test_kappa_is_undefined_when_every_verdict_is_the_same():
    assert [kappa(table(*counts)) for counts in [(9, 0, 0, 0), (0, 0, 0, 0), (9, 0, 1, 0)]] == [None, None, 0]


def coverage_of_rates(by, weighted):
    coverage = []
    for _, judge, samples in reviewed_campaigns(by):
        held = {True: [], False: []}
        for population, labels, judged in samples:
            weights = stratum_weights(population, by, labels)
            pairs = [
                Pair(label.task, label.passed, said, weights[label.stratum] if weighted else 1)
                for label, said in zip(labels, judged, strict=True)
            ]
            for reviewer, truth in zip(held, judge, strict=True):
                if found := rate(pairs, reviewer=reviewer):
                    held[reviewer].append(holds(found, truth))
        coverage += [np.mean(hits) for hits in held.values()]
    return summary(f"rates by {by}, {weighted=}", coverage)


@pytest.mark.parametrize("by", ["task", "trial"])
def test_weighted_rates_hold_the_truth(by):
    coverage = coverage_of_rates(by, weighted=True)
    assert coverage.mean() >= 0.95
    # One setting is known to be weak: a lenient judge of a strong agent. See docs/statistics.md.
    worst, next_worst = np.sort(coverage)[:2]
    assert worst >= 0.7
    assert next_worst >= 0.85


def test_without_weights_the_rates_would_mislead():
    assert coverage_of_rates("trial", weighted=False).min() < 0.5


def test_alpha_on_items_with_two_or_more_readers():
    # Four readers with gaps, from Krippendorff's “Computing Krippendorff's Alpha-Reliability”.
    items = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11", "3"]
    assert round(krippendorff_alpha(items), 3) == 0.743
    assert krippendorff_alpha(["pp", "ff"]) == 1
    assert krippendorff_alpha(["pp", "pp", "f"]) is None
