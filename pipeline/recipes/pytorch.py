"""PyTorch itself, from its source tree."""

from pipeline.executors.base import Step
from pipeline.plan.cells import Cell
from pipeline.recipes import sdk
from pipeline.recipes.compiler_cache import launchers
from pipeline.recipes.final_options import RECORDER, recorder_environment
from pipeline.recipes.job import Job
from pipeline.recipes.python_project import PythonProject, full_version

_TREE = ("python", "${scripts}/pytorch_tree.py")
_SETUPTOOLS, _SCIKIT_BUILD = ["--if-backend=setuptools"], ["--if-backend=scikit-build-core"]
_WITH_FLASH_ATTENTION = ("gfx90a", "gfx942", "gfx950", "gfx11", "gfx12")
_WITHOUT_COMPOSABLE_KERNEL = ("gfx900", "gfx906", "gfx90c", "gfx101", "gfx103", "gfx125")
_GCC_FALSE_ALARMS = "-Wno-error=maybe-uninitialized -Wno-error=uninitialized -Wno-error=restrict"


class PyTorch(PythonProject):
    check_flags = ("--same-version",)
    requirement_files = ("requirements.txt", "requirements-build.txt")

    def hipify(self, job: Job) -> list[Step]:
        if job.cell.backend != "rocm":
            return []
        return [job.shared_step("hipify", job.cell.toolchain.python, "tools/amd_build/build_amd.py")]

    def configure(self, job: Job) -> list[Step]:
        rocm = sdk.rocm_packages(job.cell)
        flags = [f"--rocm-packages={rocm.version}"] if rocm else []
        flags += ["--windows"] if sdk.on_windows(job.cell) else []
        defines = [f"{name}={job.component.options.get(name, value)}" for name, value in RECORDER.items()]
        return [
            self.build_environment(job),
            *([self.command(job, "configure", *_TREE, "prepare", *flags)] if flags else []),
            self.command(job, "configure", "python", "setup.py", "build", "--cmake-only", launch=_SETUPTOOLS),
            self.command(job, "configure", "python", "${scripts}/scikit_configure.py", *defines, launch=_SCIKIT_BUILD),
        ]

    def build(self, job: Job) -> list[Step]:
        compile_all = ("cmake", "--build", "build", "--parallel", "${jobs}")
        return [
            self.command(job, "build", *compile_all, "--target", "install", launch=_SETUPTOOLS),
            self.command(job, "build", *compile_all, launch=_SCIKIT_BUILD),  # it installs as it packages
            # scikit-build-core leaves out what git ignores.
            *self.package(job, "package", "torch/_rocm_init.py", "torch/lib/*.dll"),
        ]

    def finish_flags(self, job: Job) -> list[str]:
        return [f"--torch-commit={job.commit}"] if job.commit else []

    def environment(self, job: Job) -> dict[str, str]:
        cell = job.cell
        env = {
            "PYTORCH_BUILD_VERSION": full_version(job),
            "PYTORCH_BUILD_NUMBER": "1",
            "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
            "USE_ROCM": _switch(cell.backend == "rocm"),
            "USE_CUDA": _switch(cell.backend == "cuda"),
            "USE_MPI": "OFF",
            "USE_NUMA": "OFF",
            "USE_GLOO": "ON",
            "BUILD_TEST": "0",
            **launchers(cell),
            **RECORDER,
            **recorder_environment(job),
        }
        if sdk.on_windows(cell):
            # No compiler cache can keep an object whose debug information is in a shared file.
            env |= {"USE_KINETO": "OFF", "CMAKE_MSVC_DEBUG_INFORMATION_FORMAT": "Embedded"}
        if requirements := _install_requirements(job):
            env["PYTORCH_EXTRA_INSTALL_REQUIREMENTS"] = "|".join(requirements)
        if cell.backend == "rocm":
            env |= _gpu_features(job) | (_bundled_libraries(cell) if sdk.rocm_packages(cell) else {})
        return env


def _switch(on: bool) -> str:
    return "ON" if on else "OFF"


def _install_requirements(job: Job) -> list[str]:
    rocm = sdk.rocm_packages(job.cell)
    requirements = [f"rocm[libraries]=={rocm.version}"] if rocm else []
    return requirements + (["triton==<wheel:triton>"] if _has_triton(job) and not job.unbuilt else [])


def _has_triton(job: Job) -> bool:
    return "triton" in job.component.needs or job.dependency_with("triton") is not None


def _gpu_features(job: Job) -> dict[str, str]:
    targets, windows = job.cell.targets, sdk.on_windows(job.cell)
    # AOTriton picks the targets that it knows, and fails to configure if there is none.
    flash = any(target.startswith(_WITH_FLASH_ATTENTION) for target in targets) and (windows or _has_triton(job))
    composable_kernel = not windows and not all(target.startswith(_WITHOUT_COMPOSABLE_KERNEL) for target in targets)
    return {
        "USE_FLASH_ATTENTION": _switch(flash),
        "USE_MEM_EFF_ATTENTION": _switch(flash),
        "USE_ROCM_CK_GEMM": _switch(composable_kernel),
    }


def _bundled_libraries(cell: Cell) -> dict[str, str]:
    """ROCm's pip packages bring OpenBLAS, and on Linux their own libdrm, liblzma and so on."""
    root = sdk.rocm_root(cell)
    env = {"BLAS": "OpenBLAS", "OpenBLAS_HOME": f"{root}/lib/host-math", "OpenBLAS_LIB_NAME": "rocm-openblas"}
    if sdk.on_windows(cell):
        return env
    system = f"{root}/lib/rocm_sysdeps"
    return env | {
        "CXXFLAGS": f"-I{system}/include -I{root}/include/roctracer {_GCC_FALSE_ALARMS}",
        "LDFLAGS": f"-L{system}/lib",
        "LD_LIBRARY_PATH": f"{system}/lib",
        "PKG_CONFIG_PATH": f"{system}/lib/pkgconfig",
    }
