import unicodedata

import pytest

from campaigns.harness.checks import CHECKS
from evalhub.errors import Refusal

MATCHERS = ["equals", "contains", "regex", "quasi_exact"]


@pytest.mark.parametrize("kind", [*MATCHERS, "not_contains", "number"])
@pytest.mark.parametrize("expected", [None, "", " \n"])
def test_nothing_to_compare_with_is_unscored(score, kind, expected):
    result = score({"type": kind}, "anything", expected=expected)
    assert result.passed is None
    assert "no expected answer" in result.reason


@pytest.mark.parametrize("kind", MATCHERS)
@pytest.mark.parametrize("language", ["tr", "tr-TR", "tr_TR", "Turkish", "Türkçe", "TÜRKÇE"])
def test_case_follows_turkish_rules_in_a_turkish_task(score, kind, language):
    for upper, lower in [("İSTANBUL", "istanbul"), ("ISPARTA", "ısparta"), ("I\u0307ZMI\u0307R", "izmir")]:
        assert score({"type": kind}, upper, expected=lower, language=language).passed
        assert score({"type": kind}, lower, expected=upper, language=language).passed
    assert score({"type": kind}, "ILIK", expected="ilik", language=language).passed is False


@pytest.mark.parametrize("kind", MATCHERS)
def test_case_is_ignored_unless_asked_for(score, kind):
    assert score({"type": kind, "value": "paris"}, "PARIS\n", expected="Rome").passed
    assert score({"type": kind, "value": "paris", "case_sensitive": True}, "PARIS").passed is False


@pytest.mark.parametrize("kind", MATCHERS)
@pytest.mark.parametrize("case_sensitive", [True, False])
def test_composed_and_decomposed_accents_are_equal(score, kind, case_sensitive):
    check, apart = {"type": kind, "case_sensitive": case_sensitive}, unicodedata.normalize("NFD", "café")
    assert score(check, apart, expected="café").passed
    assert score(check, "café", expected=apart).passed
    assert score(check, apart, expected="cafe").passed is False


@pytest.mark.parametrize(
    ("typed", "typeset"),
    [("can't help", "can’t help"), ("İstanbul'da", "İstanbul’da"), ('"A-100"', "“A\u2011100”")],
)
def test_typeset_quotes_and_hyphens_equal_typed_ones(score, typed, typeset):
    for reply, expected in [(typed, typeset), (typeset, typed)]:
        assert score({"type": "contains"}, reply, expected=expected).passed
        assert score({"type": "not_contains"}, reply, expected=expected).passed is False


def test_a_part_of_the_reply_is_contained_but_not_equal(score):
    reply = "It is New\nYork."
    assert score({"type": "contains"}, reply, expected="new york").passed
    assert score({"type": "equals"}, reply, expected="new york").passed is False
    assert score({"type": "not_contains"}, reply, expected="new york").passed is False
    assert score({"type": "not_contains", "value": 0}, reply).reason == "The reply does not contain “0”."


def test_turkish_case_leaves_the_syntax_of_a_pattern_alone(score):
    check = {"type": "regex", "value": r"(?i)(?P<id>[A-Z]{2})\d [[:digit:]] \p{Latin} iade"}
    assert score(check, "TI4 5 x İADE", language="tr").passed


def test_a_bad_pattern_is_refused_or_unscored_without_log_noise(score, capfd):
    with pytest.raises(Refusal, match=r"checks\[0\].value: .* not an RE2 pattern"):
        score({"type": "regex", "value": "a(?=b)"})
    assert score({"type": "regex"}, "a", expected="(").passed is None
    assert capfd.readouterr().err == ""


def test_a_pattern_copes_with_backtracking_bait_and_lone_surrogates(score):
    assert score({"type": "regex", "value": "^(a+)+$"}, "a" * 5000 + "\ud800\x00").passed is False


@pytest.mark.parametrize(
    ("reply", "expected", "passed"),
    [
        ("$1,000.0", "1000", True),
        ("17%", "17", True),
        ("17 apples", "17", False),
        ("1 7", "17", False),
        ("Sea gull!", "seagull", True),
        ("the seagull", "seagull", False),
        ("A; $2.0 ;c", "a, 2, c", True),
        ("b, a", "a, b", False),
        ("a, b.", "a, b", False),
        ("a, b, c", "a, b", False),
        ("1000", "1,000", False),
        ("", "?", None),
        ("I counted 3, then 4.\nFINAL ANSWER: 7", "7", True),
    ],
)
def test_quasi_exact_scores_as_gaia_does(score, reply, expected, passed):
    assert score({"type": "quasi_exact"}, reply, expected=expected).passed is passed


@pytest.mark.parametrize(("kind", "check"), CHECKS.items())
def test_every_check_can_be_shown_in_a_form(kind, check):
    assert check.model_fields["type"].default == kind
    assert check.title
    assert check.__doc__
