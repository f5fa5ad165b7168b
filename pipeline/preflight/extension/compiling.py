"""One pass of the compiler over a hipified copy, and what its failure means."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from msgspec import structs

from pipeline.binaries.audit import audit
from pipeline.diagnose.hipify import origin
from pipeline.errors import BadInput
from pipeline.executors.base import Executor, Step
from pipeline.preflight.extension.blame import Blamed, Project, TorchSource, blame, outside_includes
from pipeline.preflight.extension.passes import Pass
from pipeline.recipes.compiler_cache import with_compiler_cache
from pipeline.recipes.job import Job
from pipeline.record.audit import Kernel
from pipeline.record.findings import Finding, Location
from pipeline.runtime.context import Context
from pipeline.runtime.steps import CellOutput, run_steps
from pipeline.sources.trees import walk
from pipeline.store.digests import digest

# These list the builder's commands. They differ between targets, and no compiler reads them.
_GRAPH_FILES = ("build.ninja", "compile_commands.json")

Outcome = Finding | str | None  # the project's fault, why the pass cannot be judged, or None if it compiles


def _label(run: Pass) -> str:
    return f"{PurePosixPath(run.source).stem}-{run.target or 'host'}-{digest(run.source, run.flags)[:6]}"


@dataclass
class HipifiedCopy:
    """A project in its workspace, after setup.py has run."""

    context: Context
    executor: Executor
    job: Job
    output: CellOutput
    other_rocm: str | None  # the version that the real build has, if not the toolchain's
    torch: TorchSource | None

    @cached_property
    def files(self) -> list[str]:
        return sorted(path for path in walk(self.job.folders["src"].path) if not path.endswith(_GRAPH_FILES))

    @cached_property
    def identity(self) -> str:
        """Equal passes over copies of equal identity have the same outcome."""
        job = self.job
        tree = self.context.trees.ingest(job.folders["src"].path, self.files, job.root / "hipified.index")
        tools = self.executor.identity, job.cell.toolchain.env, [str(path) for path in job.needs.values()]
        return digest(tree, job.name, job.component.env, self.other_rocm, tools)

    def check(self, run: Pass, deadline: float) -> Outcome:
        if time.monotonic() >= deadline:
            return "the budget ran out"
        step = self._compile(run, _label(run), run.source, deadline)
        with self.executor.session():
            done = run_steps(self.executor, [step], replace(self.output, announce=lambda text: None), self.job.name)
            if done.ok:
                return None
            if time.monotonic() >= deadline:
                return "the budget ran out"
            error, log = done.findings[0], self.output.folder / str(done.stages[0].log)
            root = self.executor.locate("src", self.job.folders["src"])
            project = Project(root, run.directory, self.files, run.include_folders, self.torch)
            lines = log.read_text("utf-8", "replace").split("\n")
            blamed = blame(error, lines, project, lambda: self._control(run, project, log, deadline), self.other_rocm)
        source = Location(project.own(run.source) or run.source)
        if isinstance(blamed, str):
            return f"{self._before_hipify(source)} is not judged: {blamed}"
        return self._finding(error, blamed, source)

    def object_of(self, run: Pass) -> Path:
        return self.job.folders["out"].path / f"{_label(run)}.o"

    def kernels(self, run: Pass) -> list[Kernel] | None:
        """The kernels in the object of a pass that compiled. None if it holds no machine code, as with -fgpu-rdc."""
        try:
            (found,) = audit([self.object_of(run)])
        except (BadInput, ValueError):
            return None
        return found.kernels if found.targets and "-fgpu-rdc" not in run.flags else None

    def _step(self, run: Pass, name: str, deadline: float, *argv: str) -> Step:
        step = self.job.step(name, *argv, cwd=run.directory)
        step = replace(step, network=False, timeout=max(1, min(step.timeout, deadline - time.monotonic())))
        return with_compiler_cache(step, self.job, self.context.store.root, self.executor.identity)

    def _compile(self, run: Pass, name: str, source: str, deadline: float) -> Step:
        cached = ["ccache"] if self.job.cell.toolchain.compiler_cache.tool == "ccache" else []
        return self._step(run, name, deadline, *cached, *run.flags, "-c", source, "-o", f"${{out}}/{name}.o")

    def _control(self, run: Pass, project: Project, log: Path, deadline: float) -> bool:
        """Whether a file compiles that includes what the source does from outside, and holds nothing else."""
        name, build = f"{log.stem}-control", self.job.folders["build"].path
        self.executor.run(self._step(run, name, deadline, *run.flags, "-E", "-dI", run.source), build / f"{name}.i")
        with (build / f"{name}.i").open(encoding="utf-8", errors="replace") as preprocessed:
            includes = outside_includes(preprocessed, project)
        control = build / f"{name}{PurePosixPath(run.source).suffix}"
        control.write_text("".join(f"{line}\n" for line in includes), "utf-8")
        step = self._compile(run, name, f"${{build}}/{control.name}", deadline)
        return self.executor.run(step, log.with_stem(name)).ok

    def _finding(self, error: Finding, blamed: Blamed, source: Location) -> Finding:
        seen_at = blamed.place or source
        place = self._before_hipify(seen_at)
        explanation = [blamed.why] if blamed.why else []
        if seen_at != place:
            explanation.insert(0, f"The compiler met it at {seen_at}, which hipify made from this file.")
        later = [line for line in error.follow_on if "error: " in line]  # not hipcc's echo of our command
        return structs.replace(error, location=place, explanation=explanation, follow_on=later, component=self.job.name)

    def _before_hipify(self, place: Location) -> Location:
        def read(path: str) -> str | None:
            file = self.job.folders["src"].path / path
            return file.read_text("utf-8", "replace") if file.is_file() else None

        # A project may have a HIP file of its own, whose name only looks like that of a translation.
        if not (read(place.file) or "").startswith("// !!! This is a file automatically generated by hipify"):
            return place
        return origin(place, read, self.files) or place
