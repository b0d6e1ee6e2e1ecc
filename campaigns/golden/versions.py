from django.db import transaction

from campaigns.golden.models import GoldenSet, GoldenTask, GoldenVersion
from campaigns.golden.task import Task
from evalhub.db import update_rows
from evalhub.errors import Refusal
from evalhub.schema import unknown
from evalhub.teams import audit
from evalhub.teams.models import Membership


@transaction.atomic
def save_version(member: Membership, name: str, tasks: list[Task], note: str = "") -> GoldenVersion:
    """Make `tasks` the newest version of the set, which is made if new. The same tasks make no version."""
    golden_set, _ = GoldenSet.objects.select_for_update().get_or_create(team=member.team, name=name)
    latest = golden_set.versions.order_by("number").last()
    number = latest.number + 1 if latest else 1
    stale = {row.key: row for row in latest.tasks()} if latest else {}
    added = []
    for position, task in enumerate(tasks):
        content, old = task.dump(), stale.get(task.id)
        if old and (old.position, old.content) == (position, content):
            del stale[task.id]
        else:
            added.append(
                GoldenTask(
                    golden_set=golden_set,
                    key=task.id,
                    position=position,
                    content=content,
                    search_text=task.search_text(),
                    since=number,
                )
            )
    if latest and not added and not stale:
        return latest
    for row in stale.values():
        row.until = number
    update_rows(GoldenTask, stale.values(), ["until"])
    GoldenTask.objects.bulk_create(added, batch_size=1000)
    version = GoldenVersion.objects.create(
        team=member.team,
        golden_set=golden_set,
        number=number,
        task_count=len(tasks),
        note=note,
        created_by=member.user,
    )
    audit.record(member, "golden_set.saved", f"saved the golden set {version}", version=version.pk)
    return version


def find_version(name: str, number: int | None = None) -> GoldenVersion:
    """A stored set's version by its number, or the newest."""
    versions = GoldenVersion.objects.filter(golden_set__name=name).select_related("golden_set")
    if not versions.exists():
        names = GoldenSet.objects.values_list("name", flat=True)
        raise Refusal(unknown("golden set", name, names) if names else f"There is no golden set “{name}”.")
    version = (versions.filter(number=number) if number else versions).order_by("number").last()
    if not version:
        raise Refusal(f"The golden set “{name}” has no version {number}.")
    return version
