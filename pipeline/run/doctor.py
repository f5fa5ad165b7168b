"""`doctor`: what this machine has, and so which cells it can build and test."""

import shutil
from collections.abc import Sequence

from msgspec import Struct

from pipeline.config.pins import Source
from pipeline.errors import PipelineError
from pipeline.executors.gpus import Gpu, detect_gpus
from pipeline.plan.cells import Cell
from pipeline.record.suites import Status
from pipeline.redaction import without_credentials
from pipeline.runtime.context import Context
from pipeline.sources.reach import check_reachable
from pipeline.suites.gates import unmet_gate

_AT_ONCE = 8


class Check(Struct):
    name: str
    ok: bool
    detail: str


class CellSupport(Struct):
    id: str
    required: bool
    cannot_build: str | None
    suites: dict[str, str | None]  # why each cannot run here


class Examination(Struct):
    checks: list[Check]
    gpus: list[Gpu]
    cells: list[CellSupport]


def examine(context: Context, cells: Sequence[Cell]) -> Examination:
    sources = {_label(part.source): part.source for cell in cells for part in cell.components.values()}
    reached = context.each(lambda label: _source(context, label, sources[label]), sources, _AT_ONCE)
    gpus, by_label = detect_gpus(), dict(zip(sources, reached, strict=True))
    context.store.root.mkdir(parents=True, exist_ok=True)
    free, resources = shutil.disk_usage(context.store.root).free, context.resources
    hungriest = max(part.memory_per_job for cell in cells for part in cell.components.values())
    checks = [
        *([_engine()] if any(context.toolchains.kind(cell) == "docker" for cell in cells) else []),
        Check("git", bool(git := shutil.which("git")), git or "not on PATH"),
        Check("disk", free >= 5 * 2**30, f"{free / 2**30:.0f} GiB free for the cache in {context.store.root}"),
        Check("memory", resources.memory >= hungriest, f"{resources.memory / 2**30:.0f} GiB, {resources.cores} cores"),
        *reached,
    ]
    return Examination(checks, gpus, [_prediction(context, cell, by_label, gpus) for cell in cells])


def _label(source: Source) -> str:
    return without_credentials(str(source.repository or source.url or source.file or source.path))


def _engine() -> Check:
    from pipeline.executors.engine import connect

    try:
        version = connect().version()
    except PipelineError as refusal:
        return Check("engine", False, str(refusal))
    return Check("engine", True, f"Docker {version['Version']}, {version['Os']} containers")


def _source(context: Context, label: str, source: Source) -> Check:
    try:
        return Check("source", True, f"{label}: {check_reachable(context.trees, source)}")
    except PipelineError as refusal:
        return Check("source", False, str(refusal))


def _host_fault(context: Context, cell: Cell) -> str | None:
    """A build would stop at the same `setup` or `versions`. An image is not asked, since it may not exist yet."""
    try:
        if context.toolchains.kind(cell) == "host":
            context.toolchains.described(cell)
    except PipelineError as refusal:
        return str(refusal)
    return None


def _prediction(context: Context, cell: Cell, sources: dict[str, Check], gpus: Sequence[Gpu]) -> CellSupport:
    try:
        obstacle, system = context.toolchains.obstacle(cell), context.toolchains.system(cell)
    except PipelineError:
        return CellSupport(cell.id, cell.required, "no Docker engine", dict.fromkeys(cell.suites, "no Docker engine"))
    obstacle = obstacle or _host_fault(context, cell)
    lost = [name for name, part in cell.components.items() if not sources[_label(part.source)].ok]
    earlier: dict[str, Status] = dict.fromkeys(cell.suites, "passed")
    suites = {
        name: obstacle or unmet_gate(cell, suite, gpus=gpus, system=system, earlier=earlier)
        for name, suite in cell.suites.items()
    }
    unreachable = f"the source of {lost[0]} is out of reach" if lost else None
    return CellSupport(cell.id, cell.required, obstacle or unreachable, suites)
