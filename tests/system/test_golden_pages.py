import io

import openpyxl
from playwright.sync_api import expect

from tests.stacks import printed


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in {
        "Old": [["question", "answer"], ["Stale?", "Yes"]],
        "New": [["left", "right"], ["İade nasıl?", "14 gün"], ["Kargo nerede?", "Yolda"]],
    }.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return {"name": "refunds.xlsx", "mimeType": "application/octet-stream", "buffer": file.getvalue()}


def test_the_first_admin_corrects_an_upload_and_adds_a_check(embedded, page):
    page.goto(printed(embedded.serve(), r"http\S+/join/[-\w]+/")[0])
    page.get_by_label("E-mail").fill("ada@example.com")
    page.get_by_label("Your name").fill("Ada")
    page.get_by_label("New password").fill("a long test password")
    page.get_by_role("button", name="Create my account").click()
    page.get_by_role("link", name="Golden sets").click()

    page.get_by_role("link", name="Upload a file").click()
    page.get_by_label("File").set_input_files(workbook())
    expect(page.get_by_text("Stale?")).to_be_visible()
    page.get_by_label("Sheet").select_option("New")
    expect(page.get_by_role("alert")).to_contain_text("which holds the input")
    page.get_by_label("Input").select_option("left")
    expect(page.get_by_text("2 tasks in refunds.xlsx")).to_be_visible()
    page.get_by_label("Expected").select_option("right")
    expect(page.get_by_role("cell", name="Yolda")).to_be_visible()
    embedded.sign_in()
    assert embedded.api("golden-sets/")["results"] == []
    page.get_by_role("button", name="Save 2 tasks").click()

    page.get_by_role("link", name="Edit").first.click()
    page.get_by_text("Add a check").click()
    page.locator("[data-add-row=tool_called]").click()
    page.locator("[data-row] input[name$=-tool]").fill("refund")
    sent = []  # After a 204 the page stays, as it does while a slow server thinks.
    page.route("**/edit/", lambda route: (sent.append(route.request), route.fulfill(status=204)))
    page.clock.install()
    page.get_by_role("button", name="Save").dblclick(delay=150)
    page.clock.fast_forward(5000)
    page.unroute("**/edit/")
    assert len(sent) == 1
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_contain_text("refunds is at version 2")
    task = embedded.api("golden-sets/1/tasks/")["results"][0]
    assert (task["input"], task["expected"], task["checks"][0]["tool"]) == ("İade nasıl?", "14 gün", "refund")
