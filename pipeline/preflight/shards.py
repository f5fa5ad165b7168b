"""Shares stale objects out among runners, and notes what a merge needs to know of each runner's part."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pipeline.inventory.ninja import Edge
from pipeline.inventory.object_symbols import each_symbol
from pipeline.preflight.objects import PreflightObjects
from pipeline.preflight.stub_objects import SHARED
from pipeline.record.inventory import CompiledSymbols, ObjectSymbols, read_compiled_symbols, write_inventory
from pipeline.record.preflight import ShardPart
from pipeline.store.digests import digest

SYMBOLS = "compiled-symbols.json.zst"  # in a shard's folder of the component


def plan_of(objects: PreflightObjects, inputs: str) -> str:
    """Equal on runners that had the same inputs and found the same objects stale."""
    return digest(inputs, sorted(objects.tree.name(one.edge.output) for one in objects.stale))


def shares(objects: PreflightObjects, count: int) -> list[set[Edge]]:
    """Splits the stale objects by cost. Edited files and objects with no stub are left out: all shards compile them."""
    rest = (one.edge for one in objects.stale if not one.edited and one.edge not in objects.without_stub)
    edges = [edge for edge in rest if objects.shapes[edge]]
    edges.sort(key=lambda edge: (-objects.seconds[edge], edge.output))
    return [set(edges[number::count]) for number in range(count)]


def save_symbols(objects: PreflightObjects, plan: str, folder: Path) -> None:
    compiled = (one.edge for one in objects.stale if one.edge in objects.real)
    shapes = {objects.tree.name(edge.output): shape for edge in compiled if (shape := objects.shapes[edge])}
    write_inventory(folder / SYMBOLS, CompiledSymbols(plan=plan, objects=shapes))


def load_symbols(folders: Sequence[Path], plan: str) -> dict[str, ObjectSymbols[str]]:
    """The symbols that shards saved, if they followed this plan."""
    saved = [read_compiled_symbols(folder / SYMBOLS) for folder in folders if (folder / SYMBOLS).is_file()]
    return {name: shape for one in saved if one and one.plan == plan for name, shape in one.objects.items()}


def shard_part(
    objects: PreflightObjects, parts: Sequence[set[Edge]], number: int, plan: str, *, linked: bool
) -> ShardPart:
    tree, shared_out, stale = objects.tree, set[Edge]().union(*parts), {one.edge for one in objects.stale}
    compiled = stale.difference(objects.unchecked)
    own, common = compiled & parts[number - 1], compiled - shared_out
    old = {edge: objects.inventory.shape_of(tree.name(edge.output)) for edge in compiled & shared_out}
    changed = {edge: shape for edge, shape in old.items() if shape and shape != objects.shapes[edge]}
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
    """Notes in `part` whether these symbol changes could break a link that also has another shard's changes."""
    if not changed:
        return
    wanted = {name for shape in objects.shapes.values() if shape for name, _ in each_symbol(shape.needed)}
    members = filter(None, map(objects.shapes.get, objects.archived))
    in_archives = {name for shape in members for name, _ in each_symbol(shape.defined)}
    gained, lost = set[str](), set[str]()
    for edge, old in changed.items():
        if not (new := objects.shapes[edge]) or edge in objects.archived:
            part.entangled = True
            continue
        needs = set(each_symbol(old.needed)) ^ set(each_symbol(new.needed))
        definitions = set(each_symbol(old.defined)) ^ set(each_symbol(new.defined))
        part.entangled |= (
            (old.kernels, old.directives) != (new.kernels, new.directives)
            or any(name in in_archives for name, _ in needs)  # it decides which members the linker takes
            or any(name in wanted or not traits.startswith(SHARED) for name, traits in definitions)
        )
        gained.update(name for name, _ in needs.intersection(each_symbol(new.needed)))
        lost.update(name for name, _ in definitions.intersection(each_symbol(old.defined)))
    part.newly_needed, part.no_longer_defined = sorted(gained), sorted(lost)
