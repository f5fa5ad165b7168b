"""Groups items that are the same in several cells, so that a report shows each once."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Shared(Generic[Item]):
    item: Item
    cells: list[str]


def share(
    pairs: Iterable[tuple[Item, str | None]], key: Callable[[Item], Hashable] = msgspec.json.encode
) -> list[Shared[Item]]:
    groups: dict[Hashable, Shared[Item]] = {}
    for item, cell in pairs:
        identity = key(item)
        group = groups.get(identity) or groups.setdefault(identity, Shared(item, []))
        if cell is not None:
            group.cells.append(cell)
    for group in groups.values():
        if len(group.cells) > 1:
            group.cells[:] = dict.fromkeys(group.cells)
    return list(groups.values())
