"""The preflight of one component of one cell."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from pipeline.inventory.ninja import Unlisted
from pipeline.inventory.tree import BuildTree, base_name
from pipeline.preflight.examine import ComponentResult, examine, failure
from pipeline.preflight.ninja_subset import Runner
from pipeline.preflight.stubbed_dependencies import takes_code
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job
from pipeline.record.audit import FileAudit
from pipeline.record.folder import AUDIT, read_json
from pipeline.record.inventory import Inventory
from pipeline.record.run import ComponentRecord
from pipeline.stages.audit import inspect_build
from pipeline.stages.compile import Compilation
from pipeline.store.entries import remove_folder

_CUT_SHORT = b"the build graph is incomplete"  # from scripts/extension_graph.py


def check_component(
    build: Compilation, inventory: Inventory, earlier: Path, budget: float, hollow: Collection[str]
) -> ComponentResult:
    """`build` is never run: it has a workspace that only preflights use.

    `earlier` is the component's old folder, and `hollow` the products that were linked from stand-ins.
    """
    context, executor = build.context, build.executor
    job = replace(build.job, needs={name: product.folder() for name, product in build.needs.items()})
    files = context.trees.files(build.prepared.tree)
    runner = Runner(context, executor, job, build.output, files)
    _empty(job)
    context.trees.checkout(build.prepared.tree, job.folders["src"].path)
    with executor.session():
        configured = runner.steps(recipe_of(job.component).configure(job))
        result = _examine(runner, inventory, earlier, budget, hollow) if configured.ok else failure(configured)
    record = ComponentRecord(name=job.name, recipe=job.component.recipe, status="not-run", findings=result.findings)
    inspect_build(executor, job, record, build.output, build.prepared.diffs, files)
    return result


def _empty(job: Job) -> None:
    """Stand-ins must never be taken for the objects of another source."""
    for name in ("build", "out"):
        remove_folder(job.folders[name].path)
    job.make_folders()


def _examine(
    runner: Runner, inventory: Inventory, earlier: Path, budget: float, hollow: Collection[str]
) -> ComponentResult:
    try:
        tree = BuildTree(runner.executor, runner.job)
    except Unlisted as reason:
        return ComponentResult("incomplete", [f"the build cannot be listed: {reason}"])
    log = runner.log("configure")
    if not tree.graph.objects or (log.is_file() and _CUT_SHORT in log.read_bytes()):
        return ComponentResult("incomplete", ["configuring it did not show all that it compiles"])
    for name, folder in runner.job.needs.items():
        if name in hollow and (how := takes_code(tree, folder)):
            return ComponentResult("incomplete", [f"not certain until {name} is built: {how}"])
    audits = read_json(earlier / AUDIT, list[FileAudit]) if (earlier / AUDIT).is_file() else []
    shipped = {base_name(file.path.replace("!", "/")) for file in audits}
    return examine(runner, tree, inventory, shipped, budget)
