"""Triton. It compiles kernels at run time, so one wheel serves every GPU."""

import shlex

from pipeline.executors.base import Step
from pipeline.recipes import sdk
from pipeline.recipes.job import Job
from pipeline.recipes.python_project import PythonProject


class Triton(PythonProject):
    incremental = False  # its setup.py keeps what earlier commits staged
    makes_device_code = False
    needed_to_configure = False
    requirement_files = ("python/requirements.txt",)

    def uses_torch(self, job: Job) -> bool:
        return False

    def configure(self, job: Job) -> list[Step]:
        return [self.build_environment(job)]

    def build(self, job: Job) -> list[Step]:
        return self.package(job, "build")

    def environment(self, job: Job) -> dict[str, str]:
        tool, local = job.cell.toolchain.compiler_cache.tool, sdk.local_version(job)
        # A ROCm on the search path has an LLVM too, and Triton must find its own.
        options = {"CMAKE_FIND_USE_CMAKE_ENVIRONMENT_PATH": "FALSE", "TRITON_BUILD_UT": "OFF"}
        options |= {} if tool == "none" else {f"CMAKE_{language}_COMPILER_LAUNCHER": tool for language in ("C", "CXX")}
        return {
            "TRITON_WHEEL_VERSION_SUFFIX": local and f"+{local}",
            "TRITON_HOME": "${build}",  # where it keeps the LLVM that it downloads
            "TRITON_BUILD_WITH_CCACHE": "OFF",
            "TRITON_APPEND_CMAKE_ARGS": shlex.join(f"-D{name}={value}" for name, value in options.items()),
            **({"ROCM_PATH": sdk.rocm_root(job.cell)} if "<rocm-version>" in local else {}),
        }
