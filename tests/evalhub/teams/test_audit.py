import pytest
from django.db import connection

from evalhub.teams.audit import record, verify_chain
from evalhub.teams.models import AuditEntry
from tests.conftest import browser_of


@pytest.fixture
def trail(editor):
    return [record(editor, "test.noted", f"noted {word}") for word in ("İzmir", "Paris", "Oslo")]


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("UPDATE {} SET content = replace(content, 'Paris', 'Rome')", "Entry 2 has been changed."),
        ("UPDATE {} SET search_text = '' WHERE number = 3", "Entry 3 has been changed."),
        ("DELETE FROM {} WHERE number = 1", "Entry 1 has been removed."),
        ("DELETE FROM {} WHERE number = 3", "Entry 3 has been removed."),
    ],
)
def test_an_edited_or_removed_entry_is_found_and_later_entries_do_not_hide_it(team, trail, join, sql, fault):
    assert verify_chain(team) is None
    with connection.cursor() as cursor:
        cursor.execute(sql.format(AuditEntry._meta.db_table))
    assert verify_chain(team) == fault
    record(team, "test.noted", "went on")
    assert fault in browser_of(join("admin")).get("/audit/?verify").text


def test_entries_are_only_ever_added(trail):
    entries = AuditEntry.objects.all()
    for change in (trail[0].save, trail[0].delete, entries.delete, lambda: entries.update(hash="")):
        with pytest.raises(TypeError, match="only ever added"):
            change()


def test_search_ignores_case_and_accents(trail, join):
    page = browser_of(join("admin")).get("/audit/", {"q": "NOTED izmir"}).text
    assert ("noted İzmir" in page, "noted Paris" in page) == (True, False)
