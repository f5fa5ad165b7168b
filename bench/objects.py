"""What a build's inventory and a preflight cost for each object, on a project of files that compile at once."""

import json
import tempfile
from pathlib import Path

from bench.measure import PRODUCT, Row, timed
from pipeline.paths import CACHE_VARIABLE
from tests.support.project import Project

OBJECTS = 300
_PLANTED = "int nowhere(void);\nint planted(void) { return nowhere(); }\n"


def _part(number: int) -> str:
    functions = (f"int part{number}_{n}(int x) {{ return peak(x) + OFFSET + {n}; }}\n" for n in range(20))
    return "#include <offset.h>\n#include <stdio.h>\nint peak(int);\n" + "".join(functions)


def measure(scale: float = 1) -> list[Row]:
    count = max(2, round(OBJECTS * scale))
    with tempfile.TemporaryDirectory() as folder:
        project, env = Project(Path(folder)), {CACHE_VARIABLE: f"{folder}/cache"}
        for number in range(count):
            project.write(f"parts/{number}.c", _part(number))
        project.edit(
            "CMakeLists.txt", "install(", "file(GLOB parts parts/*.c)\ntarget_sources(meter PRIVATE ${parts})\ninstall("
        )
        cold = timed([*PRODUCT, "build", project.file, "--out", f"{folder}/run"], env=env)
        project.write("parts/0.c", _part(0) + _PLANTED)
        check = [*PRODUCT, "preflight", project.file, "--inventory", f"{folder}/run", "--out", f"{folder}/check"]
        checked = timed(check, status=1, env=env)
        findings = json.loads(Path(folder, "check/preflight.json").read_bytes())["findings"]
    found = [finding["symbols"] for finding in findings] == [["nowhere"]]
    work = f"preflight, a call planted in one of {count:,} small files"
    return [Row(work, checked, "will fail, sooner than the cold build", found and checked.seconds < cold.seconds, cold)]
