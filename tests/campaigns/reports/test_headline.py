import re

import pytest

from tests.support import import_table


@pytest.mark.parametrize(
    ("outcomes", "shown", "has_note"),
    [
        (["11", "10"], ["75%", "50%", "25%"], False),
        (["11", "10", "00", "00", "00", "00", "00", "00"], ["19%", "13%", "6%"], False),
        (["11", "10", "10", "10", "10", "00", "00", "00"], ["38%", "13%", "25%"], False),
        (["11", "10", "10", "00", "00", "00", "00", "00"], ["25.0%", "12.5%", "12.5%"], False),
        (["11", "10", "10"], ["67%", "33%", "33%"], True),
    ],
)
def test_the_gap_adds_up_as_shown_or_says_why_not(api, pages, outcomes, shown, has_note):
    campaign = import_table(api, {f"t{number}": signs for number, signs in enumerate(outcomes)})
    page = pages.get(f"/campaigns/{campaign['id']}/").text
    assert re.findall(r'class="figure">\s*<span>[^<]+</span>\s*<b>([^<]+)', page)[:3] == shown
    assert ("Worked out before rounding." in page) == has_note
