"""A project that builds against an installed torch, such as torchaudio or torchvision. It hipifies itself."""

from pipeline.executors.base import Step
from pipeline.recipes import sdk
from pipeline.recipes.job import Job
from pipeline.recipes.python_project import VENV, PythonProject, full_version


class TorchExtension(PythonProject):
    incremental = False  # torch's Ninja files do not list the headers of a HIP source

    def configure(self, job: Job) -> list[Step]:
        graph = ("python", "${scripts}/extension_graph.py", *job.component.setup_args)
        return [
            self.build_environment(job),
            self.check_in(job, "configure", VENV),  # against the wrong torch, it would quietly leave its kernels out
            self.command(job, "configure", *graph, launch=_launch(job)),
        ]

    def build(self, job: Job) -> list[Step]:
        return self.package(job, "build", launch=_launch(job))

    def finish_flags(self, job: Job) -> list[str]:
        return ["--require-torch=<wheel:torch>"] if job.component.require_torch else []

    def environment(self, job: Job) -> dict[str, str]:
        backend, tool = job.cell.backend, job.cell.toolchain.compiler_cache.tool
        env = {
            "BUILD_VERSION": full_version(job),
            "USE_ROCM": str(int(backend == "rocm")),
            "USE_CUDA": str(int(backend == "cuda")),
            # Most extensions otherwise go by whether the builder has a GPU.
            "FORCE_CUDA": str(int(backend != "cpu")),
        }
        if backend == "cuda" and tool != "none":
            env["PYTORCH_NVCC"] = f"{tool} nvcc"
        return env


def _launch(job: Job) -> list[str]:
    tool = job.cell.toolchain.compiler_cache.tool
    return [] if tool == "none" or sdk.on_windows(job.cell) else [f"--cache-cxx={tool}"]
