"""Writes the files that a project needs to be built. It never replaces one."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from minijinja import Environment

from pipeline.config.load import load_matrix
from pipeline.errors import BadInput
from pipeline.init.cmake_project import read_project
from pipeline.paths import shipped

MATRIX = "matrices/default.yaml"  # so `build` needs no argument
WORKFLOW = ".github/workflows/rocm.yml"
_CTEST_FILE = "matrices/ctest/CTestTestfile.cmake"
_UNKNOWN_HOME = "OWNER/rocm-pipeline", "REF"


@dataclass
class Starter:
    recipe: str
    written: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def init(root: Path) -> Starter:
    starter, home = Starter(_recipe(root)), _home()
    files = _cmake_files(root) if starter.recipe == "cmake" else _extension_files(root)
    if taken := [name for name in files if _is_taken(root / name)]:
        raise BadInput("this file exists, and init replaces nothing; edit it, or move it away", root / taken[0])
    if _is_taken(root / WORKFLOW):
        starter.notes.append(f"{WORKFLOW} exists, and was left as it is.")
    else:
        files[WORKFLOW] = _render("workflow.yml", repository=home[0], ref=home[1])
        if home == _UNKNOWN_HOME:
            starter.notes.append(f"In {WORKFLOW}, replace OWNER and REF by the owner and commit of rocm-pipeline.")
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        with (root / name).open("xb") as file:
            file.write(text.encode())
        starter.written.append(name)
    return starter


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _recipe(root: Path) -> str:
    if not root.is_dir():
        raise BadInput("this is not a folder", root)
    setup = root / "setup.py"
    if setup.is_file() and re.search(rb"cpp_extension|\b(Cpp|CUDA|Build)Extension\b", setup.read_bytes()):
        return "torch-extension"
    if (root / "CMakeLists.txt").is_file():
        return "cmake"
    raise BadInput("this folder has neither a CMakeLists.txt nor the setup.py of a torch extension", root.absolute())


def _cmake_files(root: Path) -> dict[str, str]:
    project = read_project(root)
    files = {MATRIX: _render("cmake.yaml", name=_name(root), project=project)}
    return files | ({_CTEST_FILE: _render("CTestTestfile.cmake", project=project)} if project.tests else {})


def _extension_files(root: Path) -> dict[str, str]:
    files = ("test_*.py", "*_test.py")
    tests = [name for name in ("test", "tests") if any(any(root.glob(f"{name}/**/{file}")) for file in files)]
    builder = load_matrix(shipped("matrices") / "forks.yaml").toolchains["manylinux"]
    return {MATRIX: _render("extension.yaml", name=_name(root), tests=tests, builder=builder)}


def _name(root: Path) -> str:
    """The folder's name without its version, in the letters that a component's name may have."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"-v?\d[\w.]*$", "", root.resolve().name.lower()))
    name = "-".join(words)[:40].rstrip("-")
    return name if name[:1].isalpha() and name not in ("null", "true", "false") else "project"


def _home() -> tuple[str, str]:
    """The GitHub repository and commit that this copy was installed from, if pip recorded them."""
    with suppress(PackageNotFoundError):
        origin = json.loads(distribution("rocm-pipeline").read_text("direct_url.json") or "{}")
        found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", origin.get("url", ""))
        if found and "vcs_info" in origin:
            return found[1], origin["vcs_info"]["commit_id"]
    return _UNKNOWN_HOME


def _render(template: str, **values: object) -> str:
    environment = Environment(undefined_behavior="strict", trim_blocks=True, keep_trailing_newline=True)
    text = Path(__file__).with_name("templates").joinpath(f"{template}.j2").read_text("utf-8")
    return environment.render_str(text, **values)
