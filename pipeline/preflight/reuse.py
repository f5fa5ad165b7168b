"""Puts back the generated files and tools of the inventory's build, where their inputs are the same."""

from collections.abc import Collection, Sequence

from pipeline.inventory.generator_inputs import Fingerprints
from pipeline.inventory.generators import prerequisites
from pipeline.inventory.kept_files import KeptFiles
from pipeline.inventory.ninja import Edge
from pipeline.inventory.stale import causes_of
from pipeline.inventory.tree import BuildTree
from pipeline.record.inventory import Inventory


def restore_unchanged(tree: BuildTree, inventory: Inventory, kept: KeptFiles, early: Sequence[Edge]) -> set[Edge]:
    """Returns the steps among `early` whose outputs are now in place."""
    if not (kept.present and inventory.steps and early):
        return set()
    same = _unchanged(tree, inventory, early)
    restored = {edge for edge in same if inventory.steps[tree.name(edge.output)].kept}
    names = _files(tree, inventory, restored)
    for name, content, mode in kept.read(names):
        tree.restore(name, content, mode)
    return restored


def _unchanged(tree: BuildTree, inventory: Inventory, early: Sequence[Edge]) -> set[Edge]:
    """A step is unchanged if its own inputs are, and so is every step before it."""
    fingerprints, same = Fingerprints(tree, inventory, tree.files), set()
    for edge in early:
        step = inventory.steps.get(tree.name(edge.output))
        if step and (edge.is_object or (step.fingerprint and step.fingerprint == fingerprints.of(edge, step))):
            same.add(edge)
    before = {edge: set(prerequisites(tree.graph, edge)) for edge in same}
    while True:
        objects = [edge for edge in same if edge.is_object]
        changed = set(causes_of(tree, inventory, objects, _files(tree, inventory, same)) if objects else ())
        changed |= {edge for edge in same if not before[edge] <= same}
        if not _has_side_files(tree, inventory, same):
            changed |= {edge for edge in same if inventory.steps[tree.name(edge.output)].wrote_side_files}
        if not changed:
            return same
        same -= changed


def _has_side_files(tree: BuildTree, inventory: Inventory, edges: Collection[Edge]) -> bool:
    """Undeclared outputs have no known generator, so they are restored only if no possible one runs again."""
    names = {tree.name(edge.output) for edge in edges}
    return all(name in names and step.kept for name, step in inventory.steps.items() if step.wrote_side_files)


def _files(tree: BuildTree, inventory: Inventory, edges: Collection[Edge]) -> set[str]:
    side = inventory.side_files if _has_side_files(tree, inventory, edges) else ()
    inside = (name for name in side if name.startswith(("${src}/", "${build}/")) and ".." not in name.split("/"))
    return {*inside, *(tree.name(output) for edge in edges for output in edge.outputs)}
