"""The default matrix, against the shell loop that a careful engineer would write.

The loop has the same cells, image, commands and ccache. It unpacks and hipifies torch's headers once, keeps its
build trees and file times, and runs one `docker run` per cell, one cell after another, each on every core.
Neither side builds an unpatched baseline, and both find the image built and the wheel downloaded.
"""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bench.measure import PRODUCT, Cost, Row, timed
from pipeline.config.load import find_matrix, load_matrix
from pipeline.paths import CACHE_VARIABLE, shipped
from pipeline.plan.expand import plan_cells
from pipeline.recipes.job import SCRIPTS
from pipeline.runtime.context import Context
from pipeline.sources.downloads import download
from pipeline.store.entries import Store

ONE_CELL = "linux-gfx94X-dcgpu"
LOOP = """\
set -eu
cd "$(dirname "$0")"
run() {{ docker run --rm --network none -u "$(id -u):$(id -g)" -e HOME=/tmp -v {scripts}:/scripts:ro "$@"; }}
if [ ! -d torch ]; then
  echo {sha256}' '{wheel} | sha256sum --check --quiet
  unzip -q {wheel} 'torch/include/*' 'torch/utils/hipify/*' -d torch
  run -v "$PWD/torch:/src" {image} python3 /scripts/hipify.py headers /src >headers.log 2>&1
fi
cell() {{
  mkdir -p ccache "$1/build" "$1/out" "$1/src"
  rm -rf "$1/new"
  cp -r {kernels} "$1/new"
  for patch in {patches}; do patch -s -p1 -d "$1/new" <"$patch"; done
  run -v "$PWD/$1/new:/new" -v "$PWD/$1/src:/src" -v "$PWD/$1/build:/build" -v "$PWD/$1/out:/out" \\
    -v "$PWD/torch:/needs/torch-headers:ro" -v "$PWD/ccache:/ccache" -e CCACHE_DIR=/ccache -e ARTIFACTS_DIR=/out \\
    -w /src {image} sh -ec "$2" >"$1/log" 2>&1
}}
"""
# Copies only what differs, so that Ninja sees the other files as unchanged.
SYNC = """python3 /scripts/hipify.py project /needs/torch-headers /new
(cd /new; find . -type f | while read -r f; do cmp -s "$f" "/src/$f" || install -D "$f" "/src/$f"; done)"""

# Compiles the library's sources once more. The seed keeps ccache from taking one copy for another.
COPY = """
add_library({name} OBJECT)
foreach(property SOURCES INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS LINK_LIBRARIES)
  get_property(value TARGET native_kernels PROPERTY ${{property}})
  set_property(TARGET {name} PROPERTY ${{property}} ${{value}})
endforeach()
target_compile_options({name} PRIVATE -frandom-seed={name})
"""


@dataclass(frozen=True)
class Contest:
    folder: Path
    loop: Path
    command: list[str]

    def both(self) -> tuple[Cost, Cost]:
        env = {CACHE_VARIABLE: str(self.folder / "cache")}
        return timed(self.command, cwd=self.folder, env=env), timed(["sh", self.loop])


def _best(pairs: Iterable[tuple[Cost, Cost]]) -> tuple[Cost, Cost]:
    product, loop = zip(*pairs, strict=True)
    return min(product), min(loop)


def _commands(cell: dict) -> str:
    lines = [SYNC]
    for action in cell["actions"]:
        if action["stage"] in ("configure", "install"):
            lines.append(shlex.join(action["argv"]))
        elif action["stage"] == "build":
            lines.append(shlex.join([*action["argv"][:-1], str(os.cpu_count())]))
        elif action["stage"] == "suite host":
            lines.append("python3 -m pytest --junitxml=/out/junit.xml tests/test_host.py")
    return "\n".join(lines)


def _contest(folder: Path, glob: str, copies: int) -> Contest:
    kernels, matrix = shutil.copytree(shipped("kernels"), folder / "kernels"), load_matrix(find_matrix("default"))
    with (kernels / "CMakeLists.txt").open("a") as cmake:
        cmake.writelines(COPY.format(name=f"copy{number}") for number in range(1, copies))
    pin = matrix.components["torch-headers"].source
    wheel = download(pin)
    download(pin.model_copy(update={"url": str(wheel)}), store=Store(folder / "cache"))
    command = [*PRODUCT, "build", "--cell", glob, "--baseline", "none", "--source", f"kernels={kernels}"]
    script = LOOP.format(
        scripts=shlex.quote(str(SCRIPTS)),
        wheel=shlex.quote(str(wheel)),
        sha256=pin.sha256,
        image=Context().toolchains.ready(plan_cells(matrix)[0]).record.image_id,
        kernels=shlex.quote(str(kernels)),
        patches=shlex.join(str(patch.file) for patch in matrix.components["kernels"].patches),
    )
    for cell in json.loads(subprocess.check_output([*command, "--dry-run", "--json"]))["cells"]:
        script += f"cell {cell['id']} {shlex.quote(_commands(cell))}\n"
    (folder / "loop").mkdir()
    (folder / "loop/loop.sh").write_text(script)
    return Contest(folder, folder / "loop/loop.sh", command)


def _row(work: str, costs: tuple[Cost, Cost], ratio: float, seconds: float | None = None) -> Row:
    product, loop = costs
    met = product.seconds <= min(ratio * loop.seconds, seconds or float("inf"))
    return Row(work, product, f"{ratio:g} x" + (f", and {seconds:g} s" if seconds else ""), met, loop)


def _cold_cell(copies: int) -> tuple[Cost, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        return _contest(Path(folder), ONE_CELL, copies).both()


def measure(scale: float = 1) -> list[Row]:
    """`scale` is how many times each cell compiles its sources."""
    copies = max(1, round(scale))
    each = f", {copies} times the sources" if copies > 1 else ""
    # One compile takes most of a lone cell's time, and varies by as much as the target allows.
    rows = [_row(f"One cold cell{each}", _best(_cold_cell(copies) for _ in range(5 if copies == 1 else 1)), 1.05)]
    with tempfile.TemporaryDirectory() as folder:
        contest = _contest(Path(folder), "*", copies)
        # With many sources the loop keeps both cores busy too.
        rows.append(_row(f"The default matrix, cold{each}", contest.both(), 0.9 if copies == 1 else 1.05))
        rows.append(_row(f"Nothing changed{each}", _best(contest.both() for _ in range(3)), 0.1, seconds=1))
        with Path(folder, "kernels/src/iir_cuda.cu").open("a") as kernel:
            kernel.write("\nint edited_for_the_benchmark() { return 1; }\n")
        return [*rows, _row(f"One kernel file edited{each}", contest.both(), 1.0)]
