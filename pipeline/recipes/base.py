"""What a recipe provides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.executors.base import Step
from pipeline.recipes import sdk
from pipeline.recipes.job import Job


@dataclass(frozen=True)
class TestSetup:
    """How to get from a component's artifacts, in the folder `artifacts`, to a Python that can run its tests."""

    python: str
    steps: Sequence[Step] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    path: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()  # goes before every command of the suite
    gpu_query: Step | None = None  # runs hipInfo, where only the environment has it


class Recipe:
    compiles = True  # if not, the patched and hipified tree is itself the product
    builds_in_source = False
    incremental = True  # if not, what a build left in `src` is gone before the next
    makes_device_code = True  # if not, the audit asks for no target, and cells with equal steps share one build
    source_is_artifact = False  # the source's own file is put in `out` before the steps
    needed_to_configure = True  # if not, `--until configure` configures its dependents without building it
    translator: tuple[str, ...] = ()  # globs on the files that a dependent component's hipify may read
    build_folder = ("build", "")  # the folder, and the path in it, of CMakeCache.txt and Ninja's files

    def hipify(self, job: Job) -> list[Step]:
        """Steps that translate `src` in place."""
        return []

    def configure(self, job: Job) -> list[Step]:
        """Every step up to a compile database. They must be safe to repeat."""
        return []

    def build(self, job: Job) -> list[Step]:
        """Steps that leave the artifacts in `out`."""
        return []

    def check(self, job: Job) -> list[Step]:
        """Steps that install the artifacts in `out`, and a last one that tries them."""
        return []

    def command(self, job: Job, name: str, *argv: str) -> Step:
        """A step that runs in the build's own environment, as the commands of its compile database need."""
        return job.step(name, *argv)

    def audited_targets(self, job: Job) -> tuple[str, ...]:
        return job.cell.targets if self.makes_device_code else ()

    def test_setup(self, job: Job, requirements: Sequence[str], *, with_sdk: bool = False) -> TestSetup:
        python, env = job.cell.toolchain.python, {"ARTIFACTS_DIR": "${artifacts}"}
        path: tuple[str, ...] = ()
        if with_sdk and not sdk.rocm_packages(job.cell):  # only the recipes of wheels install ROCm's packages
            env, path = env | sdk.test_environment(job.cell), tuple(sdk.sdk_path(job.cell))
        if not requirements:
            return TestSetup(python, env=env, path=path)
        inner = venv_python(job, "${build}/venv")
        steps = [
            job.step("venv", python, "-m", "venv", "--system-site-packages", "${build}/venv"),
            job.step("requirements", inner, "-m", "pip", "install", *requirements, network=True),
        ]
        return TestSetup(inner, steps, env, path)

    def build_path(self, job: Job) -> Path:
        name, inside = self.build_folder
        return job.folders[name].path / inside


def venv_python(job: Job, venv: str) -> str:
    return f"{venv}/Scripts/python.exe" if sdk.on_windows(job.cell) else f"{venv}/bin/python"
