"""What a stage is given, and what it returns. A stage changes no record: the driver does that."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import structs

from pipeline.config.matrix import Component
from pipeline.executors.base import Executor, Step
from pipeline.plan.expand import needed_by
from pipeline.recipes import recipe_of
from pipeline.recipes.base import Recipe
from pipeline.recipes.job import Job, workspace
from pipeline.record.reasons import Reason
from pipeline.record.run import Artifact, ComponentRecord, StageRecord
from pipeline.record.sources import PatchRecord, SourceRecord
from pipeline.record.suites import SuiteRecord
from pipeline.runtime.context import Context
from pipeline.runtime.steps import StepResults, run_steps
from pipeline.stages.cell_work import CellWork

if TYPE_CHECKING:
    from pipeline.inventory.ninja import NinjaGraph

# Every cell is prepared before any is built. The stages of `build` share a workspace, and so one cache entry.
# Cells can share that entry; a `per-cell` stage then judges it for each.
Phase = Literal["prepare", "build", "per-cell", "test"]
_DECIDED_BY_INPUTS = {"link", "compile", "audit"}  # kinds of failure that the same inputs would bring again


@dataclass
class StageResult(StepResults):
    """What a stage adds to its component's record, or for a suite, the shard's whole record."""

    source: SourceRecord | None = None
    tree: str | None = None
    patches: list[PatchRecord] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    compiler_cache: dict[str, int] = field(default_factory=dict)
    test_sources: dict[str, str] = field(default_factory=dict)
    diffs: list[tuple[str, str]] = field(default_factory=list)  # of each applied patch, by name
    suite: SuiteRecord | None = None
    manifest: dict[str, str] | None = None
    reused_from: str | None = None
    clean_tree: bool | None = None
    host_files: dict[str, str] = field(default_factory=dict)  # by path, a signature that must still match for reuse

    @property
    def ok(self) -> bool:
        return super().ok and (self.suite is None or self.suite.status == "passed")

    def add_to(self, target: "StageResult | ComponentRecord") -> None:
        """Lists grow, and other values replace the target's. A field that the target lacks is left out."""
        for name in (each.name for each in fields(self) if hasattr(target, each.name)):
            if (value := getattr(self, name)) not in (None, [], {}):
                setattr(target, name, getattr(target, name) + value if isinstance(value, list) else value)


def as_reused(stages: Iterable[StageRecord]) -> list[StageRecord]:
    return [structs.replace(stage, reused=True, seconds=0) for stage in stages]


@dataclass
class Task:
    """One component of one cell, or one shard of its suites."""

    work: CellWork
    name: str  # of the component
    shard: SuiteRecord | None = None
    only_configures: bool = False  # under `--until configure`
    key: str = ""  # of its cache entry
    done: StageResult = field(default_factory=StageResult)  # by the earlier stages of the same cache entry
    held: ExitStack = field(default_factory=ExitStack)  # the driver closes it after the last of those stages

    @property
    def context(self) -> Context:
        return self.work.context

    @property
    def component(self) -> Component:
        return self.work.cell.components[self.name]

    @property
    def recipe(self) -> Recipe:
        return recipe_of(self.component)

    @property
    def record(self) -> ComponentRecord:
        return self.work.components[self.name]

    @property
    def tree(self) -> str:
        assert self.record.tree, "the source has not been fetched"
        return self.record.tree

    @cached_property
    def source_files(self) -> Sequence[str]:
        return self.context.trees.files(self.tree)

    @property
    def executor(self) -> Executor:
        """The executor of the cell's toolchain, which runs every step of every stage."""
        return self.context.toolchains.ready(self.work.cell).executor

    @property
    def folder(self) -> Path:
        """Its folder in the run. A cache entry holds a copy."""
        return self.work.output.folder / (self.shard.folder if self.shard else self.name)

    @property
    def dependencies(self) -> list[str]:
        return [name for name in needed_by(self.work.cell, self.component.needs) if name not in self.work.unbuilt]

    @cached_property
    def bare_job(self) -> Job:
        """A job that is complete enough to write the steps. Unlike `job`, it checks out no dependency."""
        work, cell = self.work, self.work.cell.building(self.name)
        return Job(
            cell=cell,
            name=self.name,
            root=workspace(self.context.store.root, *work.purpose, work.matrix.name, cell.id, self.name),
            unbuilt=frozenset(work.unbuilt),
            writable_source=self.recipe.builds_in_source,
            commit=(self.record.source or self.component.source).commit,
            patched_tree=self.record.tree if any(patch.state == "applied" for patch in self.record.patches) else None,
            own_targets=work.cell.targets,
            jobs=work.jobs(self.name, for_peers=self.name in cell.shared),
        )

    @cached_property
    def job(self) -> Job:
        products = self.work.products
        return replace(self.bare_job, needs={n: products[n].folder() for n in self.dependencies if n in products})

    @cached_property
    def graph(self) -> "NinjaGraph | None":
        """The workspace's Ninja graph, if it has one that can be read. PyTorch's takes seconds to parse."""
        from pipeline.inventory.ninja import Unlisted
        from pipeline.inventory.tree import read_graph

        with suppress(Unlisted):
            return read_graph(self.executor, self.job)
        return None

    def run_steps(self, steps: Sequence[Step]) -> StageResult:
        vars(self).pop("graph", None)  # any step may configure again
        done = run_steps(self.executor, steps, self.work.output, self.shard.folder if self.shard else self.name)
        return StageResult(done.stages, done.findings)


class Stage:
    name: str
    phase: Phase
    uses_toolchain = True
    runs_after_failure = False  # of an earlier stage of the same cache entry

    def tasks(self, work: CellWork) -> Iterator[Task]:
        return (Task(work, name) for name in work.cell.components)

    def applies(self, task: Task) -> bool:
        return self.phase != "build" or task.recipe.compiles

    def obstacle(self, task: Task) -> Reason | None:
        """Returns why the task cannot run, or None if it can."""
        return None

    def plan(self, task: Task) -> Iterable[Step | str]:
        """The steps that it would run, and a note for other work. It may use neither the network nor the engine."""
        return ()

    def inputs(self, task: Task) -> object:
        """All that its result depends on, as JSON can hold it. With None, the result is never cached."""
        return None

    def is_repeatable(self, result: StageResult) -> bool:
        """Whether the same inputs would give this result again."""
        kinds = {finding.kind for finding in result.findings}
        return result.ok or (self.phase == "build" and bool(kinds) and kinds <= _DECIDED_BY_INPUTS)

    def run(self, task: Task) -> StageResult:
        raise NotImplementedError
