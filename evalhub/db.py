import json
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from django.db import connection, models

from evalhub.text import storable

if TYPE_CHECKING:
    _Text = models.TextField[Any, Any]
else:
    _Text = models.TextField

M = TypeVar("M", bound=models.Model)

_encode = json.JSONEncoder(ensure_ascii=False).encode


class JSONText(_Text):
    """JSON kept as text. PostgreSQL's jsonb would reorder keys and respell numbers, which digests see."""

    def from_db_value(self, value: str | None, *args: object) -> Any:
        return None if value is None else json.loads(value)

    def to_python(self, value: Any) -> Any:
        return value

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else storable(_encode(value))


# What follows is for the paths that every trial takes. There the ORM's way costs several times the CPU.


def select_rows(sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
    """It knows no team, and gives a JSONText as its text."""
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall()


def load_rows(model: type[M], ids: Collection[int], names: Sequence[str] = ()) -> Iterable[M]:
    """Like `in_bulk` after `only`, for ids that are known to be the team's."""
    if not ids:
        return []
    columns = ", ".join(["id", *map(_column, _fields(model, names))]) if names else "*"
    places = ", ".join(["%s"] * len(ids))
    return model._base_manager.raw(f"SELECT {columns} FROM {_table(model)} WHERE id IN ({places})", list(ids))


def update_rows(model: type[models.Model], rows: Iterable[models.Model], names: Sequence[str]) -> None:
    """Save some fields of many rows, like `bulk_update`."""
    fields = _fields(model, names)
    columns = ", ".join(f"{_column(field)} = %s" for field in fields)
    with connection.cursor() as cursor:
        database = cursor.db
        cursor.executemany(
            f"UPDATE {_table(model)} SET {columns} WHERE id = %s",
            [
                [*(f.get_db_prep_save(getattr(row, f.attname), database) for f in fields), row.pk]
                for row in rows
            ],
        )


def copy_rows(rows: models.QuerySet[Any], **changes: Any) -> None:
    """Insert a copy of each row, in order, without its leaving the database."""
    fields = [field for field in rows.model._meta.concrete_fields if not field.primary_key]
    values = [models.Value(changes[f.name], f) if f.name in changes else f.attname for f in fields]
    select, parameters = rows.values_list(*values).query.sql_with_params()
    with connection.cursor() as cursor:
        columns = ", ".join(map(_column, fields))
        cursor.execute(f"INSERT INTO {_table(rows.model)} ({columns}) {select}", parameters)


def _fields(model: type[models.Model], names: Sequence[str]) -> list[Any]:
    return [model._meta.get_field(name) for name in names]


def _table(model: type[models.Model]) -> str:
    return f'"{model._meta.db_table}"'


def _column(field: Any) -> str:
    return f'"{field.column}"'
