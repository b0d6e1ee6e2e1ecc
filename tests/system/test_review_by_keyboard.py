from playwright.sync_api import expect

from tests.stacks import printed


def test_ten_items_are_labelled_with_the_keyboard_alone(embedded, page, tmp_path):
    link = printed(embedded.serve(), r"http\S+/join/[-\w]+/")[0]
    page.goto(link)
    page.get_by_label("E-mail").fill("ada@example.com")
    page.get_by_label("Your name").fill("Ada")
    page.get_by_label("New password").fill("a long test password")
    page.get_by_role("button", name="Create my account").click()
    embedded.sign_in()
    rows = [f"t{n},Question {n},Old,Answer {n},{n % 2}" for n in range(10)]
    (tmp_path / "results.csv").write_text("\n".join(["task,input,expected,output,passed", *rows]))
    assert embedded.command("import", "results.csv").returncode == 0
    embedded.api("campaigns/1/samples/", {"by": "trial", "size": 10})
    page.goto(f"{embedded.url}/review/")

    def press(*keys, then=None):
        for key in keys:
            page.keyboard.press(key)
        if then is not None:
            page.wait_for_url(f"**/review/items/{then}/")
            expect(page.locator("#label")).to_have_attribute("data-item", str(then))

    press("r", then=1)
    press("?")
    expect(page.get_by_text("Skip: it comes back later")).to_be_visible()
    press("Escape", "p", then=2)
    press("f", "4", "Enter", then=3)
    press("n", *"pus")
    page.reload()
    expect(page.get_by_label("Note")).to_have_value("pus")
    press("u", then=4)
    press("s", then=5)
    press("w", "Control+a", *"New", "Control+Enter", then=6)
    press("p", then=7)
    press("z", then=6)
    press("2", "n", "x", "Escape", "Enter", then=7)
    for following in (8, 9, 10, 4):
        press("p", then=following)
    press("p")
    expect(page.get_by_role("status")).to_have_text("10 of 10 done")

    labels = {row["item"]: row for row in embedded.api("campaigns/1/labels/")["results"]}
    assert "".join(labels[item]["verdict"][0] for item in range(1, 11)) == "pfupufpppp"
    assert (labels[2]["failure_type"], labels[3]["note"]) == ("fabrication", "pus")
    assert (labels[5]["better_expected"], labels[5]["better_input"]) == ("New", "")
    assert (labels[6]["failure_type"], labels[6]["note"]) == ("tool_use", "x")
    assert page.evaluate("localStorage.length") == 0
