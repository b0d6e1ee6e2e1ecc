"""Tasks as a file that `read_golden` reads back to the same tasks."""

import re
from collections.abc import Iterable
from typing import Any

from campaigns.golden.columns import COLUMN_NAMES, TAG_SEPARATOR, keys_of
from campaigns.golden.task import Task
from campaigns.golden.turn_rows import turn_rows
from evalhub.files.cells import name_key
from evalhub.files.writing import table_format, write_table
from evalhub.transcripts.attachments import FILE_SEPARATOR

_RESERVED = keys_of(COLUMN_NAMES, *COLUMN_NAMES)


def write_golden(tasks: Iterable[Task], format: str) -> bytes:
    rows = [task_fields(task) for task in tasks]
    if table_format(format).is_grid:
        rows = [_as_cells(row) for fields in rows for row in turn_rows(fields)]
        if any("turn" in row for row in rows):  # Beside the id, even if the first task has no turns.
            rows[0] = {"id": None, "turn": None} | rows[0]
    return write_table(rows, format)


def task_fields(task: Task) -> dict[str, Any]:
    """The task as JSON, without what is empty, and with its files by name."""
    fields = _filled(task.dump())
    return fields | {"turns": [_filled(turn) for turn in fields["turns"]]} if task.turns else fields


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    fields["files"] = [file["name"] for file in fields["files"]]
    return {field: value for field, value in fields.items() if value not in ([], {}, "")}


def _listed(items: list[str], separator: re.Pattern[str]) -> str | list[str]:
    text = ", ".join(items)
    reads_back = [item.strip() for item in separator.split(text)] == items and not text.startswith(("[", "{"))
    return text if reads_back else items


def _as_cells(fields: dict[str, Any]) -> dict[str, Any]:
    """Tags, files and metadata in the form that is easiest to edit, unless that form would change them."""
    for name, separator in [("tags", TAG_SEPARATOR), ("files", FILE_SEPARATOR)]:
        if name in fields:
            fields[name] = _listed(fields[name], separator)
    metadata = fields.pop("metadata", {})
    columns = {key: value for key, value in metadata.items() if _suits_a_column(key, value)}
    rest = {key: value for key, value in metadata.items() if key not in columns}
    return fields | columns | ({"metadata": rest} if rest else {})


def _suits_a_column(key: str, value: Any) -> bool:
    is_name = bool(key) and key == key.strip() and (key.startswith("__") or name_key(key) not in _RESERVED)
    return is_name and isinstance(value, str) and bool(value.strip())
