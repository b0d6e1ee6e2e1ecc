from playwright.sync_api import expect

from tests.conftest import PASSWORD


def test_from_a_finished_campaign_to_a_signed_release(embedded, campaign_file, page, tmp_path):
    def become(role):
        added = embedded.command("adduser", f"{role}@example.com", "--team", "local", "--role", role)
        page.context.clear_cookies()
        page.goto(added.stdout.split()[-1])
        page.get_by_label("New password").fill(PASSWORD)
        page.keyboard.press("Enter")

    embedded.serve()
    assert embedded.command("run", campaign_file(agent={"version": "2.3"})).returncode == 0
    become("editor")
    page.get_by_role("link", name="echo").first.click()
    page.get_by_role("link", name="Request a release").click()
    page.get_by_role("button", name="Ask for a signature").click()
    expect(page.locator(".answer")).to_contain_text("No. It is not reliable enough.")
    assert embedded.command("release", "check", "parrot", "2.3").returncode == 1

    become("approver")
    page.get_by_role("link", name="Read and decide").click()
    page.get_by_label("Approve with an exception").check()
    page.get_by_label("I confirm").check()
    page.get_by_label("Reason or comment").fill("For the pilot only.")
    page.get_by_label("Your password").fill(PASSWORD)
    page.get_by_role("button", name="Sign as").click()
    expect(page.locator("h1")).to_contain_text("Approved with an exception")
    head = page.locator(".signature code").last.inner_text()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the bundle").click()
    download.value.save_as(tmp_path / "bundle.zip")

    checked = embedded.command("release", "check", "parrot", "2.3")
    assert (checked.returncode, "approved with an exception" in checked.stdout) == (0, True)
    assert embedded.command("audit", "verify", "--head", head).returncode == 0
    away = embedded.command("audit", "verify", "bundle.zip", "--head", head, EVALHUB_DATA_DIR="elsewhere")
    assert (away.returncode, (tmp_path / "elsewhere").exists()) == (0, False)
