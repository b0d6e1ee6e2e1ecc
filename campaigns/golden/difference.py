"""What was added, removed and changed between two lists of tasks."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from campaigns.golden.models import GoldenVersion
from campaigns.golden.task import Task
from campaigns.golden.versions import is_same

Content = dict[str, Any]

KINDS = ("changed", "added", "removed")


class Change(NamedTuple):
    kind: str
    id: str
    content: Content
    fields: list[tuple[str, Any, Any]]  # Each field that differs: its name, before and after.

    @property
    def task(self) -> Task:
        return Task.model_validate(self.content)


def changed_fields(before: Content, after: Content) -> list[tuple[str, Any, Any]]:
    pairs = ((name, before.get(name) or None, after.get(name) or None) for name in Task.model_fields)
    return [(name, old, new) for name, old, new in pairs if name != "id" and not is_same(old, new)]


def compare_tasks(before: Iterable[Content], after: Iterable[Content]) -> list[Change]:
    """Tasks are matched by id. A task that only moved is no change."""
    old = {task["id"]: task for task in before}
    changes = []
    for task in after:
        earlier = old.pop(task["id"], {})
        if fields := changed_fields(earlier, task):
            changes.append(Change("changed" if earlier else "added", task["id"], task, fields))
    changes += [Change("removed", id, task, changed_fields(task, {})) for id, task in old.items()]
    return sorted(changes, key=lambda change: KINDS.index(change.kind))


def compare_versions(before: GoldenVersion, after: GoldenVersion) -> list[Change]:
    def only_in(one: GoldenVersion, other: GoldenVersion) -> Iterable[Content]:
        return one.tasks().exclude(other.holds).values_list("content", flat=True)

    return compare_tasks(only_in(before, after), only_in(after, before))


def count_changes(changes: list[Change]) -> dict[str, int]:
    counts = Counter(change.kind for change in changes)
    return {kind: counts[kind] for kind in KINDS}
