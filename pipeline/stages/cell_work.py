"""The state of one cell on its way through the stages."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.config.matrix import Matrix
from pipeline.errors import DamagedCache, MachineError
from pipeline.plan.cells import Cell
from pipeline.record.folder import RunFolder
from pipeline.record.reasons import INTERRUPTED, NONE, Reason
from pipeline.record.run import CellRecord, ComponentRecord
from pipeline.record.suites import SuiteRecord
from pipeline.runtime.context import Context
from pipeline.runtime.steps import CellOutput
from pipeline.stages.planned import planned_cell
from pipeline.store.digests import digest


@dataclass(frozen=True)
class Product:
    """A built component, as its dependents see it."""

    digest: str
    folder: Callable[[], Path]  # called only by a stage that really runs


def product_of(context: Context, record: ComponentRecord, artifacts: Path) -> Product:
    tree = record.tree
    if tree and not record.artifacts:
        return Product(tree, lambda: context.shared_checkout(tree))
    return Product(digest(record.manifest or record.artifacts), lambda: artifacts)


@dataclass(frozen=True)
class Selection:
    suites: Sequence[str] = ()  # empty for all
    shard: tuple[int, int] | None = None
    tests: Sequence[str] = ()
    probe_skips: bool = False
    reuse: bool = True


@dataclass(frozen=True)
class Testing:
    __test__ = False

    run: RunFolder  # holds the artifacts and the test sources; an unpatched baseline names the run that it is part of
    timed: RunFolder | None = None  # a finished run whose timings balance the shards
    selection: Selection = Selection()
    save: Callable[[], None] = lambda: None  # writes the record to disk


@dataclass
class CellWork:
    context: Context
    matrix: Matrix
    cell: Cell
    folder: RunFolder
    announce: Callable[[str], None] = lambda text: None
    for_baseline: bool = False
    testing: Testing | None = None  # preflight has none
    earlier: RunFolder | None = None  # a run whose inventories say which files were edited since
    built: CellRecord | None = None  # the record to go on with, when the cell was built by an earlier command
    purpose: tuple[str, ...] = ()  # if set, the command gets workspaces of its own
    until: str | None = None  # `--until`
    side_by_side: int = 1  # how many cells share the machine
    cells_in_all: int = 1  # how many the command builds
    peers: dict[str, int] = field(default_factory=dict)  # by component: how many of them have the same `equal_work`
    reuse: Sequence[Path] = ()  # `--reuse`
    notes: list[str] = field(default_factory=list)  # for the run
    fault: MachineError | None = None
    stopped: bool = False
    finished: bool = False
    products: dict[str, Product] = field(default_factory=dict)
    unbuilt: set[str] = field(default_factory=set)  # dependencies that `--until` goes on without
    diffs: dict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))
    untranslated: dict[str, str] = field(default_factory=dict)  # each component's tree before hipify

    def __post_init__(self) -> None:
        self.record = self.built or planned_cell(self.matrix, self.cell, *INTERRUPTED)
        self.components = {component.name: component for component in self.record.components}
        self.output = CellOutput(self.folder.cell(self.cell.id), self.announce, self.matrix.rules)

    def equal_work(self, name: str) -> Hashable:
        """Returns a key that is equal for cells that share this component's build, or else its host objects."""
        toolchain = self.record.toolchain
        if name in self.cell.shared or not toolchain or self.cell.toolchain.compiler_cache.tool == "none":
            return self.for_baseline, name, self.cell.building(name).id
        machine = toolchain.image_id or toolchain.fingerprint
        return self.for_baseline, name, self.components[name].tree, machine, self.cell.system, self.cell.backend

    def jobs(self, name: str, *, for_peers: bool = False) -> int:
        """Returns the number of compile jobs. A cell may use the cores of the cells that wait for it."""
        busy = math.ceil(self.cells_in_all / self.peers.get(name, 1)) if for_peers else self.side_by_side
        return self.context.resources.jobs(self.cell.components[name], min(self.side_by_side, busy))

    def stop(self, reason: Reason) -> None:
        """Nothing more of this cell runs. All that was still waiting gets this reason."""
        self.stopped = True
        parts: list[ComponentRecord | SuiteRecord] = [*self.record.components, *self.record.suites]
        for part in parts:
            if part.reason_code == INTERRUPTED.code:
                part.reason, part.reason_code = reason if part.status == "not-run" else NONE

    @contextmanager
    def machine_faults(self) -> Iterator[None]:
        """Stops this cell on a MachineError, and lets the other cells go on."""
        try:
            yield
        except DamagedCache:
            raise  # the command starts again
        except MachineError as error:
            self.fault = error
            self.stop(Reason(error.reason, "machine-fault"))
