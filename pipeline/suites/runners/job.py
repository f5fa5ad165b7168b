"""The input and the result of a runner, and the session that runs its steps."""

import shutil
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path, PurePath

from pipeline.config.suites import Suite
from pipeline.errors import BadInput
from pipeline.executors.base import Executor, Folder, Outcome, Step, expand, placeholders
from pipeline.executors.gpus import Gpu, visibility
from pipeline.plan.cells import Cell
from pipeline.record.suites import Results, Timing, shard_path
from pipeline.suites.benchmarks import read_benchmarks
from pipeline.suites.junit import read_junit
from pipeline.suites.results import Tests, across_reports, add_results

HARNESS = ".harness"  # in the folder `reports`: the plugin's files and `${scratch}`, which are not kept
MAX_STEPS = 200  # where every test crashes, as on a lost GPU, more processes would show nothing new
_VISIBLE = {"amd": "HIP_VISIBLE_DEVICES", "nvidia": "CUDA_VISIBLE_DEVICES"}


@dataclass(frozen=True)
class ShardJob:
    cell: Cell
    name: str
    suite: Suite
    cell_folder: Path
    folders: Mapping[str, Folder]
    env: Mapping[str, str]
    path: Sequence[str]
    python: str
    _: KW_ONLY
    shard: tuple[int, int] = (1, 1)
    gpus: Sequence[Gpu] = ()  # the machine's
    given: Sequence[int] = ()  # indices into `gpus`
    launcher: Sequence[str] = ()
    tests: Sequence[str] = ()
    skips: Mapping[str, str] = field(default_factory=dict)  # those to leave unrun
    timings: Mapping[str, float] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return self.cell_folder / shard_path(self.suite.component, self.name, *self.shard)

    @property
    def reports(self) -> Path:
        return self.folder / "reports"

    @property
    def log(self) -> Path:
        return self.folder / "suite.log"

    def step(self, argv: Sequence[str], env: Mapping[str, str] = {}) -> Step:
        shard, shards = self.shard
        values = {
            "python": self.python,
            "shard": str(shard),
            "shard_index": str(shard - 1),
            "shards": str(shards),
            "is_rocm": str(int(self.cell.backend == "rocm")),
            "scratch": f"${{reports}}/{HARNESS}",
        }
        merged = {**self.env, **self._visibility(), **self.suite.env, **env}
        return Step(
            name=f"suite {self.name}" + (f" {shard}/{shards}" if shards > 1 else ""),
            argv=tuple(expand(word, values) for word in (*self.launcher, *argv)),
            cwd="${src}",
            folders={**self.folders, "reports": Folder(self.reports, writable=True)},
            timeout=self.suite.timeout,
            env={name: expand(value, values) for name, value in merged.items()},
            path=tuple(self.path),
            network=self.suite.network,
            gpus=self.gpus[self.given[0]].vendor if self.given else None,
        )

    def _visibility(self) -> dict[str, str]:
        """Hides the other GPUs, such as one in the processor, which tests would otherwise take as device 0."""
        if not self.given:
            return dict.fromkeys(_VISIBLE.values(), "-1")
        vendor, inherited = self.gpus[self.given[0]].vendor, visibility()
        present = [index for index, gpu in enumerate(self.gpus) if gpu.vendor == vendor]
        if len(present) == len(self.given):
            return {}
        chosen = inherited.get(_VISIBLE[vendor]) or inherited.get(_VISIBLE["nvidia"])
        names = list(dict.fromkeys(map(str.strip, chosen.split(",")) if chosen else map(str, range(len(present)))))
        kept = ",".join(name for name, index in zip(names, present, strict=False) if index in self.given)
        if vendor == "nvidia":  # nvidia-smi counts in the order of the bus
            return {_VISIBLE[vendor]: kept, "CUDA_DEVICE_ORDER": inherited.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")}
        return {name: kept for name in _VISIBLE.values() if name == _VISIBLE[vendor] or name in inherited}


@dataclass
class Attempt:
    """The results of one process."""

    tests: Tests = field(default_factory=dict)
    pending: list[str] = field(default_factory=list)  # it ended before these
    others: list[str] = field(default_factory=list)  # in the suite, but left to other shards or not selected
    faults: dict[str, str] = field(default_factory=dict)
    timings: dict[str, Timing] = field(default_factory=dict)
    partition: str | None = None
    retry_with: dict[str, list[str]] = field(default_factory=dict)  # by failed test, those that shared its fixture
    complete: bool = False  # it had given all its results when it met the time limit
    idle: bool = False  # the suite has tests, but this shard got none

    @property
    def failed(self) -> bool:
        return any(result.state == "fail" for result in self.tests.values())


class Session:
    """Runs a job's steps within its time limit, and gathers the files that they leave."""

    def __init__(self, job: ShardJob, executor: Executor) -> None:
        self.job = job
        self.commands: list[list[str]] = []
        self._executor = executor
        self._deadline = time.monotonic() + job.suite.timeout
        self._output_from = 0

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    @property
    def may_go_on(self) -> bool:
        return self.seconds_left > 0 and len(self.commands) < MAX_STEPS

    def run(self, step: Step, *, within: float | None = None) -> Outcome:
        log = self.job.log
        self._output_from = log.stat().st_size if log.exists() else 0
        values = placeholders(self._executor, step)
        self.commands.append([expand(word, values) for word in step.argv])
        return self._executor.run(replace(step, timeout=max(1, min(self.seconds_left, within or step.timeout))), log)

    def in_source(self, path: str) -> str:
        """Makes a path that a step printed relative to the source tree, if it is inside."""
        source = self._executor.locate("src", self.job.folders["src"])
        return path.replace("\\", "/").removeprefix(source.replace("\\", "/") + "/")

    def output(self) -> Iterator[str]:
        """The lines that the last step printed."""
        with self.job.log.open("rb") as file:
            file.seek(self._output_from)
            yield from (line.decode(errors="replace").rstrip("\r\n") for line in file)

    def clear(self, globs: Sequence[str]) -> None:
        """Deletes old reports, so that none is mistaken for this step's."""
        for glob in globs:
            for path in self._matches(glob):
                path.unlink()

    def keep(self, glob: str) -> dict[Path, Path]:
        """Moves the files into the shard's folder, out of the next step's way. Returns their new paths by the old."""
        kept = {}
        for path in self._matches(glob):
            target = self.job.folder / f"step-{len(self.commands)}" / path.name
            target.parent.mkdir(exist_ok=True)
            while target.exists():
                target = target.with_stem(f"{path.stem}-{len(list(target.parent.iterdir()))}")
            kept[path] = Path(shutil.move(path, target))
        return kept

    def read_reports(self, attempt: Attempt, junit: Sequence[str], *, optional: bool = False) -> Tests:
        """Also reads the suite's benchmarks. A report that is missing or broken becomes a fault of `attempt`."""
        reports: dict[PurePath, Tests] = {}
        benchmarked: Tests = {}
        for glob in [*junit, *self.job.suite.benchmarks]:
            if not (paths := self.keep(glob)) and not (optional and glob in junit):
                attempt.faults["report"] = f"it left no report at {glob}"
            for origin, path in paths.items():
                try:
                    found = Results(tests=read_junit(path)) if glob in junit else read_benchmarks(path)
                except BadInput as error:
                    problem = error.problems[0]
                    attempt.faults["report"] = f"{path.name}:{problem.line or 1}: {problem.message}"
                    continue
                # run_test.py gives each file and backend a folder, so all reports in one are retries.
                name = origin.with_name("all") if self.job.suite.runner == "run_test" else origin
                add_results(reports.setdefault(name, {}) if glob in junit else benchmarked, found.tests)
                attempt.timings |= found.timings
        return across_reports(reports) if junit else benchmarked

    def _matches(self, glob: str) -> list[Path]:
        root = self.job.reports if glob.startswith("${reports}/") else self.job.folders["src"].path
        pattern = glob.removeprefix("${reports}/").removeprefix("${src}/").replace("\\", "/")
        files = (path for path in root.glob(pattern) if path.is_file() and not path.is_symlink())
        return sorted(path for path in files if path.resolve().is_relative_to(root.resolve()))


class Runner(ABC):
    retries_itself = False

    def __init__(self, job: ShardJob) -> None:
        self._job = job

    @abstractmethod
    def steps(self) -> list[Step]:
        """Those of a run in which nothing fails."""

    @abstractmethod
    def attempt(self, session: Session, only: Sequence[str] | None) -> Attempt:
        """Runs the job's tests, or just `only`, in a new process."""


def ending(outcome: Outcome) -> str:
    """How a process ended, to follow "it"."""
    if outcome.timed_out:
        return "was still running at the suite's time limit"
    if outcome.out_of_memory:
        return "ran out of memory"
    if outcome.out_of_processes:
        return "reached the limit on processes"
    number = outcome.exit_code - 128
    if 0 < number < 32 and number in set(signal.Signals):
        return f"crashed with {signal.Signals(number).name}"
    return f"exited with status {outcome.exit_code}"
