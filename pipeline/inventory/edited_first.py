"""Lets a build meet an error in an edited file at its start."""

from pathlib import Path

from pipeline.errors import BadInput
from pipeline.executors.base import Executor, Step
from pipeline.inventory.ninja import NinjaGraph
from pipeline.inventory.stale import stale_objects
from pipeline.inventory.tree import BuildTree
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job
from pipeline.record.inventory import read_inventory

_LONGEST_LINE = 24_000  # Windows takes 32,767 characters


def edited_first(executor: Executor, job: Job, graph: NinjaGraph | None, baseline: Path) -> list[Step]:
    """Steps that have the build's own Ninja make those objects, so nothing is made twice or differently."""
    recipe = recipe_of(job.component)
    if not (graph and recipe.incremental and baseline.is_file()):
        return []
    try:
        inventory, tree = read_inventory(baseline), BuildTree(executor, job, graph)
    except BadInput:
        return []
    edited = [one.edge for one in stale_objects(tree, inventory) if one.edited and not inventory.problem]
    # A source that is still to be generated only looks edited.
    outputs = [edge.output for edge in edited if not tree.graph.makers(edge.inputs[:1])]
    while sum(map(len, outputs)) + len(outputs) > _LONGEST_LINE:
        outputs.pop()
    return [recipe.command(job, "build", "ninja", "-C", tree.graph.seen, "-j", "${jobs}", *outputs)] if outputs else []
