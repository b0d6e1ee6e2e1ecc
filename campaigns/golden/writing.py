"""Tasks as a file that `read_golden` reads back to the same tasks."""

from collections.abc import Iterable
from typing import Any

from campaigns.golden.columns import TAG_SEPARATOR, TASK_NAMES, keys_of
from campaigns.golden.task import Task
from evalhub.files.cells import name_key
from evalhub.files.writing import table_format, write_table

_RESERVED = keys_of(TASK_NAMES, *TASK_NAMES)


def write_golden(tasks: Iterable[Task], format: str) -> bytes:
    rows = [task_fields(task) for task in tasks]
    return write_table(map(_as_cells, rows) if table_format(format).is_grid else rows, format)


def task_fields(task: Task) -> dict[str, Any]:
    """The task as JSON, without its empty lists and mappings."""
    return {field: value for field, value in task.dump().items() if value not in ([], {})}


def _as_cells(fields: dict[str, Any]) -> dict[str, Any]:
    """Tags and metadata in the form that is easiest to edit, unless that form would change them."""
    tags = fields.get("tags", [])
    if tags and not any(TAG_SEPARATOR.search(tag) or tag.startswith(("[", "{")) for tag in tags):
        fields["tags"] = ", ".join(tags)
    metadata = fields.pop("metadata", {})
    columns = {key: value for key, value in metadata.items() if _suits_a_column(key, value)}
    rest = {key: value for key, value in metadata.items() if key not in columns}
    return fields | columns | ({"metadata": rest} if rest else {})


def _suits_a_column(key: str, value: Any) -> bool:
    is_name = bool(key) and key == key.strip() and (key.startswith("__") or name_key(key) not in _RESERVED)
    return is_name and isinstance(value, str) and bool(value.strip())
