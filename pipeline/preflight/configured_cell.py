"""The components of one cell that a preflight with no inventory configures in the cell's own toolchain."""

from collections.abc import Collection

from pipeline.config.matrix import Matrix
from pipeline.preflight.cell_check import CellCheck, unprepared
from pipeline.preflight.chain import ChangedTorch
from pipeline.preflight.compile_differences import CompileDifferences
from pipeline.preflight.differences import Differences, differences_from_pin
from pipeline.preflight.extension.blame import TorchSource
from pipeline.preflight.results import ComponentResult, failure, incomplete
from pipeline.preflight.torch_headers import InstallHeaders
from pipeline.record.folder import ARTIFACTS
from pipeline.stages.base import Task
from pipeline.stages.cell_work import CellWork, product_of
from pipeline.stages.driver import run_stages, run_task
from pipeline.stages.order import build_stages_with, stages_of


class ConfiguredCell(CellCheck):
    def __init__(
        self,
        work: CellWork,
        written: Matrix,
        asked: Collection[str],
        for_headers: Collection[str],
        budget: float | None,
    ) -> None:
        """`for_headers` has each torch whose headers an extension wants. `work` has those, `asked` and their needs."""
        super().__init__(work)
        self.written, self.asked, self.for_headers, self.budget = written, asked, for_headers, budget
        self.headers: dict[str, ChangedTorch] = {}
        self.notes: list[str] = []
        self._header_problems: dict[str, str] = {}

    def reported(self) -> dict[str, ComponentResult]:
        """The results of the components that were asked for, and of any other that fails."""
        return {name: result for name, result in self.results.items() if name in self.asked or result.findings}

    def why_no_headers(self, torch: str) -> str:
        if self.results[torch].findings:
            return f"{torch} will fail"
        return self._header_problems.get(torch) or f"{torch} was not configured: {self.results[torch].reasons[0]}"

    def check(self, task: Task) -> ComponentResult:
        work, name, recipe = self.work, task.name, task.recipe
        if not recipe.needed_to_configure:
            work.unbuilt.add(name)
            return incomplete("checked its patches; it is configured only as it builds")
        if missing := [need for need in task.dependencies if need not in work.products]:
            reason = f"checked its patches; to be configured, it needs {missing[0]} to be built first"
            return incomplete(reason)
        if recipe.source_is_artifact:
            entry = run_task(task, stages_of("build"))
            if work.stopped or task.record.status == "failed":
                return unprepared(work, name)
            work.products[name] = product_of(work.context, task.record, (entry or task.folder) / ARTIFACTS)
            return ComponentResult("no-fault-found")
        if name not in (*self.asked, *self.for_headers):
            return incomplete("checked its patches")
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
        return compiling.result or failure(done.findings)
