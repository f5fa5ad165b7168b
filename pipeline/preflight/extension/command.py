"""`preflight` with no inventory: torch extensions, compiled against the headers of a torch wheel."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from msgspec import structs

from pipeline.config.gpus import resolve_gpu
from pipeline.config.matrix import Axes, Component, Matrix, wheel_project
from pipeline.config.pins import Source
from pipeline.errors import BadInput
from pipeline.patches.patching import verify_checksums
from pipeline.plan.cells import Cell
from pipeline.plan.expand import needed_by, plan_cells, select
from pipeline.preflight.command import RECORD, PreflightResult, cell_prediction, log_folder, overall_verdict, unprepared
from pipeline.preflight.examine import ComponentResult
from pipeline.preflight.extension.check import Extension, check_extensions
from pipeline.preflight.extension.toolchain import ExtensionToolchain, open_toolchain, pins
from pipeline.recipes import recipe_of
from pipeline.recipes.job import workspace
from pipeline.record.findings import Finding, Location, merge_findings
from pipeline.record.folder import write_json
from pipeline.record.preflight import CellPrediction, ComponentPrediction, Preflight
from pipeline.record.run import Run
from pipeline.record.source_notes import source_notes
from pipeline.report.progress import Progress
from pipeline.runtime.context import Context
from pipeline.sources.overrides import named_source
from pipeline.stages.cell_work import CellWork
from pipeline.stages.driver import prepare_cells
from pipeline.stages.order import stages_of

_RECIPE = "torch-extension"
_NAME = "extension"


@dataclass(frozen=True, kw_only=True)
class ExtensionRequest:
    matrix: Matrix
    cells: Sequence[str] = ()  # globs
    components: Sequence[str] = ()
    torch: str | None = None  # a wheel or an installation, in the pinned wheel's place
    project: Path | None = None  # if the matrix was made for it
    budget: float | None = None  # seconds for all the compiling
    out: Path | None = None
    arguments: list[str] = field(default_factory=list)  # of this command, without its cells

    def selected(self) -> list[Cell]:
        return select(plan_cells(self.matrix), self.cells, self.components)


def matrix_for(project: Path, gpus: Sequence[str]) -> Matrix:
    """A cell for each target or family."""
    if not project.exists():
        raise BadInput("does not exist; --extension takes the folder that holds setup.py, or an sdist", project)
    if project.is_dir() and not (project / "setup.py").is_file():
        raise BadInput("has no setup.py; --extension takes the folder that holds it", project)
    try:
        names = [resolve_gpu(word, {})[0] for gpu in gpus for word in gpu.replace(";", ",").split(",") if word.strip()]
    except ValueError as error:
        raise BadInput(f"--target: {str(error).partition(' (a new one')[0]}") from error
    if not names or any(name.startswith("sm_") for name in names):
        raise BadInput("--extension needs --target with AMD targets or families, such as gfx942 or gfx110X-all")
    component = Component(recipe="torch-extension", source=Source(path=project.resolve()))
    axes = Axes.model_validate({"gpu": names})
    return pins().model_copy(update={"name": _NAME, "matrix": axes, "components": {_NAME: component}, "cells": []})


def preflight_extensions(context: Context, request: ExtensionRequest, progress: Progress) -> PreflightResult:
    began, matrix, cells = time.monotonic(), request.matrix, request.selected()
    if not any(cell.components[name].recipe == _RECIPE for cell in cells for name in _asked(request, cell)):
        raise BadInput("preflight needs --inventory RUN, the folder of an earlier build, for all but torch extensions")
    verify_checksums([patch for component in matrix.components.values() for patch in component.patches])
    torch = _named_torch(context, request.torch)
    folder = log_folder(request.out or _clear_of_project(context, request.project), matrix.name, [])
    works = [
        CellWork(context, matrix, _only_checkable(request, c), folder, partial(progress.stage, c.id)) for c in cells
    ]
    # An extension hipifies itself, so both stages of its patches come before setup.py, as in a build.
    prepare_cells(context, works, [stage for stage in stages_of("prepare") if not stage.uses_toolchain])
    has_gpu = request.project is not None  # a matrix builds where there is none
    extensions = [
        Extension(
            work.cell, name, str(part.tree), work.output, _toolchain(work, torch or _built_against(cell, name)), has_gpu
        )
        for cell, work in zip(cells, works, strict=True)
        if not work.stopped
        for name, part in work.components.items()
    ]
    checked = check_extensions(context, matrix.name, extensions, request.budget)
    results = {(each.cell.id, each.name): result for each, result in zip(extensions, checked, strict=True)}
    predictions = [_prediction(request, cell, work, results) for cell, work in zip(cells, works, strict=True)]
    for prediction in predictions:
        progress.finish(prediction.id, prediction.verdict.replace("-", " "))
    findings = _merged(request, cells, [finding for result in results.values() for finding in result.findings])
    record = Preflight(
        verdict=overall_verdict(predictions),
        matrix=matrix.name,
        inventory=None,
        folder=str(folder.path),
        seconds=round(time.monotonic() - began, 3),
        cells=predictions,
        findings=findings,
        notes=[*source_notes(work.record for work in works), *_notes(extensions)],
    )
    write_json(folder.path / RECORD, record)
    run = Run(matrix=matrix.name, inputs="", started="", cells=[work.record for work in works], findings=findings)
    return PreflightResult(record, run, [work.fault for work in works if work.fault])


def _named_torch(context: Context, given: str | None) -> Source | None:
    return named_source(context.trees, given, "--torch") if given else None


def _clear_of_project(context: Context, project: Path | None) -> Path | None:
    """Logs go under the current folder, unless that is the project's."""
    if project and Path.cwd().is_relative_to(project.resolve()):
        return workspace(context.store.root, "extension-logs", str(project.resolve()))
    return None


def _asked(request: ExtensionRequest, cell: Cell) -> list[str]:
    """Not what they need: here an extension needs nothing."""
    named = [name for name in cell.components if name in request.components]
    return named or [name for name, component in cell.components.items() if recipe_of(component).compiles]


def _obstacle(cell: Cell, name: str) -> str | None:
    if cell.components[name].recipe != _RECIPE:
        return "only a torch extension can be checked without --inventory"
    if (cell.system, cell.backend) != ("linux", "rocm"):
        return "without --inventory, an extension can be checked only for ROCm on Linux"
    return None


def _only_checkable(request: ExtensionRequest, cell: Cell) -> Cell:
    names = [name for name in _asked(request, cell) if not _obstacle(cell, name)]
    return replace(cell, components={name: cell.components[name] for name in names}, suites={})


def _built_against(cell: Cell, name: str) -> Source | None:
    """The matrix's own torch, if that is a wheel already."""
    sources = (cell.components[need].source for need in needed_by(cell, [name]))
    return next((source for source in sources if wheel_project(source) == "torch"), None)


def _toolchain(work: CellWork, torch: Source | None) -> ExtensionToolchain:
    return work.context.once(
        ("extension toolchain", torch and torch.model_dump_json()), lambda: open_toolchain(work, torch)
    )


def _prediction(
    request: ExtensionRequest, cell: Cell, work: CellWork, results: dict[tuple[str, str], ComponentResult]
) -> CellPrediction:
    """Also enters in `results` the components that did not get as far as their check."""
    parts = []
    for name in _asked(request, cell):
        if obstacle := _obstacle(cell, name):
            results[cell.id, name] = ComponentResult("incomplete", [obstacle])
        elif work.stopped:
            stopped = results[cell.id, name] = unprepared(work, name)
            stopped.findings = [structs.replace(each, cells=[cell.id], component=name) for each in stopped.findings]
        result = results[cell.id, name]
        parts.append(
            ComponentPrediction(name=name, verdict=result.verdict, reasons=result.reasons, checked=result.checked)
        )
    return cell_prediction(work.record, parts)


def _merged(request: ExtensionRequest, cells: Sequence[Cell], findings: Sequence[Finding]) -> list[Finding]:
    """gcc and clang word one fault in a header differently, so a line of the project counts as one finding."""
    ids: dict[tuple[str | None, Location], str] = {}
    for finding in findings:
        if finding.location and finding.location.line:
            finding.id = ids.setdefault((finding.component, finding.location), finding.id)
    gpus = {cell.id: cell.axes.get("gpu", "") for cell in cells}
    merged = merge_findings(findings)
    for finding in merged:
        first = finding.cells[0]
        where = (
            ["--target", gpus[first]] if request.project else ["--component", str(finding.component), "--cell", first]
        )
        finding.reproduce = ["rocm-pipeline", "preflight", *request.arguments, *where]
    return merged


def _notes(extensions: Sequence[Extension]) -> list[str]:
    versions = dict.fromkeys((each.captured.torch, each.captured.hip) for each in extensions if each.objects)
    return [f"Compiled, not linked, with the headers of torch {torch} and HIP {hip}." for torch, hip in versions]
