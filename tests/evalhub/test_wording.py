from evalhub.templatetags.ui import markdown
from evalhub.wording import duration, money, percent, points, rough_money


def test_zero_is_zero_and_missing_is_a_dash():
    assert [percent(0), money(0), duration(0)] == ["0%", "$0", "0 ms"]
    assert {percent(None), money(None), duration(None)} == {"–"}


def test_nearly_always_never_reads_as_always():
    assert [percent(share) for share in (0.001, 0.42, 0.999, 1)] == ["<1%", "42%", ">99%", "100%"]


def test_markdown_runs_no_script_and_loads_no_image():
    html = markdown("**Hi** <script>x()</script> ![a](http://example.com/a.png) [b](javascript:x())")
    assert "<strong>Hi</strong>" in html
    assert not any(tag in html for tag in ("<script", "<img", 'href="javascript'))


def test_a_half_rounds_away_from_zero_as_in_a_spreadsheet():
    shares = (0.225, 0.475, 0.005, 0.995, 0.9949999999999999)
    assert [percent(share) for share in shares] == ["23%", "48%", "1%", ">99%", ">99%"]
    assert [points(0.3125), points(-0.3125)] == ["+31.3", "−31.3"]


def test_a_forecast_has_two_significant_digits():
    costs = {0.7996: "$0.80", 0.00312: "$0.0031", 0.03: "$0.03", 0.999: "$1.00", 1.53: "$1.50", 9.97: "$10"}
    costs |= {1234.5: "$1,200", 0: "$0", 1e-9: "<$0.000001", None: "–"}
    assert {cost: rough_money(cost) for cost in costs} == costs
