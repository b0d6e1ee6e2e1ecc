import random

import pytest

from evalhub.stats.instability import instability, is_unstable, needs_more


def examine(slip, dice):
    recorded, samples = dice.random() < slip, []
    while needs_more(samples, recorded):
        samples.append(dice.random() < slip)
    return samples


def test_it_finds_the_planted_step_and_no_other():
    dice, found, drawn = random.Random(0), 0, 0
    for _ in range(1000):
        planted = dice.randrange(20)
        steps = [examine(0.3 if step == planted else 0.01, dice) for step in range(20)]
        found += [step for step, samples in enumerate(steps) if is_unstable(samples)] == [planted]
        drawn += sum(map(len, steps))
    assert found >= 940
    assert drawn / 20_000 == pytest.approx(13, abs=0.5)


def test_instability_is_the_chance_that_two_tries_differ():
    assert instability("aaaaaaabbb") == pytest.approx(1 - (42 + 6) / 90)
    assert (instability("aaa"), instability("abc"), instability("a")) == (0, 1, None)
    assert is_unstable("a" * 9 + "b")  # Exactly 0.2.
    assert not is_unstable("a" * 27 + "bbb")


def test_a_record_that_disagrees_with_every_sample_gets_thirty():
    assert not needs_more("a" * 10, recorded="a")
    assert needs_more("a" * 29, recorded="b")
    assert not needs_more("a" * 30, recorded="b")
