"""Short descriptions of cells, laid out by system and GPU."""

from collections import Counter
from dataclasses import dataclass

from pipeline.record.run import CellRecord, ComponentRecord
from pipeline.report.wording import tests_text
from pipeline.text import counted, listed

MOST_COLUMNS = 5  # with more GPUs than this, they become the rows


@dataclass(frozen=True)
class CellView:
    record: CellRecord
    worse: list[str]  # why the cell failed, apart from its build and its suites

    @property
    def further_axes(self) -> dict[str, str]:
        return {axis: value for axis, value in self.record.axes.items() if axis not in ("system", "gpu")}

    @property
    def system(self) -> str:
        return self.record.axes.get("system", "any system")

    @property
    def gpu(self) -> str:
        return self.record.axes.get("gpu", "no GPU")

    @property
    def built(self) -> list[str]:
        return [component.name for component in self.record.components if component.status == "passed"]

    @property
    def build(self) -> str:
        if failed := [component for component in self.record.components if component.status == "failed"]:
            return ", ".join(map(failed_step, failed))
        if not self.built:
            return "not built"
        return "built" if len(self.built) == len(self.record.components) else "partly built"

    @property
    def tests(self) -> str:
        total: Counter[str] = Counter()
        for suite in self.record.suites:
            total.update(suite.counts)
        return tests_text(total)

    @property
    def not_run(self) -> str:
        steps = [step.what for step in self.record.not_run]
        return ", ".join(steps) if len(steps) <= 2 else counted(len(steps), "step")

    @property
    def details(self) -> list[str]:
        build = f"built {listed(self.built)}" if self.build == "built" else self.build
        labelled = [f"{label}: {text}" for label, text in (("tests", self.tests), ("not run", self.not_run)) if text]
        return [*self.worse, build, *labelled]

    @property
    def remarks(self) -> list[str]:
        return [text for text in (self.record.label, "" if self.record.required else "not required") if text]


@dataclass(frozen=True)
class Grid:
    corner: str
    columns: list[str]
    rows: list[tuple[str, list[list[CellView]]]]  # a square has a cell for each value of the further axes


def grid_of(cells: list[CellView]) -> Grid:
    squares: dict[tuple[str, str], list[CellView]] = {}
    for cell in cells:
        squares.setdefault((cell.system, cell.gpu), []).append(cell)
    systems = list(dict.fromkeys(system for system, _ in squares))
    gpus = list(dict.fromkeys(gpu for _, gpu in squares))
    if len(gpus) <= MOST_COLUMNS:
        return Grid("System", gpus, [(s, [squares.get((s, g), []) for g in gpus]) for s in systems])
    return Grid("GPU", systems, [(g, [squares.get((s, g), []) for s in systems]) for g in gpus])


def failed_step(component: ComponentRecord) -> str:
    stage = next((stage.name for stage in component.stages if stage.status == "failed"), "build")
    return f"{component.name}: {stage} failed"
