"""Moves everything that is encrypted over to the current key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.db import models, transaction

from evalhub.teams.cipher import reseal


@dataclass
class Resealed:
    done: int = 0
    unreadable: int = 0  # No key opens them. They are left as they are, for a key that turns up later.


def reseal_all(other_keys: Sequence[str] = ()) -> Resealed:
    found = Resealed()
    for rows, name in _sealed_fields():
        for pk in list(rows.values_list("pk", flat=True)):
            with transaction.atomic():
                row = rows.filter(pk=pk)
                for value in row.select_for_update().values_list(name, flat=True):
                    if (new := reseal(value, other_keys)) is None:
                        found.unreadable += 1
                    else:
                        found.done += row.update(**{name: new})
    return found


def _sealed_fields() -> Iterator[tuple[models.QuerySet[Any], str]]:
    """What `seal` makes is kept in a field whose name starts with `encrypted`, in any model."""
    for model in apps.get_models():
        for field in model._meta.concrete_fields:
            if field.name.startswith("encrypted"):
                yield models.QuerySet(model).filter(**{f"{field.name}__gt": ""}), field.name
