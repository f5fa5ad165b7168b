"""Which files of a prepared source differ from its pin, and which objects are made from them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from pipeline.config.matrix import Component, Matrix
from pipeline.config.pins import Source
from pipeline.errors import BadInput, MachineError
from pipeline.inventory.includes import Includes
from pipeline.inventory.ninja import Edge, closure
from pipeline.inventory.tree import BuildTree
from pipeline.plan.expand import needed_by, plan_cells, requested
from pipeline.record.folder import RunFolder
from pipeline.sources.overrides import repository_of
from pipeline.stages.base import Task
from pipeline.stages.cell_work import CellWork
from pipeline.stages.driver import prepare_cells
from pipeline.stages.fetch import fetched


@dataclass(frozen=True)
class Differences:
    files: Collection[str] = ()  # changed, added or removed
    problem: str = ""  # why the pin could not be compared


def differences_from_pin(task: Task, written: Matrix) -> Differences:
    """Both sides are hipified. `written` is the matrix without `--source` and the like."""
    work, files = task.work, set[str]()
    cell = next(cell for cell in requested(plan_cells(written), work.cell.components) if cell.id == work.cell.id)
    pinned = cell.components[task.name]
    try:
        references = [pinned.model_copy(update={"patches": [], "source": _committed(work, pinned)})]
        if {patch.name for patch in pinned.patches} - {patch.name for patch in task.component.patches}:
            references.append(pinned)  # the files of a patch that is left out have changed too
        for reference in references:
            files.update(work.context.trees.changed(_prepared(task, reference), task.tree))
    except (BadInput, MachineError) as error:
        files.update(file for patch in task.record.patches for file in patch.files)
        return Differences(files, f"its pin could not be compared, so only patched files count as changed: {error}")
    return Differences(files)


def _committed(work: CellWork, component: Component) -> Source:
    """The pin of a working folder is its last commit."""
    source = component.source
    if source.path and (repository := repository_of(source)):
        record = fetched(work.context, component)
        if record.commit and record.uncommitted:
            return Source(repository=repository, commit=record.commit, submodules=source.submodules)
    return source


def _prepared(task: Task, component: Component) -> str:
    """The tree that the cell would have with `component` in the place of the task's."""
    work = task.work
    if component == task.component:
        return task.tree
    components = {name: work.cell.components[name] for name in needed_by(work.cell, [task.name])}
    cell = replace(work.cell, components=components | {task.name: component}, suites={})
    other = CellWork(work.context, work.matrix, cell, RunFolder(task.folder / "pin"), purpose=work.purpose)
    prepare_cells(work.context, [other])
    if other.stopped:
        findings = other.components[task.name].findings
        raise other.fault or BadInput(findings[0].message if findings else "it could not be prepared")
    return str(other.components[task.name].tree)


def objects_behind(tree: BuildTree, names: Collection[str], edges: Sequence[Edge]) -> dict[Edge, str]:
    """The objects that may include one of these files, and which. Those with the fewest includes between go first."""
    includes, included_by = Includes(tree), defaultdict[str, list[str]](list)
    gone = {name.rpartition("/")[2].lower(): name for name in names if tree.read(name) is None}
    starts = {
        edge: [tree.name(edge.inputs[0]), *(file for _, files in includes.of_command(edge.command) for file in files)]
        for edge in edges
    }

    def read_includes(file: str) -> Iterator[str]:
        for base, files in includes.of_file(file, tree.read(file) or b""):
            for other in [*files, *([gone[base]] if base in gone else [])]:
                included_by[other].append(file)
                yield other

    closure((file for files in starts.values() for file in files), read_includes)
    reached = {name: (0, name) for name in sorted(names)}
    queue = list(reached)
    for file in queue:
        for user in included_by[file]:
            if user not in reached:
                reached[user] = (reached[file][0] + 1, reached[file][1])
                queue.append(user)
    nearest = {edge: min((reached[f] for f in files if f in reached), default=None) for edge, files in starts.items()}
    found = {edge: near for edge, near in nearest.items() if near}
    return {edge: found[edge][1] for edge in sorted(found, key=found.__getitem__)}
