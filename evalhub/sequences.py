from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import TypeVar

Item = TypeVar("Item")


def spread(items: Sequence[Item], most: int | None) -> list[Item]:
    """At most so many, at even distances. None: all."""
    count = min(most or len(items), len(items))
    return [items[place * len(items) // count] for place in range(count)]


def in_turn(*kinds: Iterable[Item]) -> list[Item]:
    """The first of each kind, then the second of each, and so on."""
    return [item for item in chain(*zip_longest(*kinds)) if item is not None]
