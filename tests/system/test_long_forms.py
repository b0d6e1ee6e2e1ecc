import pytest
from django.conf import settings
from playwright.sync_api import expect

from tests.shop import shop
from tests.support import store_conversation


@pytest.fixture
def session(live_server, pages):
    name = settings.SESSION_COOKIE_NAME
    return {"name": name, "value": pages.cookies[name].value, "url": live_server.url}


@pytest.fixture
def environment(live_server, api):
    return api.post("environments/", shop()).json()["id"]


@pytest.fixture
def conversations(live_server, team):
    return [store_conversation(team, f"c{number}", [f"Ask {number}", "No."]).pk for number in range(8)]


def test_an_environment_is_folded_but_for_what_is_new_or_refused(session, environment, page):
    page.context.add_cookies([session])
    page.goto(f"{session['url']}/environments/{environment}/change/")
    fields = page.locator("[data-row] [name$=-name]:visible")
    expect(fields).to_have_count(0)
    page.get_by_role("button", name="Add a collection").click()
    fields.fill("notes")

    tool = page.locator("[data-row] summary", has_text="cancel_order").first
    tool.click()
    requires = page.locator("[name=tools-3-requires]")
    requires.fill("Too late: record.stats == 'pending'")
    tool.click()
    page.get_by_role("button", name="Save the environment").click()
    expect(page.get_by_role("alert")).to_contain_text("tools[3] (cancel_order)")
    expect(requires).to_be_visible()
    expect(requires).to_have_value("Too late: record.stats == 'pending'")
    expect(fields).to_have_count(2)
    expect(fields.first).to_have_value("notes")


def test_the_button_that_makes_tasks_is_always_in_view(session, conversations, page):
    page.context.add_cookies([session])
    page.set_viewport_size({"width": 390, "height": 800})
    chosen = "&".join(f"conversation={id}" for id in conversations)
    page.goto(f"{session['url']}/production/tasks/new/?{chosen}")
    save = page.get_by_role("button", name="Add to the golden set")
    expect(save).to_be_in_viewport()
    typed = page.get_by_label("What should have happened").nth(3)
    typed.fill("An apology")
    for box in page.get_by_role("checkbox").all():
        box.uncheck()
    save.click()
    expect(page.get_by_role("alert")).to_contain_text("Tick at least one")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(typed).to_have_value("An apology")
