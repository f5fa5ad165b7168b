"""`preflight` with no inventory. Extensions are compiled whole; anything else, as far as it differs from its pin."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from msgspec import structs

from pipeline.config.gpus import resolve_gpu
from pipeline.config.matrix import Axes, Component, Matrix, wheel_project
from pipeline.config.pins import Source
from pipeline.errors import BadInput, DamagedCache, MachineError
from pipeline.patches.patching import verify_checksums
from pipeline.plan.cells import Cell
from pipeline.plan.expand import needed_by
from pipeline.preflight.cell_check import unprepared
from pipeline.preflight.chain import extension_against, torch_of
from pipeline.preflight.command import BaseRequest, PreflightResult, log_folder
from pipeline.preflight.configured_cell import ConfiguredCell
from pipeline.preflight.extension.check import Extension, check_extensions
from pipeline.preflight.extension.toolchain import ExtensionToolchain, open_toolchain, pins
from pipeline.preflight.results import ComponentResult, incomplete, overall_verdict, predict_cell
from pipeline.recipes import recipe_of
from pipeline.recipes.job import workspace
from pipeline.record.findings import Finding, Location, merge_findings
from pipeline.record.folder import RunFolder, write_json
from pipeline.record.preflight import RECORD, CellPrediction, Preflight
from pipeline.record.run import CellRecord, Run
from pipeline.record.source_notes import source_notes
from pipeline.report.progress import Progress
from pipeline.runtime.context import Context
from pipeline.sources.overrides import named_source
from pipeline.stages.cell_work import CellWork
from pipeline.stages.driver import prepare_cells
from pipeline.stages.order import stages_of
from pipeline.store.digests import digest

_RECIPE = "torch-extension"
_NAME = "extension"


@dataclass(frozen=True, kw_only=True)
class NoInventoryRequest(BaseRequest):
    written: Matrix  # before `--source`, `--pick`, `--revert` and `--without-patch`
    torch: str | None = None  # a wheel or an installation, in the pinned wheel's place
    project: Path | None = None  # if the matrix was made for it
    budget: float | None = None  # seconds for each configured component, and for all extensions together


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


def preflight_without_inventory(context: Context, request: NoInventoryRequest, progress: Progress) -> PreflightResult:
    began, matrix = time.monotonic(), request.matrix
    verify_checksums([patch for component in matrix.components.values() for patch in component.patches])
    cells = request.selected()
    torch = named_source(context.trees, request.torch, "--torch") if request.torch else None
    folder = log_folder(request.out or _logs_outside_project(context, request.project), matrix.name, [])
    checks = [_NoInventoryCheck.of(context, request, cell, folder, progress) for cell in cells]
    # An extension hipifies itself, so both stages of its patches come before setup.py, as in a build.
    on_the_host = [stage for stage in stages_of("prepare") if not stage.uses_toolchain]
    prepare_cells(context, [check.work for check in checks], on_the_host)
    if configured := [check.configured for check in checks if check.configured.work.components]:
        try:
            prepare_cells(context, [each.work for each in configured])
        except MachineError as fault:  # each cell has its fault, and the extensions can still be checked
            if isinstance(fault, DamagedCache) or not all(each.work.stopped for each in configured):
                raise
        context.each(ConfiguredCell.run, configured, configured[0].work.side_by_side)
    extensions = [(check, extension) for check in checks for extension in check.extensions(torch)]
    compiled = [extension for _, extension in extensions]
    results = check_extensions(context, matrix.name, compiled, request.budget)
    for (check, extension), result in zip(extensions, results, strict=True):
        check.results[extension.name] = replace(result, inputs=digest(extension.captured.torch, extension.captured.hip))
    predictions = [check.prediction() for check in checks]
    for prediction in predictions:
        progress.finish(prediction.id, prediction.verdict.replace("-", " "))
    findings = _merged(request, cells, [finding for check in checks for finding in check.findings()])
    records = [check.record() for check in checks]
    notes = [*source_notes(records), *(note for each in configured for note in each.notes), *_notes(compiled)]
    record = Preflight(
        verdict=overall_verdict(predictions),
        matrix=matrix.name,
        inventory=None,
        folder=str(folder.path),
        seconds=round(time.monotonic() - began, 3),
        cells=predictions,
        findings=findings,
        notes=list(dict.fromkeys(notes)),
    )
    write_json(folder.path / RECORD, record)
    run = Run(matrix=matrix.name, inputs="", started="", cells=records, findings=findings)
    works = [work for check in checks for work in (check.work, check.configured.work)]
    return PreflightResult(record, run, [work.fault for work in works if work.fault])


@dataclass
class _NoInventoryCheck:
    request: NoInventoryRequest
    cell: Cell
    work: CellWork  # of its extensions, which do not stop when another component does
    configured: ConfiguredCell  # all else
    results: dict[str, ComponentResult] = field(default_factory=dict)

    @classmethod
    def of(
        cls, context: Context, request: NoInventoryRequest, cell: Cell, folder: RunFolder, progress: Progress
    ) -> "_NoInventoryCheck":
        def work_of(names: Sequence[str]) -> CellWork:
            part = replace(cell, components={name: cell.components[name] for name in names}, suites={})
            announce = partial(progress.stage, cell.id)
            return CellWork(context, request.matrix, part, folder, announce, purpose=("preflight",))

        asked = _asked(request, cell)
        extensions = [name for name in asked if cell.components[name].recipe == _RECIPE]
        others = [name for name in asked if name not in extensions and not _is_wheel(cell, name)]
        torches = {name: torch_of(cell, name) for name in extensions if not request.torch}
        # A torch that is not asked for is not even fetched, unless the command line changes it.
        for_headers = {one for one in torches.values() if one and (one in others or _is_overridden(request, one))}
        checkable = [name for name in extensions if _has_wheel_check(cell) or torches.get(name) in for_headers]
        prepared = work_of(needed_by(cell, [*others, *for_headers]))
        configured = ConfiguredCell(prepared, request.written, others, for_headers, request.budget)
        return cls(request, cell, work_of(checkable), configured)

    def extensions(self, wheel: Source | None) -> list[Extension]:
        """The extensions that can be compiled. The others get an incomplete result."""
        work, found = self.work, []
        for name, part in () if work.stopped else work.components.items():
            torch = None if wheel else torch_of(self.cell, name)
            if torch in self.configured.headers:
                found.append(extension_against(work, name, self.configured.headers[torch]))
            elif torch and (_is_overridden(self.request, torch) or not _has_wheel_check(self.cell)):
                reason = f"it needs the headers of {torch}, and {self.configured.why_no_headers(torch)}"
                self.results[name] = incomplete(reason)
            else:
                toolchain = _toolchain(work, wheel or _built_against(self.cell, name))
                has_gpu = self.request.project is not None  # a matrix builds where there is none
                found.append(Extension(work.cell, name, str(part.tree), work.output, toolchain, has_gpu))
        return found

    def prediction(self) -> CellPrediction:
        self.results |= self.configured.reported()
        for name in _asked(self.request, self.cell):
            if name in self.results:
                continue
            if name in self.work.components:
                self.results[name] = unprepared(self.work, name)
            elif _is_wheel(self.cell, name):
                self.results[name] = incomplete("it is an existing wheel, which `build` checks")
            else:
                reason = "without --inventory, an extension can be checked only for ROCm on Linux"
                self.results[name] = incomplete(reason)
        return predict_cell(self.cell, self.record(), self.results)

    def findings(self) -> list[Finding]:
        def in_run(log: str | None) -> str | None:
            return log if not log or log.startswith("cells/") else f"cells/{self.cell.id}/{log}"

        return [
            structs.replace(finding, cells=[self.cell.id], component=name, input=in_run(finding.input))
            for name in self.cell.components
            for finding in (self.results[name].findings if name in self.results else ())
        ]

    def record(self) -> CellRecord:
        parts = {**self.configured.work.components, **self.work.components}
        return structs.replace(self.work.record, components=list(parts.values()))


def _is_overridden(request: NoInventoryRequest, name: str) -> bool:
    now, written = request.matrix.components[name], request.written.components[name]
    return (now.source, now.patches) != (written.source, written.patches)


def _is_wheel(cell: Cell, name: str) -> bool:
    return recipe_of(cell.components[name]).source_is_artifact


def _has_wheel_check(cell: Cell) -> bool:
    """Whether the pinned image and wheel can stand in for the cell's toolchain and torch."""
    return (cell.system, cell.backend) == ("linux", "rocm")


def _logs_outside_project(context: Context, project: Path | None) -> Path | None:
    """Logs go under the current folder, unless that is the project's."""
    if project and Path.cwd().is_relative_to(project.resolve()):
        return workspace(context.store.root, "extension-logs", str(project.resolve()))
    return None


def _asked(request: NoInventoryRequest, cell: Cell) -> list[str]:
    """The components to check. Their dependencies are left out, since this check of an extension needs none."""
    named = [name for name in cell.components if name in request.components]
    return named or [name for name, component in cell.components.items() if recipe_of(component).compiles]


def _built_against(cell: Cell, name: str) -> Source | None:
    """The matrix's own torch, if that is a wheel already."""
    sources = (cell.components[need].source for need in needed_by(cell, [name]))
    return next((source for source in sources if wheel_project(source) == "torch"), None)


def _toolchain(work: CellWork, torch: Source | None) -> ExtensionToolchain:
    return work.context.once(
        ("extension toolchain", torch and torch.model_dump_json()), lambda: open_toolchain(work, torch)
    )


def _merged(request: NoInventoryRequest, cells: Sequence[Cell], findings: Sequence[Finding]) -> list[Finding]:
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
    return [
        f"Compiled, not linked, with the headers of {'the configured ' * bool(each.toolchain.torch)}"
        f"torch {each.captured.torch}{f' and HIP {each.captured.hip}' * bool(each.captured.hip)}."
        for each in extensions
        if each.objects
    ]
