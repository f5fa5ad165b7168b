"""A CMake project, built with Ninja. What it installs is its artifacts."""

from pipeline.executors.base import Step
from pipeline.recipes.base import Recipe
from pipeline.recipes.compiler_cache import launchers
from pipeline.recipes.final_options import RECORDER, recorder_environment
from pipeline.recipes.job import Job


class CMake(Recipe):
    def hipify(self, job: Job) -> list[Step]:
        torch = job.dependency_with("torch-headers")
        if job.cell.backend != "rocm" or torch is None:
            return []
        python = job.cell.toolchain.python
        return [job.shared_step("hipify", python, "${scripts}/hipify.py", "project", torch, "${src}")]

    def configure(self, job: Job) -> list[Step]:
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
            "CMAKE_INSTALL_PREFIX": "${out}",
            **RECORDER,
            **launchers(job.cell),
            **_architectures(job),
            **_prefixes(job),
            **job.component.options,
        }
        defines = (f"-D{name}={value}" for name, value in options.items())
        argv = ("cmake", "-S", "${src}", "-B", "${build}", "-G", "Ninja", "--no-warn-unused-cli", *defines)
        return [job.step("configure", *argv, env=recorder_environment(job))]

    def build(self, job: Job) -> list[Step]:
        return [
            job.step("build", "cmake", "--build", "${build}", "--parallel", "${jobs}"),
            job.step("install", "cmake", "--install", "${build}"),
        ]


def _architectures(job: Job) -> dict[str, str]:
    targets = ";".join(job.cell.targets)
    return {
        "rocm": {"GPU_TARGETS": targets, "CMAKE_HIP_ARCHITECTURES": targets},
        "cuda": {"CMAKE_CUDA_ARCHITECTURES": targets.replace("sm_", "")},
        "cpu": {},
    }[job.cell.backend]


def _prefixes(job: Job) -> dict[str, str]:
    """Lets `find_package` and `find_library` see the CMake projects that this one depends on."""
    needs = [name for name in job.component.needs if job.cell.components[name].recipe == "cmake"]
    return {"CMAKE_PREFIX_PATH": ";".join(f"${{needs.{name}}}" for name in needs)} if needs else {}
