import pytest
from django.conf import settings
from playwright.sync_api import expect

from tests.running import Runner


@pytest.fixture
def session(live_server, api, service, pages):
    """Of an editor whose one campaign runs for good, as no worker takes it up."""
    Runner(api, service).start(name="endless")
    name = settings.SESSION_COOKIE_NAME
    return {"name": name, "value": pages.cookies[name].value, "url": live_server.url}


def test_a_click_is_not_lost_when_the_page_refreshes_under_it(session, page):
    page.context.add_cookies([session])
    page.goto(f"{session['url']}/campaigns/")
    link = page.get_by_role("link", name="endless").first
    # The real page would still be loading its parts while the test's tables are emptied.
    page.route(
        f"**{link.get_attribute('href')}",
        lambda route: route.fulfill(body="The campaign", content_type="text/html"),
    )
    link.hover()
    page.mouse.down()
    page.evaluate("new Promise((done) => document.addEventListener('htmx:afterOnLoad', () => done()))")
    page.mouse.up()
    expect(page.locator("body")).to_have_text("The campaign")
