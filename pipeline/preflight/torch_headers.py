"""What an extension needs of a torch that is configured and not built: its headers, its hipify and its builder."""

from collections.abc import Callable
from dataclasses import dataclass

from pipeline.preflight.extension.toolchain import TORCH, pins
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.store.entries import empty_folder

_VERSION = "__version__ = {!r}\ndebug = False\ngit_version = {!r}\ncuda = hip = rocm = xpu = None\n"


@dataclass
class InstallHeaders(Stage):
    """It follows a stage that ran the generators. Its failure is no finding, since `build` has no such step."""

    name, phase = "install-headers", "build"
    is_generated: Callable[[], bool]
    tree: str | None = None  # laid out as in a wheel
    problem: str = "its headers were not all generated"

    def run(self, task: Task) -> StageResult:
        if not self.is_generated():
            return StageResult()
        job, trees = task.job, task.context.trees
        package = empty_folder(job.folders["build"].path / "headers") / TORCH
        own = [glob for glob in pins().components[TORCH].only if glob.startswith("torch/")]
        trees.checkout(task.context.subset(task.tree, own), package.parent)
        folder, inside = task.recipe.build_folder
        words = ("python", "${scripts}/install_headers.py", f"${{{folder}}}/{inside}", f"${{build}}/headers/{TORCH}")
        done = task.run_steps([task.recipe.command(job, self.name, *words)])
        if not done.ok:
            self.problem = f"its headers could not be installed: {done.findings[0].message}"
            return StageResult()
        version = task.component.version or (trees.read(task.tree, "version.txt") or b"0.0.0").decode().strip()
        (package / "version.py").write_text(_VERSION.format(version, job.commit or "unknown"), "utf-8")
        self.tree = trees.whole_folder(package.parent)
        return StageResult()
