"""What a PyTorch source tree needs beyond its own build. Run it in the tree."""

import argparse
import importlib
import os
import shutil
import sys
from pathlib import Path

_PRELOADS = (
    *("amd_comgr", "amdhip64", "hiprtc", "hipblas", "hipfft", "hiprand", "hipsparse", "hipsparselt", "hipsolver"),
    *("hipblaslt", "miopen", "hipdnn", "rocm-openblas"),
)
_LINUX_PRELOADS = (
    *("amd_smi", "rocm_smi64", "rocm_sysdeps_liblzma", "rocprofiler-sdk", "rocprofiler-sdk-roctx", "roctracer64"),
    *("roctx64", "rccl", "hipfile"),
)
_LOADER = """\
def initialize():
    import rocm_sdk

    rocm_sdk.initialize_process(preload_shortnames={names!r}, check_version={version!r})
"""
_OPENMP = "libomp140.x86_64.dll"
_SHORT_PATH = 32  # characters; PyTorch's objects lie more than 200 deeper, and Windows's limit is 260


def write_loader(version: str) -> None:
    """torch's libraries have no path to ROCm's pip packages, so `import torch` loads those first."""
    rocm_sdk, names = importlib.import_module("rocm_sdk"), []
    for name in _PRELOADS + (() if sys.platform == "win32" else _LINUX_PRELOADS):
        try:
            rocm_sdk.find_libraries(name)
            names.append(name)
        except (ModuleNotFoundError, FileNotFoundError):
            print(f"ROCm {version} has no {name}, so torch will not preload it")
    Path("torch/_rocm_init.py").write_text(_LOADER.format(names=names, version=version), "utf-8")


def copy_windows_libraries() -> None:
    """torch_cpu.dll imports them, and neither Windows nor PyTorch's build provides them."""
    if not (redistributable := os.environ.get("VCTOOLSREDISTDIR")):
        sys.exit("rocm-pipeline: error: VCToolsRedistDir is not set; give the toolchain 'setup: msvc'")
    libraries = sorted(Path(redistributable).rglob(_OPENMP))[:1]
    if not libraries:
        sys.exit(f"rocm-pipeline: error: {redistributable} has no {_OPENMP}; install Visual Studio's C++ tools for x64")
    if libuv := os.environ.get("LIBUV_ROOT"):
        libraries.append(Path(libuv, "bin", "uv.dll"))
    else:
        print("warning: libuv_ROOT is not set, so torch will lack torch.distributed")
    Path("torch/lib").mkdir(parents=True, exist_ok=True)
    for library in libraries:
        if not library.is_file():
            sys.exit(f"rocm-pipeline: error: {library} does not exist; correct libuv_ROOT")
        shutil.copyfile(library, Path("torch/lib", library.name))


def check_windows_paths() -> None:
    source, advice = str(Path.cwd()), r"set ROCM_PIPELINE_WORK to a short folder such as C:\b, not a subst drive"
    if " " in source + sys.prefix:
        sys.exit(f"rocm-pipeline: error: PyTorch cannot be built in {source}, which has a space in its path; {advice}")
    if len(source) > _SHORT_PATH:
        if not long_paths_enabled():
            sys.exit(
                f"rocm-pipeline: error: {source} is too long a path while Windows's LongPathsEnabled is off; {advice}"
            )
        print(f"warning: some tools fail below a path as long as {source}; {advice}")


def long_paths_enabled() -> bool:
    if sys.platform == "win32":
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SYSTEM\CurrentControlSet\Control\FileSystem") as key:
                return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0])
        except FileNotFoundError:
            pass
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["prepare"])
    parser.add_argument("--rocm-packages", metavar="VERSION", help="torch will run on these pip packages")
    parser.add_argument("--windows", action="store_true")
    args = parser.parse_args()
    if args.windows:
        check_windows_paths()
        copy_windows_libraries()
    if args.rocm_packages:
        write_loader(args.rocm_packages)


if __name__ == "__main__":
    main()
