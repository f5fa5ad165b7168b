"""One cell's way through the stages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from pipeline.config.matrix import Component, Matrix
from pipeline.config.suites import Suite
from pipeline.errors import MachineError
from pipeline.plan.cells import Cell
from pipeline.plan.expand import needed_by
from pipeline.record.folder import INVENTORY, RunFolder
from pipeline.record.run import CellRecord
from pipeline.runtime.context import Context
from pipeline.runtime.steps import CellOutput
from pipeline.runtime.toolchains import PreparedToolchain
from pipeline.stages.compile import Compilation, Product, job_for
from pipeline.stages.planned import INTERRUPTED, planned_cell
from pipeline.stages.preparing import Prepared, fetch_stage, hipified, hipify_stage, patch_stage
from pipeline.suites.skips import skips_of_tree


@dataclass
class CellWork:
    context: Context
    matrix: Matrix
    cell: Cell
    folder: RunFolder
    announce: Callable[[str], None] = lambda text: None
    for_baseline: bool = False
    earlier: RunFolder | None = None  # a run whose inventories say which files were edited since
    fault: MachineError | None = None
    stopped: bool = False
    finished: bool = False
    products: dict[str, Product] = field(default_factory=dict)
    record: CellRecord = field(init=False)
    prepared: dict[str, Prepared] = field(init=False)

    def __post_init__(self) -> None:
        self.record = planned_cell(self.matrix, self.cell, INTERRUPTED)
        self.prepared = {component.name: Prepared(component) for component in self.record.components}

    @property
    def output(self) -> CellOutput:
        return CellOutput(self.folder.cell(self.cell.id), self.announce, self.matrix.rules)

    @property
    def ready(self) -> PreparedToolchain:
        return self.context.toolchains.ready(self.cell)

    def check_machine(self) -> None:
        if obstacle := self.context.toolchains.obstacle(self.cell):
            self.stop(obstacle)

    def fetch_and_patch(self) -> None:
        for name, component in self._components():
            with self.machine_faults():
                fetch_stage(self.context, component, self.prepared[name])
                patch_stage(self.context, component, self.prepared[name], "before-hipify")
                self._stop_if_failed(name)

    def start_toolchain(self) -> None:
        if not self.stopped:
            with self.machine_faults():
                self.record.toolchain = self.ready.record

    def errands(self) -> list[Callable[[], object]]:
        """What `describe_toolchain` and `hipify_and_patch` will ask for. They may be run ahead, in any order."""
        if self.stopped:
            return []
        translate = partial(
            hipified, self.context, self.ready.executor, self.cell, prepared=self.prepared, output=self.output
        )
        versions = partial(self.context.toolchains.described, self.cell)
        return [*(partial(translate, name) for name in self.prepared), versions]

    def describe_toolchain(self) -> None:
        if not self.stopped:
            with self.machine_faults():
                self.record.toolchain = self.context.toolchains.described(self.cell)

    def hipify_and_patch(self) -> None:
        for name, component in self._components():
            with self.machine_faults():
                hipify_stage(self.context, self.ready.executor, self.cell, name, self.prepared, self.output)
                patch_stage(self.context, component, self.prepared[name], "after-hipify")
                self._stop_if_failed(name)

    def check_skip_lists(self) -> None:
        """Refuses now what would else be refused after the build."""

        def read(suite: Suite, path: str) -> bytes | None:
            return self.context.trees.read(self.context.subset(self.prepared[suite.component].tree, suite.files), path)

        for name, suite in self.cell.suites.items():
            with self.machine_faults():
                if not self.stopped:
                    skips_of_tree(self.cell, name, suite, partial(read, suite))

    def compile(self, side_by_side: int) -> None:
        for name, component in self._components():
            record, needs = self.prepared[name].record, needed_by(self.cell, component.needs)
            if missing := [need for need in needs if need not in self.products]:
                record.reason = f"needs {missing[0]}, which did not build"
                continue
            with self.machine_faults():
                if product := self.compilation(name, side_by_side).run():
                    self.products[name] = product
                record.reason = ""

    def compilation(self, name: str, side_by_side: int) -> Compilation:
        component, source = self.cell.components[name], self.prepared[name].record.source
        commit, jobs = source.commit if source else None, self.context.resources.jobs(component, side_by_side)
        return Compilation(
            self.context,
            self.ready.executor,
            job_for(self.context.store.root, self.matrix.name, self.cell, name, commit, jobs),
            self.prepared[name],
            {need: self.products[need] for need in needed_by(self.cell, component.needs)},
            self.output,
            self.for_baseline,
            self.earlier.component(self.cell.id, name) / INVENTORY if self.earlier else None,
        )

    def stop(self, reason: str) -> None:
        """Nothing more of this cell runs, and all that is left without a reason has this one."""
        self.stopped = True
        for component in self.record.components:
            if component.reason == INTERRUPTED:
                component.reason = reason if component.status == "not-run" else ""
        for suite in self.record.suites:
            if suite.reason == INTERRUPTED:
                suite.reason = reason

    @contextmanager
    def machine_faults(self) -> Iterator[None]:
        """What this machine cannot do for one cell does not stop the others."""
        try:
            yield
        except MachineError as error:
            self.fault = error
            self.stop(error.reason)

    def _components(self) -> Iterator[tuple[str, Component]]:
        for name, component in self.cell.components.items():
            self.context.stop_if_cancelled()
            if not self.stopped:
                yield name, component

    def _stop_if_failed(self, name: str) -> None:
        """No compiler starts for a cell that is already known to fail."""
        record = self.prepared[name].record
        if record.status == "failed":
            self.stop(f"{name} failed at its stage '{record.stages[-1].name}'")
