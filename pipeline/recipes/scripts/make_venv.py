"""Makes a virtual environment with ROCm, wheels and requirements. One that has them already is left alone."""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import uuid
import venv
import zipfile
import zlib
from collections.abc import Sequence
from email.parser import BytesHeaderParser
from pathlib import Path

_ASK_BACKEND = "import build; print(*sorted(build.ProjectBuilder('.').build_system_requires), sep='\\n')"
_LOCAL_PIN = re.compile(r"[^;@]*==\s*[\w.]+\+")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path)
    parser.add_argument("--python", help="the version that this Python must have")
    parser.add_argument("--system-packages", action="store_true")
    parser.add_argument("--rocm", help="a requirement, such as rocm[libraries]==7.14.0")
    parser.add_argument("--rocm-index")
    parser.add_argument("--wheels", type=Path, action="append", default=[], help="a folder of them")
    parser.add_argument("--if-present", type=Path, action="append", default=[], help="a file of requirements")
    parser.add_argument("--backend", action="store_true", help="also what builds the current folder's project")
    parser.add_argument("--without", action="append", default=[], help="a package to remove afterwards")
    parser.add_argument("--pip", nargs=argparse.REMAINDER, default=[], help="further arguments for pip")
    return parser.parse_args()


def name_of(text: str) -> str:
    """Of the project in a requirement."""
    return re.sub(r"[-_.]+", "_", re.split(r"[^\w.-]", text.strip())[0]).lower()


def requirements_of(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        metadata = next(name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        return list(BytesHeaderParser().parsebytes(archive.read(metadata)).get_all("Requires-Dist", []))


def build_system() -> str:
    """That table of pyproject.toml. The rest changes often, and a new environment has Ninja rebuild everything."""
    text = Path("pyproject.toml").read_text("utf-8") if Path("pyproject.toml").is_file() else ""
    table = re.search(r"(?ms)^\[build-system\].*?(?=^\[|\Z)", text)
    return table[0] if table else text


def fingerprint(files: Sequence[Path]) -> str:
    facts = [sys.executable, sys.version, sys.argv[1:], build_system(), list(map(str, files))]
    state = hashlib.sha256(json.dumps(facts).encode())
    for file in files:
        with file.open("rb") as stream:
            while chunk := stream.read(1 << 20):
                state.update(chunk)
    return state.hexdigest()


class Environment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.python = str(folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python"))

    def create(self, system_packages: bool) -> None:
        """Installing pip takes longer than most of what follows, so it is copied from the first environment."""
        seed = Path(os.environ["PIP_CACHE_DIR"], f"seed-{zlib.crc32(sys.version.encode()):08x}")
        seeded = seed.is_dir()
        venv.create(self.folder, system_packages, clear=True, symlinks=os.name != "nt", with_pip=not seeded)
        packages = next(self.folder.glob("Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"))
        if seeded:
            shutil.copytree(seed, packages, dirs_exist_ok=True)
            return
        draft = shutil.copytree(packages, seed.with_name(uuid.uuid4().hex))
        try:
            draft.rename(seed)
        except OSError:  # another cell was first
            shutil.rmtree(draft)

    def run(self, *words: object, check: bool = True) -> bool:
        argv = [self.python, "-I", *map(str, words)]
        print("+", *argv, flush=True)
        status = subprocess.call(argv)
        if status and check:
            sys.exit(status)
        return not status

    def install(self, *words: object, check: bool = True) -> bool:
        return self.run("-m", "pip", "install", "--no-compile", "--progress-bar=off", *words, check=check)

    def install_rocm(self, requirement: str, index: str) -> None:
        # Only AMD's index is asked: PyPI's `rocm` is a placeholder. The package is an sdist that looks at the
        # machine as it builds, so pip's cache must not keep it.
        self.install("--index-url", index, "--no-cache-dir", "--no-deps", re.sub(r"\[.*\]", "", requirement))
        self.install("--index-url", index, requirement)
        if "devel" in requirement:
            self.run("-m", "rocm_sdk", "init")

    def install_wheels(self, wheels: Sequence[Path], others: Sequence[str], rocm_index: str | None) -> None:
        """A wheel made elsewhere may pin a companion, such as its Triton, that no index has."""
        at_hand = {"rocm", *(name_of(wheel.name.split("-")[0]) for wheel in wheels)}
        wanted = [need for wheel in wheels for need in requirements_of(wheel) if name_of(need) not in at_hand]
        companions = [need for need in wanted if _LOCAL_PIN.match(need)]
        if not companions:
            if wheels or others:
                self.install(*wheels, *others)
            return
        self.install("--no-deps", *wheels)
        rest = [need for need in wanted if need not in companions]
        if rest := rest + [word for word in others if name_of(word) not in at_hand]:
            self.install(*rest)
        for companion in companions:
            index = ["--extra-index-url", rocm_index] if rocm_index else []
            if not self.install("--quiet", *index, companion, check=False):
                print(f"note: going on without {companion}; to have it, give its wheel too", flush=True)

    def backend_requirements(self) -> list[str]:
        self.install("build")
        asked = subprocess.run([self.python, "-I", "-c", _ASK_BACKEND], stdout=subprocess.PIPE, encoding="utf-8")
        if asked.returncode:
            sys.exit(asked.returncode)
        return [line for line in asked.stdout.splitlines() if line]


def main() -> None:
    args = parse_arguments()
    if args.python and not sys.version.startswith(tuple(args.python.rstrip("t") + end for end in ". ")):
        actual = sys.version.split()[0]
        sys.exit(f"rocm-pipeline: error: the cell is for Python {args.python}, but the toolchain's is {actual}")
    wheels = [wheel for folder in args.wheels for wheel in sorted(folder.glob("*.whl"))]
    lists = [file for file in args.if_present if file.is_file()]
    named = [Path(word) for word in args.pip if word.endswith(".txt")]
    stamp, wanted = args.venv / "contents.sha256", fingerprint([*wheels, *lists, *filter(Path.is_file, named)])
    if stamp.is_file() and stamp.read_text() == wanted:
        print(f"{args.venv} is up to date")
        return
    environment = Environment(args.venv)
    environment.create(args.system_packages)
    if args.rocm:
        environment.install_rocm(args.rocm, args.rocm_index)
    others = [*(f"--requirement={file}" for file in lists), *args.pip]
    others += environment.backend_requirements() if args.backend else []
    environment.install_wheels(wheels, others, args.rocm_index)
    if args.without:
        environment.run("-m", "pip", "uninstall", "--yes", *args.without)
    stamp.write_text(wanted)


if __name__ == "__main__":
    main()
