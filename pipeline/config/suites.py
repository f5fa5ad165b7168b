"""Test suites and the release policy, as a matrix states them."""

import re
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from pipeline.config.pins import Address, Commit
from pipeline.config.schema import Model
from pipeline.config.values import (
    Allowance,
    Bytes,
    LocalPath,
    Name,
    Scalar,
    Seconds,
    Selector,
    Settings,
    Word,
    Words,
    folded,
    names_one_of,
    one_or_many,
)


def _stated(value: str) -> str:
    if not value:
        raise ValueError("it must not be empty")
    return value


def _inside(globs: list[str]) -> list[str]:
    """Files that match are deleted before a run, so a glob must stay in the suite's own folders."""
    for glob in globs:
        path = PureWindowsPath(glob.removeprefix("${reports}/").removeprefix("${src}/"))
        if path.anchor or ".." in path.parts or not path.parts or "${" in path.parts[0]:
            raise ValueError(f"'{glob}' must be relative to the source tree, or start with ${{reports}}/")
    return globs


def _in_repository(folder: str) -> str:
    path = PureWindowsPath(folder)
    if path.anchor or ".." in path.parts or set(folder) & set("*?["):
        raise ValueError(f"'{folder}' must be a folder inside the repository, with no wildcard")
    return path.as_posix()


def _modules(names: list[str]) -> list[str]:
    if wrong := [name for name in names if not re.fullmatch(r"\w[\w/.-]*", name)]:
        raise ValueError(f"'{wrong[0]}' is not a module of run_test.py, such as nn/test_convolution")
    return [name.removeprefix("test/").removesuffix(".py") for name in names]


def _systems(names: list[str]) -> list[str]:
    for name in names:
        if name.lower() not in ("linux", "windows"):
            raise ValueError(f"'{name}' is not a system; choose from linux, windows")
    return [name.lower() for name in names]


def _bare_count(value: Any) -> Any:
    return [{"passes": value}] if isinstance(value, str | int) else value


SuiteName = Annotated[Name, names_one_of("suites")]
SuiteNames = Annotated[list[SuiteName], BeforeValidator(one_or_many)]
Stated = Annotated[Word, AfterValidator(_stated)]
ReportGlobs = Annotated[Words, AfterValidator(_inside)]
HistoryMark = Annotated[Literal["flaky", "already-failing"], BeforeValidator(folded)]
RunnerName = Annotated[Literal["pytest", "run_test", "gtest", "ctest", "command"], BeforeValidator(folded)]


class Gate(Model):
    """The conditions for running a suite. If one is unmet, the suite is not run and the record says why."""

    system: Annotated[Words, AfterValidator(_systems)] = []
    targets: Words = Field([], description="Globs on gfx targets. Implies one GPU.")
    gpus: int = Field(0, ge=0)
    gpu_memory: Bytes | None = Field(None, description="Of each GPU. Implies one GPU.")
    optional_gpus: bool = Field(False, description="Gives the suite the GPUs that there are, though it needs none.")
    limit_gpus: bool = Field(False, description="Gives the suite only the GPUs that it asks for.")
    options: Settings = Field({}, description="Build options of the suite's component.")
    after: SuiteNames = Field([], description="Suites that must have passed on the cell.")

    @model_validator(mode="after")
    def _check_limit(self) -> Self:
        if self.limit_gpus and (self.optional_gpus or not (self.gpus or self.targets or self.gpu_memory)):
            raise ValueError("'limit_gpus' needs a number of 'gpus', and cannot go with 'optional_gpus'")
        return self


class Count(Model):
    """The fewest tests that must pass, over all shards. The last rule that applies wins."""

    passes: int = Field(ge=1)
    gpus: int = Field(0, ge=0, description="Applies from this many GPUs.")
    when: Selector = {}


class Listed(Model):
    test: Stated
    reason: Stated
    when: Selector = {}


class Skip(Listed):
    versions: Words = Field([], description="Releases of the component, such as 2.11.")


class SkipFile(Model):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    skips: list[Skip] = []


class PinnedSkipList(Model):
    """A folder of another repository with lists in TheRock's form: generic.py and pytorch_<version>.py."""

    repository: Address
    commit: Commit
    folder: Annotated[Stated, AfterValidator(_in_repository)]
    when: Selector = {}


class Waiver(Allowance):
    """A known failure. The test runs and is reported, but does not fail the suite through the day `until`."""

    test: Stated
    reason: Stated
    when: Selector = {}


_COUNTS = {"anyOf": [{"type": "integer"}, {"type": "array", "items": {"type": "object", "required": ["passes"]}}]}


class Suite(Model):
    component: Annotated[Name, names_one_of("components")]
    runner: RunnerName = "pytest"
    when: Selector = Field({}, description="The cells that have this suite at all.")
    required: bool = True
    gate: Gate = Gate()
    tests: Words = Field([], description="For pytest, paths or node ids; for run_test, modules.")
    exclude: Annotated[Words, AfterValidator(_modules)] = Field([], description="For run_test, modules to leave out.")
    command: list[Scalar] = Field([], description="The program and its arguments; the runner's usual one by default.")
    args: list[Scalar] = []
    env: Settings = {}
    network: bool = False
    files: Words = Field(["**"], description="The part of the source tree that the suite needs.")
    requirements: Words = Field([], description="Arguments for pip, to install what the tests import.")
    rocm_sdk: bool = Field(False, description="Gives the tests the compilers and headers of ROCm.")
    junit: ReportGlobs = Field([], description="For 'command': globs, each of which must match a report.")
    benchmarks: ReportGlobs = Field([], description="Globs on pytest-benchmark or Google Benchmark JSON.")
    max_slowdown_percent: float | None = Field(None, ge=0, description="Past this, a slower benchmark is a regression.")
    expect: Annotated[list[Count], BeforeValidator(_bare_count), WithJsonSchema(_COUNTS)] = []
    skips: list[Skip] = []
    skip_files: Annotated[list[LocalPath], BeforeValidator(one_or_many)] = []
    skip_lists: list[PinnedSkipList] = []
    version: Word | None = Field(None, description="For skip lists; by default, from the tree's version.txt.")
    waivers: list[Waiver] = []
    unstable: list[Listed] = Field([], description="Tests whose results are shown and never block.")
    excuse_from_history: Annotated[list[HistoryMark], BeforeValidator(one_or_many)] = Field(
        [], description="With --history, a failed test that has one of these marks does not fail the suite."
    )
    shards: int = Field(1, ge=1, le=256)
    retries: int = Field(1, ge=0, le=10, description="How often failures run again, in a new process.")
    timeout: Seconds = Field(3600, description="For a shard, with its retries.")
    test_timeout: Seconds = 900

    @model_validator(mode="after")
    def _check_runner(self) -> Self:
        if self.runner in ("command", "gtest") and not (self.command or self.args):
            raise ValueError(f"the runner '{self.runner}' needs a 'command'")
        if self.tests and self.runner not in ("pytest", "run_test"):
            raise ValueError(f"the runner '{self.runner}' takes no 'tests'; select them in its 'command'")
        if self.exclude and self.runner != "run_test":
            raise ValueError(f"'exclude' is for the runner 'run_test', not '{self.runner}'")
        if self.junit and self.runner != "command":
            raise ValueError(f"'junit' is for the runner 'command'; '{self.runner}' finds its own reports")
        if self.shards > 1 and not self.can_shard:
            raise ValueError("to have shards, a 'command' must use ${shard} or ${shard_index}, and ${shards}")
        return self

    @property
    def can_shard(self) -> bool:
        words = " ".join([*self.command, *self.args, *self.env.values()])
        return self.runner != "command" or "${shard}" in words or "${shard_index}" in words


class Requirement(Model):
    suites: SuiteNames = Field(min_length=1)
    when: Selector = Field({}, description="The cells, among those that have the suite.")
    gpus: int = Field(0, ge=0, description="The fewest GPUs that it must have run with.")


class Release(Model):
    """What `report --gate` asks for, beyond the required suites."""

    require: list[Requirement] = []
