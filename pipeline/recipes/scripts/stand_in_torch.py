"""Runs a script with a `torch` that has no native code, and answers as a ROCm build does, or with no target a CPU one.

The extension builder, hipify and the version are the real files of the wheel unpacked at ROOT. Only what they and
a typical setup.py ask of the native part is stood in for. Whatever else is asked for is written to REPORT, since a
setup.py that catches the error may go on to choose other flags than it would on ROCm.
"""

import argparse
import importlib
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

asked: set[str] = set()


class Part(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__"):
            asked.add(f"{self.__name__}.{name}")
        raise AttributeError(f"the stand-in for torch has no {self.__name__}.{name}")


class ImportWatcher:
    """Last of the finders, so it hears only of what the others lack."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name.startswith("torch."):
            asked.add(name)


def add_part(name: str, folder: Path | None = None, /, **members: object) -> None:
    part = sys.modules[name] = Part(name)
    part.__spec__ = ModuleSpec(name, None, origin=str(folder / "__init__.py") if folder else None, is_package=True)
    part.__path__ = part.__spec__.submodule_search_locations = [str(folder)] if folder else []
    part.__file__ = part.__spec__.origin
    vars(part).update(members)
    parent, _, own = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], own, part)


def yes() -> bool:
    return True


def no() -> bool:
    return False


def find_hip() -> tuple[str, str]:
    """Where ROCm is, and the version of its HIP."""
    if not (hipcc := shutil.which("hipcc")):
        sys.exit("the toolchain has no hipcc")
    said = subprocess.run([hipcc, "--version"], capture_output=True, text=True, check=False)
    if not (version := re.search(r"HIP version: *(\d+\.\d+\S*)", said.stdout)):
        sys.exit(f"hipcc does not say its version: {said.stderr.strip()}")
    return str(Path(hipcc).resolve().parents[1]), version[1]


def add_torch(root: Path, hip: str | None) -> None:
    add_part("torch", root / "torch")
    add_part("torch.utils", root / "torch" / "utils")
    version = importlib.import_module("torch.version")
    rocm = hip and ".".join(hip.split(".")[:2])
    release = version.__version__.partition("+")[0] + (f"+rocm{rocm}" if rocm else "+cpu")
    vars(version).update(__version__=release, hip=hip, rocm=rocm and f"{rocm}.0", cuda=None, xpu=None)
    has_type = (root / "torch" / "torch_version.py").is_file()
    typed = importlib.import_module("torch.torch_version").__version__ if has_type else release
    vars(sys.modules["torch"]).update(__version__=typed, compiled_with_cxx11_abi=yes)


def add_native_parts(targets: list[str], has_gpu: bool) -> None:
    pybind = {"_PYBIND11_COMPILER_TYPE": None, "_PYBIND11_STDLIB": None, "_PYBIND11_BUILD_ABI": None}
    add_part("torch._C", _GLIBCXX_USE_CXX11_ABI=True, _cuda_getArchFlags=lambda: " ".join(targets), **pybind)
    add_part("torch.__config__", parallel_info=lambda: "ATen parallel backend: OpenMP\n")
    add_part("torch.xpu", _is_compiled=no, is_available=no)
    add_part("torch.backends")
    add_part("torch.backends.cuda", is_built=lambda: bool(targets))
    add_part("torch.backends.mps", is_built=no, is_available=no)
    add_part("torch.backends.openmp", is_available=yes)
    gpu = {
        "current_device": lambda: 0,
        "get_device_properties": lambda device=None: SimpleNamespace(gcnArchName=targets[0]),
    }
    add_part(
        "torch.cuda",
        _is_compiled=lambda: bool(targets),
        is_available=lambda: has_gpu,
        device_count=lambda: int(has_gpu),
        get_arch_list=lambda: targets if has_gpu else [],
        **(gpu if has_gpu else {}),
    )


def prepare_setuptools() -> None:
    setuptools: Any = importlib.import_module("setuptools")  # which also provides distutils
    setuptools.Distribution.fetch_build_eggs = lambda self, requires: []  # as under pip, setup_requires fetches nothing
    command: Any = importlib.import_module("setuptools.command.build_ext").build_ext
    build_extension = command.build_extension

    def in_own_folder(self: Any, extension: Any) -> None:
        """Two extensions may compile one source to one object with different defines. Both must be seen."""
        shared, self.build_temp = self.build_temp, str(Path(self.build_temp, extension.name))
        try:
            build_extension(self, extension)
        finally:
            self.build_temp = shared

    command.build_extension = in_own_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("report", type=Path)
    parser.add_argument("script")
    parser.add_argument("--modules", action="append", default=[], help="a folder of further modules")
    parser.add_argument("--gpu", action="store_true", help="answer as a machine that has the first target")
    parser.add_argument("--argument", action="append", default=[], help="one for the script")
    args = parser.parse_args()
    sys.path[1:1] = [*args.modules, str(args.root)]
    targets, hip = list(filter(None, os.environ["PYTORCH_ROCM_ARCH"].split(";"))), None
    if targets:
        home, hip = find_hip()
        os.environ.setdefault("ROCM_HOME", home)
    add_torch(args.root, hip)
    add_native_parts(targets, args.gpu)
    prepare_setuptools()
    sys.meta_path.append(ImportWatcher)
    sys.argv = [args.script, *args.argument]
    runpy.run_path(args.script, run_name="__main__")
    release = sys.modules["torch"].__version__.partition("+")[0]
    report = {"torch": release, "hip": hip or "", "lacked": sorted(asked - sys.modules.keys())}
    args.report.write_text(json.dumps(report), "utf-8")


if __name__ == "__main__":
    main()
