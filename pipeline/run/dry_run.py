"""Every command that a build would run, worked out with no network and no engine."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from pipeline.executors.base import Step, container_path, expand
from pipeline.patches.patching import verify_checksums
from pipeline.plan.cells import Cell
from pipeline.record.folder import RunFolder
from pipeline.redaction import without_credentials
from pipeline.run.build import BuildRequest
from pipeline.runtime.context import Context
from pipeline.stages.base import Task
from pipeline.stages.cell_work import CellWork, Product
from pipeline.stages.order import STAGES, configure_stages, stages_of


class Action(Struct, kw_only=True):
    component: str
    stage: str
    note: str = ""
    argv: list[str] = []
    cwd: str = ""
    env: dict[str, str] = {}
    path: list[str] = []


class CellActions(Struct, kw_only=True):
    id: str
    axes: dict[str, str]
    targets: list[str]
    toolchain: str
    actions: list[Action]


def dry_run(context: Context, request: BuildRequest) -> list[CellActions]:
    cells = request.selected()
    verify_checksums([patch for component in request.matrix.components.values() for patch in component.patches])
    return [
        CellActions(
            id=cell.id,
            axes=dict(cell.axes),
            targets=list(cell.targets),
            toolchain=_toolchain(context, cell),
            actions=list(_actions(context, request, cell, context.resources.side_by_side(cells))),
        )
        for cell in cells
    ]


def _toolchain(context: Context, cell: Cell) -> str:
    toolchain = cell.toolchain
    if context.toolchains.kind(cell) == "host":
        return f"on a {toolchain.builds_on} host" + (f", after '{toolchain.setup}'" if toolchain.setup else "")
    return f"in {toolchain.image or f'the image of {toolchain.dockerfile}'}"


def _actions(context: Context, request: BuildRequest, cell: Cell, side_by_side: int) -> Iterator[Action]:
    work = CellWork(context, request.matrix, cell, RunFolder(Path("<run>")), side_by_side=side_by_side)
    work.products = {name: Product("", partial(Path, f"<{name}>")) for name in cell.components}
    on_host = context.toolchains.kind(cell) == "host"
    stages = [stage for stage in STAGES if request.test or stage.phase != "test"]
    if request.until:
        stages = stages_of("prepare") + configure_stages()
    for name in cell.components:
        for stage in stages:
            for item in stage.plan(Task(work, name)):
                if isinstance(item, str):
                    yield Action(component=name, stage=stage.name.removesuffix("-hipified"), note=item)
                else:
                    yield _action(name, item, cell, on_host=on_host)


def _action(component: str, step: Step, cell: Cell, *, on_host: bool) -> Action:
    windows = cell.toolchain.builds_on == "windows"
    values = {"jobs": str(step.jobs)} | {
        name: str(folder.path) if on_host else container_path(name, windows=windows)
        for name, folder in step.folders.items()
    }
    return Action(
        component=component,
        stage=step.name,
        note="with the network" if step.network else "",
        argv=[without_credentials(expand(word, values)) for word in step.argv],
        cwd=expand(step.cwd, values),
        env={name: without_credentials(expand(value, values)) for name, value in step.env.items()},
        path=[expand(entry, values) for entry in step.path],
    )
