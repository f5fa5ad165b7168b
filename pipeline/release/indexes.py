"""Which cells of a release share a pip index, and the commands that install their wheels."""

import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from packaging.utils import canonicalize_name
from packaging.version import Version

from pipeline.plan.cells import Cell
from pipeline.plan.expand import id_word
from pipeline.recipes.sdk import rocm_packages
from pipeline.redaction import without_credentials
from pipeline.release.wheels import WheelFile

INDEXES = "whl"
_PYPI = "https://pypi.org/simple"


@dataclass(frozen=True)
class ReleasedWheel:
    wheel: WheelFile
    sha256: str
    sbom: Path
    cell: Cell
    component: str


@dataclass(frozen=True)
class Index:
    path: str  # relative to the release, or to the folder of `--index`
    wheels: Sequence[ReleasedWheel]  # of each cell, so one file may be there twice

    @property
    def cells(self) -> list[Cell]:
        return list({each.cell.id: each.cell for each in self.wheels}.values())

    def install(self, url: str, *, uv: bool = False) -> str:
        """`url` is the index's own. pip takes the best version of all indexes, and uv the first index with the name."""
        cell = self.cells[0]
        rocm, others = rocm_packages(cell), []
        if rocm:
            others.append(without_credentials(rocm.index or ""))
        if uv:
            words = ["uv", "pip", "install", *(word for index in (url, *others) for word in ("--index", index))]
            words += ["--prerelease=allow"] if rocm and not (rocm.version or "").replace(".", "").isdigit() else []
        else:
            others += [_PYPI] if self._requires_other_projects else []
            words = ["pip", "install", "--index-url", url]
            words += [word for index in others for word in ("--extra-index-url", index)]
        words += dict.fromkeys(self._requirement(each, url, bool(others) and not uv) for each in self.wheels)
        if rocm:
            devices = dict.fromkeys(f"device-{target.partition(':')[0]}" for c in self.cells for target in c.targets)
            words.append(f"rocm[{','.join(['libraries', *devices])}]=={rocm.version}")
        if cell.system == "windows":  # neither cmd nor PowerShell passes these on unquoted
            return " ".join(f'"{w}"' if set(w) & set(",;&") else subprocess.list2cmdline([w]) for w in words)
        return shlex.join(words)

    @property
    def _requires_other_projects(self) -> bool:
        own = {"rocm", *(each.wheel.project for each in self.wheels)}
        requirements = (requirement for each in self.wheels for requirement in each.wheel.requirements)
        return any(canonicalize_name(r.name) not in own and "extra" not in str(r.marker) for r in requirements)

    def _requirement(self, released: ReleasedWheel, url: str, with_other_indexes: bool) -> str:
        wheel = released.wheel
        if not with_other_indexes or _names_its_source(wheel.version):
            return f"{wheel.name}=={wheel.version}"
        # PyPI or AMD may have this very version, so only the file's address is exact.
        requirement = f"{wheel.name} @ {url}/{wheel.project}/{quote(wheel.path.name)}#sha256={released.sha256}"
        files = {each.wheel.path.name for each in self.wheels if each.wheel.project == wheel.project}
        python = released.cell.axes.get("python", "").rstrip("t")
        return f"{requirement} ; python_version == '{python}'" if python and len(files) > 1 else requirement


def _names_its_source(version: Version) -> bool:
    return (version.local or "").startswith(("git", "patched"))


def plan_indexes(wheels: Sequence[ReleasedWheel], cells: Mapping[str, Cell]) -> list[Index]:
    """Cells that differ only in Python, or in the GPU of a shared build, get one index if their wheels agree."""
    indexes: dict[str, Index] = {}
    for shared, pythons in ((True, True), (True, False), (False, True), (False, False)):
        groups: dict[str, list[ReleasedWheel]] = {}
        for each in wheels:
            name = _name(each.cell, [w.component for w in wheels if w.cell is each.cell], cells, shared, pythons)
            groups.setdefault(f"{INDEXES}/{name}", []).append(each)
        last = not shared and not pythons
        made = {p: Index(p, group) for p, group in groups.items() if last or (p not in indexes and _agree(group))}
        indexes |= made
        placed = {cell.id for index in made.values() for cell in index.cells}
        wheels = [each for each in wheels if each.cell.id not in placed]
    order = list(cells)
    return sorted(indexes.values(), key=lambda index: order.index(index.cells[0].id))


def _name(cell: Cell, components: Sequence[str], cells: Mapping[str, Cell], shared: bool, pythons: bool) -> str:
    """It is made from the cell's id, so that an index keeps its address from one release to the next."""
    builds = [cell.shared[name].cells for name in components if name in cell.shared] if shared else []
    peers = [cells[peer] for peer in cells if builds and all(peer in build for build in builds)]
    name = f"{peers[0].id}-shared" if len(peers) > 1 else cell.id
    if pythons and "python" in cell.axes:
        return f"{name}-".replace(f"-{id_word('python', cell.axes['python'])}-", "-", 1)[:-1]
    return name


def _agree(group: Sequence[ReleasedWheel]) -> bool:
    """Whether no name has two contents, and one command serves every cell."""
    contents = {(each.wheel.path.name, each.sha256) for each in group}
    return len(contents) == len(dict(contents)) and len(set(_wanted_by_cell(group))) == 1


def _wanted_by_cell(group: Sequence[ReleasedWheel]) -> Iterator[object]:
    for cell in {each.cell.id: each.cell for each in group}.values():
        versions = frozenset((each.wheel.project, each.wheel.version) for each in group if each.cell is cell)
        yield versions, repr(rocm_packages(cell))
