"""Imports installed wheels, and checks that the torch beside them is the one that the cell is for. Needs no GPU."""

import argparse
import importlib
import re
import sys
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any


def top_level_modules(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        found = (re.fullmatch(r"(\w+)(/__init__\.py|\.py|(\.[\w-]+)?\.(so|pyd))", name) for name in archive.namelist())
        names = {match[1] for match in found if match}
    return sorted(names - {"test", "tests", "benchmark", "benchmarks", "examples", "setup"})  # packaged by mistake


def faults_of(torch: Any, backend: str, targets: list[str]) -> list[str]:
    if backend == "cpu":
        return []
    built_for = "rocm" if torch.version.hip else "cuda" if torch.version.cuda else None
    if built_for != backend:
        kind = f"built for {built_for}" if built_for else "CPU-only"
        return [f"torch {torch.__version__} is {kind}, but the cell is for {backend}"]
    # torch.cuda.get_arch_list() is empty where there is no GPU.
    have = [flag.partition(":")[0] for flag in (torch._C._cuda_getArchFlags() or "").replace(";", " ").split()]
    print(f"torch {torch.__version__} is built for {backend}:", *have)
    return [
        f"torch {torch.__version__} lacks the target {target}; it has {', '.join(have) or 'none'}"
        for target in targets
        if not any(runs_on(built, target) for built in have)
    ]


def runs_on(built: str, target: str) -> bool:
    """NVIDIA's code also runs on later GPUs of its generation."""
    numbers = [re.fullmatch(r"sm_(\d+)(\d)", name) for name in (built, target)]
    if numbers[0] and numbers[1]:
        return numbers[0][1] == numbers[1][1] and numbers[0][2] <= numbers[1][2]
    return built == target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", choices=["rocm", "cuda", "cpu"], help="its backend; without this, torch is left out")
    parser.add_argument("--targets", nargs="*", default=[])
    parser.add_argument("--same-version", action="store_true", help="torch.__version__ must be its wheel's")
    parser.add_argument("--wheels", type=Path, help="a folder; the top-level modules of its wheels are imported")
    parser.add_argument("--modules", nargs="*", default=[])
    args = parser.parse_args()
    if args.torch:  # first, since an extension's libraries need torch's loaded
        torch = importlib.import_module("torch")
        faults = faults_of(torch, args.torch, args.targets)
        if args.same_version and str(torch.__version__) != (packaged := metadata.version("torch")):
            faults.append(f"torch says that it is {torch.__version__}, but its wheel is {packaged}")
        if faults:
            sys.exit("\n".join(f"rocm-pipeline: error: {fault}" for fault in faults))
    wheels = sorted(args.wheels.glob("*.whl")) if args.wheels else []
    modules = [*args.modules, *(name for wheel in wheels for name in top_level_modules(wheel))]
    if wheels and not modules:
        sys.exit(f"rocm-pipeline: error: {wheels[0].name} has no top-level module; name what to import under 'imports'")
    for name in modules:
        print(f"imported {name} from {importlib.import_module(name).__file__}", flush=True)


if __name__ == "__main__":
    main()
