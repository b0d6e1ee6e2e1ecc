"""How a page names a task of which it has only the id, or a try."""

from collections.abc import Iterable
from typing import Any

from django import template

from campaigns.engine.models import Trial
from campaigns.golden.task import Task, given_id

register = template.Library()
register.filter(given_id)


@register.simple_tag
def task_labels(rows: Iterable[Any], trial: str = "trial") -> dict[int, str]:
    """Each row's task as `Task.label`, by its trial's id, in one query. `trial` is where a row has that."""
    ids = [template.Variable(f"row.{trial}").resolve({"row": row}) for row in rows]
    found = Trial.objects.filter(pk__in=ids).values_list("id", "task__content")
    return {id: Task.model_validate(content).label for id, content in found}
