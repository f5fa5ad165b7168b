"""Every command that a build would run, worked out with no network and no engine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from pipeline.config.pins import Patch, Source
from pipeline.executors.base import Step, container_path, expand
from pipeline.patches.patching import verify_checksums
from pipeline.plan.cells import Cell
from pipeline.plan.expand import needed_by
from pipeline.recipes import recipe_of
from pipeline.redaction import without_credentials
from pipeline.run.build import BuildRequest
from pipeline.runtime.context import Context
from pipeline.stages.compile import job_for
from pipeline.stages.test import suite_job
from pipeline.suites.running import planned_steps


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
    def shown(name: str, steps: Sequence[Step]) -> Iterator[Action]:
        return (_action(name, step, cell, on_host=context.toolchains.kind(cell) == "host") for step in steps)

    for name, component in cell.components.items():
        recipe, jobs = recipe_of(component), context.resources.jobs(component, side_by_side)
        job = job_for(context.store.root, request.matrix.name, cell, name, component.source.commit, jobs)
        job = replace(job, needs={need: Path(f"<{need}>") for need in needed_by(cell, component.needs)})
        yield Action(component=name, stage="fetch", note=_pin(component.source))
        yield from _patches(name, component.patches, "before-hipify")
        yield from shown(name, recipe.hipify(job))
        yield from _patches(name, component.patches, "after-hipify")
        yield from shown(name, recipe.configure(job) + recipe.build(job))
        for suite_name, suite in cell.suites.items():
            if suite.component == name and request.test:
                testing = suite_job(context.store.root, request.matrix.name, cell, name, job.needs, Path("<artifacts>"))
                setup = recipe.test_setup(testing, suite.requirements)
                yield from shown(name, setup.steps)
                yield from shown(name, planned_steps(testing.folders, setup.env, setup.python, cell, suite_name, suite))


def _pin(source: Source) -> str:
    where = source.repository or source.url or source.file or source.path
    version = source.commit or source.sha256
    return without_credentials(str(where)) + (f" at {version}" if version else "")


def _patches(name: str, patches: Sequence[Patch], stage: str) -> Iterator[Action]:
    return (Action(component=name, stage="patch", note=patch.name) for patch in patches if patch.stage == stage)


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
