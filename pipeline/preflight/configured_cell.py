"""The components of one cell that a preflight with no inventory configures in the cell's own toolchain."""

from collections.abc import Collection
from dataclasses import dataclass, field

from pipeline.config.matrix import Matrix
from pipeline.preflight.chain import ChangedTorch
from pipeline.preflight.command import unprepared
from pipeline.preflight.compile_differences import CompileDifferences
from pipeline.preflight.differences import Differences, differences_from_pin
from pipeline.preflight.examine import ComponentResult, failure
from pipeline.preflight.extension.blame import TorchSource
from pipeline.preflight.torch_headers import InstallHeaders
from pipeline.record.folder import ARTIFACTS
from pipeline.stages.base import Task
from pipeline.stages.cell_work import CellWork, product_of
from pipeline.stages.driver import run_stages, run_task
from pipeline.stages.order import build_stages_with, stages_of


@dataclass
class ConfiguredCell:
    work: CellWork  # with all that `asked` and `for_headers` need
    written: Matrix
    asked: Collection[str]
    for_headers: Collection[str]  # each torch whose headers an extension wants
    budget: float | None
    headers: dict[str, ChangedTorch] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _results: dict[str, ComponentResult] = field(default_factory=dict)
    _header_problems: dict[str, str] = field(default_factory=dict)

    def run(self) -> None:
        for name in self.work.components:
            self.work.context.stop_if_cancelled()
            with self.work.machine_faults():
                if not self.work.stopped:
                    self._results[name] = self._component(Task(self.work, name))

    def reported(self) -> dict[str, ComponentResult]:
        """Those that were asked for, and any other that fails."""
        results = {name: self._result(name) for name in self.work.components}
        return {name: result for name, result in results.items() if name in self.asked or result.findings}

    def why_no_headers(self, torch: str) -> str:
        result = self._result(torch)
        if result.findings:
            return f"{torch} will fail"
        return self._header_problems.get(torch) or f"{torch} was not configured: {result.reasons[0]}"

    def _result(self, name: str) -> ComponentResult:
        if name not in self._results:
            self._results[name] = unprepared(self.work, name)
        return self._results[name]

    def _component(self, task: Task) -> ComponentResult:
        work, name, recipe = self.work, task.name, task.recipe
        if not recipe.compiles:
            work.products[name] = product_of(work.context, task.record, task.folder)
            return ComponentResult("no-fault-found")
        if not recipe.needed_to_configure:
            work.unbuilt.add(name)
            return ComponentResult("incomplete", ["checked its patches; it is configured only as it builds"])
        if missing := [need for need in task.dependencies if need not in work.products]:
            reason = f"checked its patches; to be configured, it needs {missing[0]} to be built first"
            return ComponentResult("incomplete", [reason])
        if recipe.source_is_artifact:
            entry = run_task(task, stages_of("build"))
            if work.stopped or task.record.status == "failed":
                return unprepared(work, name)
            work.products[name] = product_of(work.context, task.record, (entry or task.folder) / ARTIFACTS)
            return ComponentResult("no-fault-found")
        if name not in (*self.asked, *self.for_headers):
            return ComponentResult("incomplete", ["checked its patches"])
        return self._configure_and_compile(task)

    def _configure_and_compile(self, task: Task) -> ComponentResult:
        name, differences = task.name, differences_from_pin(task, self.written)
        to_compile = differences if name in self.asked else Differences()
        compiling = CompileDifferences(to_compile, self.budget, needs_headers=name in self.for_headers)
        installing = InstallHeaders(lambda: compiling.needs_headers and compiling.is_generated)
        done = run_stages(task, [*build_stages_with(compiling), installing])
        self.notes += done.notes
        if installing.tree:
            self.headers[name] = ChangedTorch(installing.tree, TorchSource(task.source_files, differences.files))
        elif compiling.result:
            self._header_problems[name] = installing.problem
        return compiling.result or failure(done)
