"""What a campaign can be stressed with. Each condition changes its tasks or its settings, and no more."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from campaigns.engine.models import Campaign
from campaigns.golden.task import Task
from campaigns.harness.sandbox.faults import FAULTS
from campaigns.harness.user import MANNER_TITLES
from campaigns.variants.deriving import title_of
from campaigns.variants.kinds import KINDS, scripted_variant
from campaigns.variants.models import Variant
from evalhub.sequences import spread

MOST_TASKS = 500  # For each condition, spread over the campaign.


@dataclass(frozen=True)
class Condition:
    key: str
    group: str
    title: str
    help: str
    tasks: list[Task]  # Only those that it changes: the others would water the drop down.
    settings: dict[str, Any] = field(default_factory=dict)


def conditions_of(campaign: Campaign, fault_rate: float) -> list[Condition]:
    ids = list(campaign.tasks.order_by("id").values_list("id", flat=True))
    rows = campaign.tasks.filter(pk__in=spread(ids, MOST_TASKS))
    tasks = [
        Task.model_validate(content) for content in rows.order_by("id").values_list("content", flat=True)
    ]
    found = [
        *_scripted(tasks),
        *_written(campaign, tasks),
        *_manners(campaign, tasks),
        *_faults(campaign, tasks, fault_rate),
    ]
    return [condition for condition in found if condition.tasks]


def _scripted(tasks: list[Task]) -> Iterator[Condition]:
    for key, kind in KINDS.items():
        if not kind.prompt:
            changed = [variant for task in tasks if (variant := scripted_variant(task, key))]
            yield Condition(key, kind.group, kind.title, kind.help, changed)


def _written(campaign: Campaign, tasks: list[Task]) -> Iterator[Condition]:
    """Accepted drafts, where the task has not changed since the model saw it."""
    assert campaign.golden_version
    fingerprints = {task.id: task.fingerprint() for task in tasks}
    variants = Variant.objects.filter(source__golden_set=campaign.golden_version.golden_set_id)
    for variant in variants.filter(writer__isnull=False).order_by("id"):
        if variant.golden_set:
            originals = (
                Task.model_validate(row.content)
                for row in variant.source.tasks().filter(key__in=fingerprints)
            )
            same = [task.id for task in originals if task.fingerprint() == fingerprints[task.id]]
            changed = [
                Task.model_validate(row.content)
                for row in variant.golden_set.newest().tasks().filter(key__in=same)
            ]
            help = f"Written by a model, from the set “{variant.golden_set}”."
            yield Condition(f"variant:{variant.pk}", "messy", title_of(variant), help, changed)


def _manners(campaign: Campaign, tasks: list[Task]) -> Iterator[Condition]:
    user, played = campaign.spec.get("simulated_user"), [task for task in tasks if task.user]
    for manner, title in MANNER_TITLES.items():
        if user and manner not in ("cooperative", user["manner"]):
            settings = {"simulated_user": user | {"manner": manner}}
            yield Condition(f"manner:{manner}", "users", f"User: {title.lower()}", "", played, settings)


def _faults(campaign: Campaign, tasks: list[Task], rate: float) -> Iterator[Condition]:
    for kind, fault in FAULTS.items() if campaign.environment_id else ():
        settings = {"faults": [*campaign.spec.get("faults", []), {"kind": kind, "rate": rate}]}
        yield Condition(f"fault:{kind}", "faults", fault.title, fault.__doc__, tasks, settings)
