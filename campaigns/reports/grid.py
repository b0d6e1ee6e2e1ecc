"""A row per task and a cell per trial, flaky tasks first."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Page, Paginator

from campaigns.engine.models import Campaign, CampaignTask, Trial
from campaigns.golden.task import Task
from campaigns.reports.report import FACETS
from campaigns.reports.tally import scored
from evalhub.text import dump_json, searchable, storable

ROWS_PER_PAGE = 15
MAX_CELLS = 200


@dataclass(frozen=True)
class GridRow:
    task: Task
    passed: int
    scored: int
    cells: list[dict[str, Any]]


def grid_page(campaign: Campaign, query: Mapping[str, Any]) -> tuple[Page[Any], list[GridRow]]:
    """`show` is a stability, `has` a key of the tally, `steps` a range and `q` text. Facets filter too."""
    tasks = campaign.tasks.order_by("stability", "id")
    if query.get("show", "").upper() in CampaignTask.Stability.names:
        tasks = tasks.filter(stability=CampaignTask.Stability[query["show"].upper()])
    if query.get("has"):
        tasks = tasks.filter(tally__contains=dump_json(storable(query["has"])) + ":")
    if steps := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", query.get("steps", "")):
        tasks = tasks.filter(id__in=campaign.trials.filter(steps__range=steps.groups()).values("task_id"))
    if query.get("q"):
        tasks = tasks.filter(search_text__contains=searchable(storable(query["q"].strip())))
    ids: Any = tasks.values_list("id", flat=True)
    if wanted := {facet: query[facet] for facet in FACETS if query.get(facet)}:
        ids = [
            id
            for id, facets in tasks.values_list("id", "facets")
            if all(value in facets.get(facet, ()) for facet, value in wanted.items())
        ]
    page = Paginator(ids, ROWS_PER_PAGE).get_page(query.get("page"))
    rows = campaign.tasks.defer("search_text").in_bulk(list(page))
    cells = cells_of(list(rows))
    return page, [
        GridRow(
            Task.model_validate(row.content), row.tally.get("passed", 0), scored(row.tally), cells[row.pk]
        )
        for row in map(rows.__getitem__, page)
    ]


def cells_of(task_ids: list[int]) -> dict[int, list[dict[str, Any]]]:
    cells: dict[int, list[dict[str, Any]]] = defaultdict(list)
    trials = Trial.objects.filter(task_id__in=task_ids).order_by("number")
    for task_id, id, number, state, outcome in trials.values_list(
        "task_id", "id", "number", "state", "outcome"
    ):
        if len(cells[task_id]) < MAX_CELLS:
            cells[task_id].append({"id": id, "number": number, "look": outcome or state})
    return cells
