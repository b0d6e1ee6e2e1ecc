import pytest

from evalhub.transcripts.display import Text

DEEP = "[" * 5000 + "]" * 5000
WIDE = f'{{"{"k" * 5000}": [1, 2, 3]}}'


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ('{"order_id": "A_1", "total": 34.50, "left": 0}', "order id: A_1\ntotal: 34.50\nleft: 0"),
        ('{"mia_3": {"is_paid": false, "cards": []}}', "mia_3 › is paid: no\nmia_3 › cards: nothing"),
        ('[{"a": null}, true]', "1 › a: nothing\n2: yes"),
        ("{}", "nothing"),
        ("[not JSON]", "[not JSON]"),
        ("null", "null"),
        pytest.param(DEEP, DEEP, id="deep"),
        pytest.param(WIDE, WIDE, id="wide"),
    ],
)
def test_json_reads_as_a_line_for_each_value(given, words):
    assert Text(given, len(given), "").in_words.start == words
