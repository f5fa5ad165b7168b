"""How a cell's ROCm or CUDA reaches a Python project's build. A `<mark>` is filled in by scripts/launch.py."""

import re

from pipeline.config.matrix import Rocm
from pipeline.plan.cells import Cell
from pipeline.recipes.job import Job

_DEFAULT_ROCM = "/opt/rocm"


def rocm_packages(cell: Cell) -> Rocm | None:
    rocm = cell.toolchain.rocm
    return rocm if cell.backend == "rocm" and rocm and rocm.index else None


def rocm_root(cell: Cell) -> str:
    rocm = cell.toolchain.rocm
    return "<rocm-root>" if rocm_packages(cell) else (rocm and rocm.path) or _DEFAULT_ROCM


def on_windows(cell: Cell) -> bool:
    return cell.toolchain.builds_on == "windows"


def sdk_path(cell: Cell) -> list[str]:
    return [f"{rocm_root(cell)}/bin"] if cell.backend == "rocm" else []


def sdk_environment(cell: Cell) -> dict[str, str]:
    env = {"DISTUTILS_USE_SDK": "1"} if on_windows(cell) else {}
    if cell.backend == "cuda":
        versions = (re.sub(r"sm_(\d+)(\d)", r"\1.\2", target) for target in cell.targets)
        env["TORCH_CUDA_ARCH_LIST"] = ";".join(versions)
    if cell.backend != "rocm":
        return env
    root = rocm_root(cell)
    env |= {"ROCM_HOME": root, "ROCM_PATH": root, "PYTORCH_ROCM_ARCH": ";".join(cell.targets)}
    env["CMAKE_PREFIX_PATH"] = f"{root}/lib/cmake"
    if rocm_packages(cell):
        # With ROCM_PATH set, clang looks for the device libraries where the classic layout has them.
        env["HIP_DEVICE_LIB_PATH"] = f"{root}/lib/llvm/amdgcn/bitcode"
    if on_windows(cell):
        clang = f"{root}/lib/llvm/bin" if rocm_packages(cell) else f"{root}/bin"
        env |= {"HIP_CLANG_PATH": clang, "CC": f"{clang}/clang-cl.exe", "CXX": f"{clang}/clang-cl.exe"}
    return env


def test_environment(cell: Cell) -> dict[str, str]:
    """For tests that compile code. A test image need have no compiler of its own."""
    env, root = sdk_environment(cell), rocm_root(cell)
    if not rocm_packages(cell) or on_windows(cell):
        return env
    system = f"{root}/lib/rocm_sysdeps"
    env |= {"CC": f"{root}/lib/llvm/bin/clang", "CXX": f"{root}/lib/llvm/bin/clang++"}
    env |= dict.fromkeys(("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), f"{system}/include")
    env |= dict.fromkeys(("LIBRARY_PATH", "LD_LIBRARY_PATH"), f"{root}/lib/host-math/lib:{system}/lib")
    return env | {"PKG_CONFIG_PATH": f"{system}/lib/pkgconfig"}


def compiler_cache_environment(cell: Cell) -> dict[str, str]:
    """For hipcc, which CMake's launchers miss. Wrapping clang itself can leave torch CPU-only."""
    tool = cell.toolchain.compiler_cache.tool
    env: dict[str, str] = {}
    if tool != "none" and cell.backend == "rocm" and not on_windows(cell):
        env["HIP_CLANG_LAUNCHER"] = tool
    if tool == "ccache" and rocm_packages(cell):
        env["CCACHE_COMPILERCHECK"] = "%compiler% --version"  # not its time, which is that of pip's installing it
    return env


def local_version(job: Job) -> str:
    """What follows the `+`, in the normal form that wheels' names have."""
    stated = job.component.local_version
    commit = [f"git{job.commit[:8]}"] if job.commit and re.fullmatch("[0-9a-f]{40}", job.commit) else []
    patches = [f"patched{job.patched_tree[:8]}"] if job.patched_tree else []
    text = ".".join([*commit, *patches, _platform(job.cell)]) if stated is None else stated
    parts = re.findall(r"(?:<[\w-]+>|[a-z0-9])+", text.lower())
    return ".".join(str(int(part)) if part.isdigit() else part for part in parts)


def _platform(cell: Cell) -> str:
    rocm = cell.toolchain.rocm
    version = (rocm and rocm.version) or "<rocm-version>"
    rocm_tag = f"devrocm{version}" if "dev" in version else f"rocm{version}"
    return {"rocm": rocm_tag, "cuda": "cu<cuda-version>", "cpu": "cpu"}[cell.backend]
