"""A golden-set file, read into tasks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

from campaigns.golden.columns import COLUMN_NAMES, build_task, keys_of, match_columns
from campaigns.golden.task import Task
from campaigns.golden.turn_rows import join_turns
from evalhub.errors import Refusal
from evalhub.files.cells import cell_text, is_blank, name_key
from evalhub.files.limits import MAX_COLUMNS, MB
from evalhub.files.reading import read_table
from evalhub.files.table import Record
from evalhub.schema import unknown
from evalhub.text import digest, shorten

MAX_TASKS = 100_000
MAX_GOLDEN_BYTES = 200 * MB
PREVIEW_ROWS = 5


@dataclass(frozen=True)
class ReadChoices:
    """What the user has decided; the rest is guessed. A field with an empty column has none."""

    sheet: str | None = None
    encoding: str | None = None
    columns: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class GoldenFile:
    tasks: list[Task]
    columns: list[str]
    mapping: dict[str, str]  # A task's field, and the column that it was read from.
    first_rows: list[list[str]]  # As text, in the order of `columns`.
    sheets: list[str]
    sheet: str | None
    encoding: str | None  # None for a workbook.


class UnreadableTasks(Refusal):
    """The table was read, but not into tasks. `found` has all but the tasks, for choosing again."""

    def __init__(self, message: str, found: GoldenFile) -> None:
        super().__init__(message)
        self.found = found


class AmbiguousColumns(UnreadableTasks):
    """The user has to say which column is the input, or the expected answer."""


def read_golden(file: IO[bytes], filename: str, choices: ReadChoices | None = None) -> GoldenFile:
    choices = choices or ReadChoices()
    names = keys_of(COLUMN_NAMES, "input", "expected", "turns", "user") - {"a", "q"}
    names |= {name_key(column) for column in choices.columns.values() if column}
    table = read_table(
        file, filename, names, sheet=choices.sheet, encoding=choices.encoding, max_bytes=MAX_GOLDEN_BYTES
    )
    found = GoldenFile([], [], {}, [], table.sheets, table.sheet, table.encoding)
    try:
        records = list(islice(table.records, MAX_TASKS + 1))
        found.columns.extend(_unify_columns(records))
        for _, values in records[:PREVIEW_ROWS]:
            found.first_rows.append([cell_text(values.get(column)) for column in found.columns])
        _check_count(len(records))
        _map_columns(found, choices.columns)
        tasks = [_task(record, found.mapping, table.is_grid) for record in records]
        tasks, records = join_turns(tasks, records, found.mapping)
        _tell_apart([t for t, r in zip(tasks, records, strict=True) if not _has_id(r, found.mapping)])
        check_tasks(tasks, [record.place for record in records])
    except UnreadableTasks:
        raise
    except Refusal as refusal:
        raise UnreadableTasks(str(refusal), found) from None
    found.tasks.extend(tasks)
    return found


def check_tasks(tasks: Sequence[Task], places: Sequence[str] = ()) -> None:
    """Refuse tasks that cannot be a golden set. `places` says where each stands in its file."""
    _check_count(len(tasks))
    places = places or [f"task {number}" for number in range(1, len(tasks) + 1)]
    by_id, empty = defaultdict(list), []
    for task, place in zip(tasks, places, strict=True):
        by_id[task.id].append(place)
        if not any(message.content.strip() for message in task.messages) and (task.messages or not task.user):
            empty.append(place)
    if empty:
        raise Refusal(f"The input is empty in {_listed(empty)}. Fill it in, or remove the task.")
    doubled = [f"“{shorten(id, 60)}” in {_listed(where)}" for id, where in by_id.items() if len(where) > 1]
    if doubled:
        more = f"; and {len(doubled) - 5:,} more ids" if len(doubled) > 5 else ""
        raise Refusal(
            f"Tasks share an id: {'; '.join(doubled[:5])}{more}. Remove one, or give it its own id."
        )


def _check_count(count: int) -> None:
    if not count:
        raise Refusal("There are no tasks. A golden set needs at least one; in a table, below a header row.")
    if count > MAX_TASKS:
        raise Refusal(f"There are more than {MAX_TASKS:,} tasks, which is the limit. Split the set.")


def _listed(names: Sequence[str], most: int = 10) -> str:
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _quoted(columns: list[str]) -> str:
    return _listed([f"“{shorten(column, 60)}”" for column in columns], 40) if columns else "none"


def _unify_columns(records: list[Record]) -> list[str]:
    """All columns. Where records spell a field's name differently, they all get the first spelling."""
    known = keys_of(COLUMN_NAMES, *COLUMN_NAMES)
    columns: dict[str, None] = {}
    spellings: dict[str, str] = {}
    for _, values in records:
        for column in [column for column in values if column not in columns]:
            key = name_key(column)
            first = spellings.setdefault(key, column) if key in known and column[:2] != "__" else column
            if first in values:
                columns[column] = None
            else:
                values[first] = values.pop(column)
        if len(columns) > MAX_COLUMNS:
            raise Refusal(f"The records have more than {MAX_COLUMNS:,} different fields, which is the limit.")
    return list(columns)


def _map_columns(found: GoldenFile, chosen: dict[str, str]) -> None:
    by_key = {name_key(column): column for column in reversed(found.columns)}
    listing = f"The columns are {_quoted(found.columns)}."
    for name, column in chosen.items():
        if name not in COLUMN_NAMES:
            raise Refusal(f"A task has an {unknown('field', name, COLUMN_NAMES)}")
        if column and column not in found.columns and name_key(column) not in by_key:
            raise Refusal(f"There is no column “{shorten(column, 60)}” for the {name}. {listing}")
        if column:
            found.mapping[name] = column if column in found.columns else by_key[name_key(column)]
    free = [column for column in found.columns if column not in found.mapping.values()]
    matches = match_columns(free, {name: ranks for name, ranks in COLUMN_NAMES.items() if name not in chosen})
    ties = [name for name in ("input", "expected") if len(matches.get(name, ())) > 1]
    found.mapping.update({name: columns[0] for name, columns in matches.items() if name not in ties})
    if ties or not found.mapping.keys() & {"input", "turns", "user"}:
        doubts = [f"{_quoted(matches[name])} could each be the {name} column." for name in ties]
        doubt = " ".join(doubts) or "Which column holds the input for the agent?"
        advice = "Choose with --input COLUMN and --expected COLUMN, or name them “input” and “expected”."
        raise AmbiguousColumns(f"{doubt} {listing} {advice}", found)


def _task(record: Record, mapping: dict[str, str], is_grid: bool) -> Task:
    fields: dict[str, Any] = {name: record.values.get(column) for name, column in mapping.items()}
    fields.pop("turn", None)
    others = {column: value for column, value in record.values.items() if column not in mapping.values()}
    task = build_task(fields, others, record.place, is_grid=is_grid)
    # A recorded conversation ends with the answer, which the agent must not be shown.
    if not isinstance(task.input, str) and name_key(mapping["input"]) != "input" and task.expected is None:
        *asked, last = task.input
        if asked and last.role == "assistant" and last.content:
            return build_task(
                fields | {"input": [message.dump() for message in asked], "expected": last.content},
                others,
                record.place,
                is_grid=is_grid,
            )
    return task


def _has_id(record: Record, mapping: dict[str, str]) -> bool:
    return "id" in mapping and not is_blank(record.values.get(mapping["id"]))


def _tell_apart(tasks: list[Task]) -> None:
    """Tasks with one input and no id get ids from all that they hold, so the order doesn't matter."""
    alike = defaultdict(list)
    for task in tasks:
        alike[task.id].append(task)
    for group in alike.values():
        for task in group if len(group) > 1 else ():
            task.id = f"{task.id}-{digest(task.dump())[:8]}"
