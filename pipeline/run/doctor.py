"""`doctor`: what this machine has, and so which cells it can build and test."""

import shutil
from collections.abc import Sequence

from msgspec import Struct

from pipeline.config.pins import DependentSource, Source
from pipeline.errors import PipelineError
from pipeline.executors.gpus import Gpu, detect_gpus
from pipeline.plan.cells import Cell
from pipeline.recipes.job import SCRIPTS
from pipeline.record.suites import Status
from pipeline.redaction import without_credentials
from pipeline.runtime.context import Context
from pipeline.sources.reach import check_reachable
from pipeline.suites.gates import unmet_gate

_AT_ONCE = 8


class MachineCheck(Struct):
    name: str
    ok: bool
    detail: str


class CellSupport(Struct):
    id: str
    required: bool
    cannot_build: str | None
    suites: dict[str, str | None]  # why each cannot run here


class Examination(Struct):
    checks: list[MachineCheck]
    gpus: list[Gpu]
    cells: list[CellSupport]


def examine(context: Context, cells: Sequence[Cell]) -> Examination:
    sources = {_label(part.source): part.source for cell in cells for part in cell.components.values()}
    reached = context.each(lambda label: _source(context, label, sources[label]), sources, _AT_ONCE)
    gpus, by_label = detect_gpus(), dict(zip(sources, reached, strict=True))
    context.store.root.mkdir(parents=True, exist_ok=True)
    free, resources = shutil.disk_usage(context.store.root).free, context.resources
    per_job = max(part.memory_per_job for cell in cells for part in cell.components.values())
    in_docker = [cell for cell in cells if context.toolchains.kind(cell) == "docker"]
    engine = _engine(context, in_docker) if in_docker else None
    checks = [
        *([engine] if engine else []),
        MachineCheck("git", bool(git := shutil.which("git")), git or "not on PATH"),
        MachineCheck("disk", free >= 5 * 2**30, f"{free / 2**30:.0f} GiB free for the cache in {context.store.root}"),
        MachineCheck(
            "memory", resources.memory >= per_job, f"{resources.memory / 2**30:.0f} GiB, {resources.cores} cores"
        ),
        *reached,
    ]
    return Examination(checks, gpus, [_support(context, cell, by_label, engine, gpus) for cell in cells])


def _label(source: Source) -> str:
    if isinstance(source, DependentSource):
        return f"{source.component}, pinned by {_label(source.torch)}"
    return without_credentials(str(source.repository or source.url or source.file or source.path))


def _engine(context: Context, cells: Sequence[Cell]) -> MachineCheck:
    from pipeline.executors import engine_checks
    from pipeline.executors.engine import connect, engine_errors, inspect_image
    from pipeline.executors.engine_setup import EngineSetup
    from pipeline.images.dockerfile import image_tag
    from pipeline.images.host_layer import HostSettings

    on_linux = {cell.toolchain_name: cell for cell in cells if cell.toolchain.builds_on == "linux"}.values()
    testing = [context.toolchains.for_tests(cell) for cell in on_linux if cell.toolchain.test_image]
    try:
        with engine_errors("asking for its version"):
            client = connect()
            version = client.version()
            detail = f"Docker {version['Version']}, {version['Os']} containers"
            if version["Os"] != "linux":
                return MachineCheck("engine", True, detail)
            setup = EngineSetup.of(client)
            engine_checks.check_version(client)
            engine_checks.check_mounts(client, context.store.root, [SCRIPTS])
            for toolchain in (cell.toolchain for cell in (*on_linux, *testing)):
                tag = image_tag(toolchain.dockerfile, toolchain.args) if toolchain.dockerfile else toolchain.image
                if image := inspect_image(client, str(tag)):
                    engine_checks.check_start(client, image["Id"], context.store.root)
                elif toolchain.dockerfile and not toolchain.registry:
                    engine_checks.check_loopback(setup, HostSettings.read().addresses)
    except PipelineError as error:
        return MachineCheck("engine", False, str(error))
    memory = f"{setup.memory_limit / 2**30:.0f} GiB" if setup.memory_limit else "any memory (it cannot limit that)"
    processes = f"{setup.process_limit:,} processes" if setup.process_limit else "any processes (it cannot limit them)"
    return MachineCheck("engine", True, f"{', '.join([detail, *setup.names])}; a step may use {memory} and {processes}")


def _source(context: Context, label: str, source: Source) -> MachineCheck:
    try:
        return MachineCheck("source", True, f"{label}: {check_reachable(context.trees, source)}")
    except PipelineError as error:
        return MachineCheck("source", False, str(error))


def _host_fault(context: Context, cell: Cell) -> str | None:
    """Runs a host toolchain's `setup` and `versions` as a build would. An image may not exist yet, so it is skipped."""
    try:
        if context.toolchains.kind(cell) == "host":
            context.toolchains.described(cell)
    except PipelineError as error:
        return str(error)
    return None


def _support(
    context: Context, cell: Cell, sources: dict[str, MachineCheck], engine: MachineCheck | None, gpus: Sequence[Gpu]
) -> CellSupport:
    try:
        obstacle, system = context.toolchains.obstacle(cell), context.toolchains.system(cell)
    except PipelineError:
        return CellSupport(cell.id, cell.required, "no Docker engine", dict.fromkeys(cell.suites, "no Docker engine"))
    if engine and not engine.ok and context.toolchains.kind(cell) == "docker":
        obstacle = obstacle or "the Docker engine failed its check"
    obstacle = obstacle or _host_fault(context, cell)
    lost = [name for name, part in cell.components.items() if not sources[_label(part.source)].ok]
    earlier: dict[str, Status] = dict.fromkeys(cell.suites, "passed")
    suites = {
        name: obstacle or unmet_gate(cell, suite, gpus=gpus, system=system, earlier=earlier)
        for name, suite in cell.suites.items()
    }
    unreachable = f"the source of {lost[0]} is out of reach" if lost else None
    return CellSupport(cell.id, cell.required, obstacle or unreachable, suites)
