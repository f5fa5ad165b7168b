"""Which objects of a new build may differ from the inventory's, and which of those to compile first."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from statistics import median

from pipeline.inventory.ninja import Edge
from pipeline.inventory.tree import SOURCES, BuildTree, base_name
from pipeline.record.inventory import Inventory

# A cause is one of these, the name of a changed input, or a base name with `/` after it: some file of that name.
_NEW = "new"
_COMMAND = "with a changed command"
_ENVIRONMENT = "with a changed environment"
_UNKNOWN = "with unknown inputs"


@dataclass(frozen=True)
class Stale:
    edge: Edge
    edited: bool  # it is new, or a source file of its own changed
    rarity: int  # how many objects share its rarest cause
    cause: str  # its most common one, in words such as "behind Tensor.h"


def stale_objects(tree: BuildTree, inventory: Inventory) -> list[Stale]:
    """Edited ones first, then those with the rarest cause; among equals the quickest."""
    causes = causes_of(tree, inventory, tree.graph.objects.values())
    spread = Counter(cause for found in causes.values() for cause in found)
    seconds = expected_seconds(tree, inventory)

    def describe(edge: Edge, found: Collection[str]) -> Stale:
        edited = any(cause == _NEW or cause.endswith(SOURCES) for cause in found)
        widest = max(found, key=lambda cause: (spread[cause], cause))
        words = f"behind {widest.rstrip('/').rpartition('/')[2]}" if "/" in widest else widest
        return Stale(edge, edited, 0 if edited else min(map(spread.__getitem__, found)), words)

    return sorted((describe(*pair) for pair in causes.items()), key=lambda one: (one.rarity, seconds[one.edge]))


def expected_seconds(tree: BuildTree, inventory: Inventory) -> dict[Edge, float]:
    usual = median([entry.seconds for entry in inventory.objects.values()] or [0])
    entries = {edge: inventory.objects.get(tree.name(output)) for output, edge in tree.graph.objects.items()}
    return {edge: entry.seconds if entry else usual for edge, entry in entries.items()}


def changed_files(tree: BuildTree, inventory: Inventory) -> set[str]:
    return {name for name, digest in inventory.digests.items() if tree.digest(name) != digest}


def causes_of(
    tree: BuildTree, inventory: Inventory, edges: Iterable[Edge], unchanged: Collection[str] = ()
) -> dict[Edge, set[str]]:
    """Why each stale one of `edges` is stale. `unchanged` are files that will be restored as they were."""
    names, changed = inventory.names, changed_files(tree, inventory).difference(unchanged)
    # A new file may hide one of the same name further along the search path.
    added = {base_name(name) for name in tree.files if name not in inventory.digests}
    differing = added | set(map(base_name, changed))
    as_input = {
        number: name if name in changed else f"{name.rpartition('/')[2]}/"
        for number, name in enumerate(names)
        if name in changed or (name in inventory.digests and base_name(name) in added)
    }
    causes: dict[Edge, set[str]] = {}
    for edge in edges:
        if (entry := inventory.objects.get(tree.name(edge.output))) is None:
            causes[edge] = {_NEW}
            continue
        found = {as_input[number] for number in as_input.keys() & entry.inputs} if as_input else set()
        found |= {f"{names[number]}/" for number in entry.watched if names[number] in differing}
        if tree.command(edge) != entry.command:
            found.add(_COMMAND)
        if tree.environment != inventory.environment:
            found.add(_ENVIRONMENT)
        if not entry.all_inputs_known:
            found.add(_UNKNOWN)
        if found:
            causes[edge] = found
    return causes
