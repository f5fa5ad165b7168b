"""One component of one cell: its folders, and the steps that a recipe writes for it."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.config.matrix import WHEEL_RECIPES, Component
from pipeline.executors.base import Folder, Step
from pipeline.plan.cells import Cell
from pipeline.store.digests import digest, file_digest

WORK_VARIABLE = "ROCM_PIPELINE_WORK"
SCRIPTS = Path(__file__).resolve().parent / "scripts"


def work_root(cache: Path) -> Path:
    return _resolved(Path(os.environ.get(WORK_VARIABLE) or cache / "work").absolute())


@functools.cache
def _resolved(path: Path) -> Path:
    """Every job asks, and resolving costs a system call for each folder."""
    return path.resolve()


def workspace(cache: Path, *purpose: object) -> Path:
    """A folder that lasts between runs. Its name is short, because Windows limits the length of a path."""
    # Its lock is in the cache, so two caches that share a folder for workspaces must not share a workspace.
    return work_root(cache) / digest(ascii(str(cache)), purpose)[:8]


@dataclass(frozen=True, kw_only=True)
class Job:
    cell: Cell
    name: str
    root: Path  # the workspace
    needs: Mapping[str, Path] = field(default_factory=dict)  # the product of each of its dependencies
    unbuilt: frozenset[str] = frozenset()  # dependencies that `--until configure` goes on without
    artifacts: Path | None = None  # its own, when it is under test
    writable_source: bool = False
    commit: str | None = None
    patched_tree: str | None = None  # git's id of the tree, if a patch changed it
    own_targets: tuple[str, ...] = ()  # of the cell that asked; in a shared build, `cell` has the whole group's
    jobs: int = 1

    @property
    def component(self) -> Component:
        return self.cell.components[self.name]

    @property
    def folders(self) -> dict[str, Folder]:
        return {
            "src": Folder(self.root / "src", self.writable_source),
            "build": Folder(self.root / "build", writable=True),
            "out": Folder(self.root / "out", writable=True),
            "scripts": Folder(SCRIPTS),
            **(self._test_folders(self.artifacts) if self.artifacts else {}),
        } | {f"needs.{name}": Folder(path) for name, path in self.needs.items()}

    def _test_folders(self, artifacts: Path) -> dict[str, Folder]:
        """`kept` outlasts a suite, since installing a wheel and ROCm takes longer than most suites."""
        installs = self.component.recipe in WHEEL_RECIPES
        return {"artifacts": Folder(artifacts), **({"kept": Folder(self.root / "kept", True)} if installs else {})}

    def make_folders(self) -> None:
        for name in ("src", "build", "out"):
            self.folders[name].path.mkdir(parents=True, exist_ok=True)
        self.root.touch()  # `clean` drops the least recently used first

    def dependency_with(self, recipe: str) -> str | None:
        """The placeholder of the first dependency that has this recipe."""
        names = (name for name in self.component.needs if self.cell.components[name].recipe == recipe)
        return next((f"${{needs.{name}}}" for name in names), None)

    def step(
        self,
        name: str,
        *argv: str,
        cwd: str = "${src}",
        env: Mapping[str, str] | None = None,
        path: Sequence[str] = (),
        network: bool = False,
    ) -> Step:
        """The matrix has the last word: its `env` wins over the recipe's."""
        toolchain, component = self.cell.toolchain, self.component
        return Step(
            name=name,
            argv=argv,
            cwd=cwd,
            folders=self.folders,
            timeout=component.timeout,
            env={**(env or {}), **toolchain.env, **component.env},
            path=(*path, *toolchain.path),
            network=network or component.network,
            pass_env=tuple(component.pass_env),
            jobs=self.jobs,
        )

    def shared_step(self, name: str, *argv: str) -> Step:
        """A step that sees nothing particular to the cell, so that one run of it serves them all."""
        return Step(
            name=name,
            argv=argv,
            cwd="${src}",
            folders=self.folders,
            timeout=self.component.timeout,
            env={"PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1"},
            path=tuple(self.cell.toolchain.path),
        )


def step_inputs(steps: Sequence[Step]) -> list[object]:
    """What of the steps belongs in a cache key: not their limits, nor where their folders are."""
    return [(step.argv, step.cwd, step.env, step.path, step.network, _passed(step), _scripts(step)) for step in steps]


def _passed(step: Step) -> dict[str, str | None]:
    return {name: os.environ.get(name) for name in step.pass_env}


def _scripts(step: Step) -> list[str]:
    """Each of our scripts stands alone, so a step depends on those that it names."""
    names = (word.removeprefix("${scripts}/") for word in step.argv if word.startswith("${scripts}/"))
    return [file_digest(SCRIPTS / name) for name in names]
