from playwright.sync_api import expect

from tests.conftest import PASSWORD


def test_from_a_failed_conversation_to_a_task_in_the_next_campaign(embedded, campaign_file, page):
    embedded.serve()
    assert embedded.command("run", campaign_file(tasks=2, trials=1)).returncode == 0
    embedded.sign_in()
    for asked, thumbs in [("say sorry", "down"), ("Say 1!", "down"), ("say thanks", "up")]:
        said = [{"role": "user", "content": asked}, {"role": "assistant", "content": "Never."}]
        embedded.api("conversations/", {"conversation_id": asked, "agent": "parrot", "messages": said})
        embedded.api("signals/", {"conversation_id": asked, "thumbs": thumbs})
    added = embedded.command("adduser", "editor@example.com", "--team", "local", "--role", "editor")
    page.goto(added.stdout.split()[-1])
    page.get_by_label("New password").fill(PASSWORD)
    page.keyboard.press("Enter")

    page.get_by_role("link", name="Production").click()
    page.get_by_role("link", name="Conversations", exact=True).click()
    listing = page.url
    page.get_by_role("link", name="say sorry").click()
    expect(page.locator("h1")).to_contain_text("Thumbs down")
    page.get_by_role("link", name="Make a task").click()
    page.get_by_label("What should have happened").fill("sorry")
    page.get_by_role("button", name="Add to the golden set").click()
    expect(page.get_by_role("status").first).to_contain_text("is at version 2")

    page.goto(listing)
    for asked in ("Say 1!", "say thanks"):
        page.get_by_label(f"Choose {asked}").check()
    page.get_by_role("button", name="Make tasks of the ticked").click()
    expect(page.get_by_text("A duplicate: it asks the same")).to_be_visible()
    expect(page.get_by_label("Say 1!")).not_to_be_checked()
    page.get_by_role("button", name="Add to the golden set").click()
    expect(page.get_by_text("To be filled in")).to_be_visible()

    page.get_by_role("link", name="Run a campaign").click()
    page.get_by_role("button", name="Start the campaign").click()
    expect(page.locator("h1")).to_contain_text("Finished", timeout=60_000)
    rows = page.locator("#grid tr")
    expect(rows.filter(has_text="say thanks").locator(".cell.passed")).to_have_count(0)
    expect(rows.filter(has_text="say thanks").locator(".cell.unscored").first).to_be_visible()
    rows.filter(has_text="say sorry").locator(".cell.passed").first.click()
    page.get_by_role("link", name="a conversation in production").click()
    expect(page.locator("h1")).to_contain_text("say sorry")
    expect(page.get_by_role("heading", name="Tasks made of it")).to_be_visible()
