"""Shares stale objects out among runners, and notes what a merge needs to know of each runner's part."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from pipeline.inventory.ninja import Edge
from pipeline.preflight.objects import PreflightObjects
from pipeline.record.inventory import CompiledSymbols, ObjectSymbols, read_compiled_symbols, write_inventory
from pipeline.record.preflight import ShardPart
from pipeline.store.digests import digest

SYMBOLS = "compiled-symbols.json.zst"  # in a shard's folder of the component
_SHARED = ("weak", "comdat")


def plan_of(objects: PreflightObjects, inputs: str) -> str:
    """Equal on runners that had the same inputs and found the same objects stale."""
    return digest(inputs, sorted(objects.tree.name(one.edge.output) for one in objects.stale))


def shares(objects: PreflightObjects, count: int) -> list[set[Edge]]:
    """Of about equal cost. Every shard compiles the rest: edited files, and objects that can have no stub."""
    rest = (one.edge for one in objects.stale if not one.edited and one.edge not in objects.indispensable)
    edges = [edge for edge in rest if objects.shapes[edge]]
    edges.sort(key=lambda edge: (-objects.seconds[edge], edge.output))
    return [set(edges[number::count]) for number in range(count)]


def save_symbols(objects: PreflightObjects, plan: str, folder: Path) -> None:
    compiled = (one.edge for one in objects.stale if one.edge in objects.real)
    shapes = {objects.tree.name(edge.output): shape for edge in compiled if (shape := objects.shapes[edge])}
    write_inventory(folder / SYMBOLS, CompiledSymbols(plan=plan, objects=shapes))


def load_symbols(folders: Sequence[Path], plan: str) -> dict[str, ObjectSymbols[str]]:
    """Those of the shards that followed this plan."""
    saved = [read_compiled_symbols(folder / SYMBOLS) for folder in folders if (folder / SYMBOLS).is_file()]
    return {name: shape for one in saved if one and one.plan == plan for name, shape in one.objects.items()}


def shard_part(
    objects: PreflightObjects, parts: Sequence[set[Edge]], number: int, plan: str, *, linked: bool
) -> ShardPart:
    tree, shared_out = objects.tree, set[Edge]().union(*parts)
    old = {
        edge: objects.inventory.shape_of(tree.name(edge.output)) for edge in shared_out.difference(objects.unchecked)
    }
    changed = {edge: shape for edge, shape in old.items() if shape and shape != objects.shapes[edge]}
    stale = {one.edge for one in objects.stale}
    own, common = parts[number - 1] - set(objects.unchecked), stale - shared_out - set(objects.unchecked)
    part = ShardPart(
        number=number,
        count=len(parts),
        plan=plan,
        own_compiled=len(own),
        common_compiled=len(common),
        own_seconds=objects.cost(own),
        common_seconds=objects.cost(common),
        stale_seconds=objects.cost(stale),
        stale=len(stale),
        linked=linked,
        changed=sorted(tree.name(edge.output) for edge in changed),
    )
    _compare_symbols(objects, changed, part)
    return part


def _compare_symbols(objects: PreflightObjects, changed: Mapping[Edge, ObjectSymbols[str]], part: ShardPart) -> None:
    """Links that each succeed with a part of the new objects succeed with all, if no change can bear on another."""
    if not changed:
        return
    archived = {edge for link in objects.graph.links if link.is_archive for edge in objects.inside(link)}
    wanted = {name for shape in objects.shapes.values() if shape for _, name in _pairs(shape.needed)}
    in_archives = {name for edge in archived if (shape := objects.shapes[edge]) for _, name in _pairs(shape.defined)}
    gained, lost = set[str](), set[str]()
    for edge, old in changed.items():
        if not (new := objects.shapes[edge]) or edge in archived:
            part.entangled = True
            continue
        needs, definitions = (
            set(_pairs(getattr(old, s))) ^ set(_pairs(getattr(new, s))) for s in ("needed", "defined")
        )
        part.entangled |= (
            (old.kernels, old.directives) != (new.kernels, new.directives)
            or any(name in in_archives for _, name in needs)  # it decides which members the linker takes
            or any(name in wanted or not traits.startswith(_SHARED) for traits, name in definitions)
        )
        gained.update(name for _, name in needs.intersection(_pairs(new.needed)))
        lost.update(name for _, name in definitions.intersection(_pairs(old.defined)))
    part.newly_needed, part.no_longer_defined = sorted(gained), sorted(lost)


def _pairs(groups: Mapping[str, Collection[str]]) -> Iterator[tuple[str, str]]:
    return ((traits, name) for traits, names in groups.items() for name in names)
