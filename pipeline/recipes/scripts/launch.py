"""Runs a command, after filling in what only the build's own machine knows.

    <rocm-root>      where ROCm's pip packages are, by `rocm-sdk path`
    <rocm-version>   of the ROCm in ROCM_PATH
    <cuda-version>   of nvcc, as in 128
    <version>        the source's version.txt; without that file, a variable that holds this is unset
    <wheel:NAME>     the version of an installed package

They are filled in wherever they stand in the command or the environment.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

_MARK = re.compile(r"<(rocm-root|rocm-version|cuda-version|version|wheel:[\w.-]+)>")


def output_of(*argv: str) -> str:
    try:
        return subprocess.check_output(argv, encoding="utf-8").strip()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"rocm-pipeline: error: '{' '.join(argv)}' failed: {error}")


def first_word(file: Path, advice: str) -> str:
    words = file.read_text("utf-8-sig").split() if file.is_file() else []
    if not words:
        sys.exit(f"rocm-pipeline: error: {file} is missing or empty; {advice}")
    return words[0]


@cache
def value_of(mark: str) -> str:
    if mark == "rocm-root":
        return Path(output_of(sys.executable, "-m", "rocm_sdk", "path", "--root")).as_posix()
    if mark == "rocm-version":
        file = Path(os.environ["ROCM_PATH"], ".info", "version")
        return first_word(file, "state the toolchain's rocm.path and rocm.version").partition("-")[0]
    if mark == "cuda-version":
        home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
        nvcc = shutil.which("nvcc", path=Path(home, "bin")) or "nvcc"
        return "".join(re.findall(r"release (\d+)\.(\d+)", output_of(nvcc, "--version"))[0])
    if mark == "version":
        return first_word(Path("version.txt"), "it must hold the version").partition("+")[0]
    return metadata.version(mark.removeprefix("wheel:"))


def filled(text: str) -> str:
    return _MARK.sub(lambda match: value_of(match[1]), text)


def backend() -> str:
    project = Path("pyproject.toml")
    uses_scikit = project.is_file() and "scikit_build_core.build" in project.read_text("utf-8")
    return "scikit-build-core" if uses_scikit else "setuptools"


def cached_compiler(tool: str, folder: Path) -> str:
    """torch takes CXX for one program, and asks it what it is, so the cache goes in a script."""
    script = folder / "c++"
    script.write_text(f'#!/bin/sh\nexec {tool} {os.environ.get("CXX") or "c++"} "$@"\n')
    script.chmod(0o755)
    return str(script)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--if-backend", choices=["setuptools", "scikit-build-core"], help="else do nothing")
    parser.add_argument("--cache-cxx", metavar="TOOL", help="run CXX through this compiler cache")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    if args.if_backend not in (None, backend()):
        return 0
    versionless = not Path("version.txt").is_file()
    env = {name: value for name, value in os.environ.items() if not (versionless and "<version>" in value)}
    for name in [name for name in env if _MARK.search(env[name])]:
        env[name] = filled(env[name])
        print(f"{name}={env[name]}")
    # The source is no checkout, so git would report on whichever repository holds the cache.
    env["GIT_CEILING_DIRECTORIES"] = str(Path.cwd().parent)
    if args.cache_cxx:
        env["CXX"] = cached_compiler(args.cache_cxx, Path(sys.prefix))
    program, *words = map(filled, args.command)
    if not (found := shutil.which(program, path=env["PATH"])):
        sys.exit(f"rocm-pipeline: error: {program}: no such program")
    print("+", program, *words, flush=True)
    status = subprocess.call([found, *words], env=env)
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    sys.exit(main())
