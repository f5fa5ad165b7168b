"""The loop over one cell's components, which preflights with and without an inventory share."""

from pipeline.preflight.results import ComponentResult, failure, incomplete
from pipeline.stages.base import Task
from pipeline.stages.cell_work import CellWork, product_of


class CellCheck:
    def __init__(self, work: CellWork) -> None:
        self.work = work
        self.results: dict[str, ComponentResult] = {}

    def check(self, task: Task) -> ComponentResult:
        """Checks a component that compiles. Its dependencies have been checked."""
        raise NotImplementedError

    def run(self) -> None:
        work = self.work
        for name in work.components:
            work.context.stop_if_cancelled()
            task = Task(work, name)
            with work.machine_faults():
                if not work.stopped and task.recipe.compiles:
                    self.results[name] = self.check(task)
                elif not work.stopped:
                    work.products[name] = product_of(work.context, task.record, task.folder)
                    self.results[name] = ComponentResult("no-fault-found")
            if name not in self.results:
                self.results[name] = unprepared(work, name)


def unprepared(work: CellWork, name: str) -> ComponentResult:
    """The result for a cell that stopped at a stage that preflight shares with `build`."""
    record = work.components[name]
    if record.status != "failed":
        return incomplete(record.reason)
    result = failure(record.findings)
    record.findings = result.findings
    return result
