"""Which objects of a new build an inventory does not vouch for, and which of those to compile first."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from statistics import median

from pipeline.inventory.ninja import Edge
from pipeline.inventory.tree import SOURCES, BuildTree, base_name
from pipeline.record.inventory import Inventory


@dataclass(frozen=True)
class Stale:
    edge: Edge
    edited: bool  # it is new, or a source file of its own changed


def stale_objects(tree: BuildTree, inventory: Inventory) -> list[Stale]:
    """Edited ones first, then those with the rarest cause; among equals the quickest."""
    causes = _causes(tree, inventory)
    spread = Counter(cause for found in causes.values() for cause in found)
    seconds = expected_seconds(tree, inventory)
    stale = [Stale(edge, _is_edited(found)) for edge, found in causes.items() if found]

    def urgency(one: Stale) -> tuple[bool, int, float]:
        return not one.edited, 0 if one.edited else min(map(spread.__getitem__, causes[one.edge])), seconds[one.edge]

    return sorted(stale, key=urgency)


def expected_seconds(tree: BuildTree, inventory: Inventory) -> dict[Edge, float]:
    usual = median([entry.seconds for entry in inventory.objects.values()] or [0])
    entries = {edge: inventory.objects.get(tree.name(output)) for output, edge in tree.graph.objects.items()}
    return {edge: entry.seconds if entry else usual for edge, entry in entries.items()}


def _is_edited(causes: Collection[str]) -> bool:
    return any(cause == "new" or cause.endswith(SOURCES) for cause in causes)


def _causes(tree: BuildTree, inventory: Inventory) -> dict[Edge, set[str]]:
    names = inventory.names
    changed = {name for name, digest in inventory.digests.items() if tree.digest(name) != digest}
    # A new file may hide one of the same name further along the search path.
    added = {base_name(name) for name in tree.files if name not in inventory.digests}
    differing = added | set(map(base_name, changed))
    as_input = {
        number: name if name in changed else f"shadow of {base_name(name)}/"
        for number, name in enumerate(names)
        if name in changed or (name in inventory.digests and base_name(name) in added)
    }
    causes: dict[Edge, set[str]] = {}
    for output, edge in tree.graph.objects.items():
        if (entry := inventory.objects.get(tree.name(output))) is None:
            causes[edge] = {"new"}
            continue
        found = causes[edge] = {as_input[number] for number in as_input.keys() & entry.inputs}
        found |= {f"namesake of {names[number]}/" for number in entry.watched if names[number] in differing}
        found |= {"command"} if tree.command(edge) != entry.command else set()
        found |= {"environment"} if tree.environment != inventory.environment else set()
        found |= set() if entry.all_inputs_known else {"unknown inputs"}
    return causes
