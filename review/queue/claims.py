"""Who reads what next. Nothing here may depend on a verdict: reviewers see its effects."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.shortcuts import get_object_or_404
from django.utils import timezone

from evalhub.teams.models import Membership
from review.queue.models import Item, Label, Reservation, Sample

RESERVED_FOR = timedelta(minutes=20)


def samples_for(member: Membership) -> QuerySet[Sample]:
    """Those assigned to the member, or to nobody."""
    return Sample.objects.filter(Q(assignees=None) | Q(assignees=member)).defer("population")


def demand_assigned(member: Membership, sample: Sample) -> None:
    if not samples_for(member).filter(pk=sample.pk).exists():
        raise PermissionDenied("This sample is assigned to other people.")


def lock_sample(sample_id: int) -> Sample:
    """Claims and labels of one sample take turns, so no place is given twice."""
    return get_object_or_404(Sample.objects.select_for_update(no_key=True).defer("population"), pk=sample_id)


def unread_items(member: Membership) -> QuerySet[Item]:
    """Items that lack a label which this member could give."""
    own = Label.objects.filter(item=OuterRef("pk"), reviewer=member.user)
    return Item.objects.filter(votes__lt=F("places")).exclude(Exists(own))


def free_items(member: Membership) -> QuerySet[Item]:
    """Items with a place for this member. `taken` counts labels and others' reservations."""
    held = Reservation.objects.filter(item=OuterRef("pk"), until__gt=timezone.now()).exclude(member=member)
    holders = Subquery(held.values("item").annotate(count=Count("id")).values("count"))
    items: Any = unread_items(member)
    return items.annotate(taken=F("votes") + Coalesce(holders, 0)).filter(taken__lt=F("places"))


@transaction.atomic
def claim_item(member: Membership, sample: Sample) -> Item | None:
    """The item that the member holds already, or else the next, reserved for them."""
    demand_assigned(member, lock_sample(sample.pk))
    now = timezone.now()
    item = next(filter(None, (items.first() for items in _choices_in_turn(member, sample, now))), None)
    if item:
        Reservation.objects.update_or_create(item=item, member=member, defaults={"until": now + RESERVED_FOR})
    return item


def _choices_in_turn(member: Membership, sample: Sample, now: datetime) -> Iterator[QuerySet[Item]]:
    """One at a time, as others wait for the sample's lock while a query is written."""
    own = Reservation.objects.filter(member=member, item__sample=sample)
    yield sample.items.filter(pk__in=own.filter(until__gt=now).values("item"))
    free = free_items(member).filter(sample=sample).order_by("id")
    unseen = free.exclude(pk__in=own.filter(was_skipped=True).values("item"))
    yield unseen.filter(Q(taken__lt=F("needed")))
    yield unseen  # Second opinions, which hold nothing up.
    yield free.filter(reservations__member=member).order_by("reservations__until")  # Skipped, oldest first.


def skip_item(member: Membership, item: Item) -> None:
    """Others may take it at once. It comes back to this member after everything else."""
    demand_assigned(member, item.sample)
    ended = {"until": timezone.now(), "was_skipped": True}
    Reservation.objects.update_or_create(item=item, member=member, defaults=ended)


def note_opened(member: Membership, item: Item) -> None:
    """For an item that was reached by its address, and not claimed. It takes no place."""
    if not item.votes:
        Reservation.objects.get_or_create(item=item, member=member, defaults={"until": timezone.now()})


def progress_of(samples: list[Sample]) -> dict[int, dict[str, int]]:
    """`done` of `total` items, by sample. An item is done once it has its labels, whatever they say."""
    done = Count("id", filter=Q(votes__gte=F("needed")))
    counts = Item.objects.filter(sample__in=samples).values("sample").annotate(total=Count("id"), done=done)
    return {row["sample"]: {"total": row["total"], "done": row["done"]} for row in counts}
