"""Seeded random edits: whenever preflight gives a verdict, a clean build and its audit give the same."""

import random
from collections import Counter

import pytest

from pipeline.recipes.job import WORK_VARIABLE
from tests.preflight.projects import Project

CMAKE = "CMakeLists.txt"
IN_CORE = ["blas", "core", "table", "fast", "util"]
FUNCTIONS = [*IN_CORE, "spare", "extra", "nowhere"]


def source(rng, names=(*IN_CORE, "spare", "plugin", "app")):
    return f"src/{rng.choice(names)}.cpp"


def harmless(project, rng):
    project.append(source(rng), rng.choice(["// note", f"int added_{rng.randrange(10**6)}() {{ return 1; }}"]))


def call(project, rng):
    project.call(source(rng), rng.choice(FUNCTIONS))


def header_edit(project, rng):
    name = rng.choice(FUNCTIONS)
    old, new = rng.choice(
        [
            ("#pragma once", "#pragma once\n// note"),
            ("#pragma once", "#pragma once\n// note"),
            ("API int core", "int core"),
            ("API extern", "extern"),
            ("namespace ops {", "namespace ops {\nint in_every_file() { return 1; }"),
            ("namespace ops {", "namespace ops {\ninline int in_every_file() { return 1; }"),
            ("namespace ops {", "namespace ops {\nint broken("),
            ("int nowhere(int);", "inline int nowhere(int x) { return x; }"),
            (f"int {name}(int);", f"int {name}(int);\nint {name}(long);"),
        ]
    )
    project.files["include/common.h"] = project.files["include/common.h"].replace(old, new, 1)


def level(project, rng):
    project.files["include/config.h"] = f"#pragma once\n#define LEVEL {rng.choice([2, 3])}\n"


def shadowing_header(project, rng):
    if rng.random() < 0.3:
        project.files["first/feature.h"] = ""
    else:
        project.files["first/common.h"] = project.files["include/common.h"].replace(
            '#include "config.h"', f"#define LEVEL {rng.choice([1, 3])}"
        )


def option_flip(project, rng):
    old, new = rng.choice(
        [
            ('USE_FAST "" ON', 'USE_FAST "" OFF'),
            ('USE_EXTRA "" OFF', 'USE_EXTRA "" ON'),
            ("VERSION 1.0", "VERSION 2.0"),
            ("  target_sources(core PRIVATE src/fast.cpp)\n", ""),
            ("target_link_libraries(core PRIVATE util)\n", ""),
            ("target_link_libraries(plugin PRIVATE core)\n", ""),
            ("util STATIC", "util OBJECT"),
            ("add_executable(app src/app.cpp)", "add_executable(app src/app.cpp src/extra.cpp)"),
        ]
    )
    project.files[CMAKE] = project.files[CMAKE].replace(old, new)


def deleted_definition(project, rng):
    name = rng.choice([*IN_CORE, "spare"])
    file = f"src/{name}.cpp"
    project.files[file] = project.files[file].replace(f"int ops::{name}(", f"using namespace ops;\nint old_{name}(", 1)


def another_definition(project, rng):
    """It doubles one, or supplies one that was missing, at times through a macro that hides the name."""
    name = rng.choice(FUNCTIONS)
    text = f"int ops::{name}(int x) {{ return x; }}"
    if rng.random() < 0.3:
        text = f"#define GLUED(end) int ops::{name[:2]}##end(int x) {{ return x; }}\nGLUED({name[2:]})"
    project.append(source(rng), text)


def definition_by_header(project, rng):
    """An unedited file comes to define what an edited one calls."""
    project.call(source(rng, IN_CORE[:2]), "nowhere")
    project.append("include/config.h", f"#define PROVIDE {rng.choice([0, 1])}")


EDITS = [
    *[harmless, call, header_edit, option_flip, deleted_definition, another_definition] * 2,
    level,
    shadowing_header,
    shadowing_header,
    definition_by_header,
]
STYLES = {
    "plain": "",
    "unity": "set_target_properties(core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 2)",
    "precompiled": "target_precompile_headers(core PRIVATE <common.h>)",
    "collected": "target_compile_options(core PRIVATE -ffunction-sections)\n"
    "target_link_options(core PRIVATE -Wl,--gc-sections -Wl,--no-undefined)",
    "lld": "set(CMAKE_SHARED_LINKER_FLAGS -fuse-ld=lld)\nset(CMAKE_EXE_LINKER_FLAGS -fuse-ld=lld)",
}


def tally(cli, root, monkeypatch, system, style, seeds):
    base = Project(cli, root / f"{system}-{style}", system)
    base.append(CMAKE, STYLES[style])
    base.append("src/table.cpp", "#if PROVIDE\nint ops::nowhere(int x) { return x; }\n#endif")
    assert base.build().status == 0
    counts = Counter()
    for seed in seeds:
        rng = random.Random(f"{system} {style} {seed}")
        project = Project(cli, base.root, system, dict(base.files))
        edits = rng.choices(EDITS, k=rng.choice([1, 1, 2, 2, 3]))
        for edit in edits:
            edit(project, rng)
        cell = (flown := project.preflight().json)["cells"][0]
        monkeypatch.setenv(WORK_VARIABLE, str(base.root / f"work-{seed}"))  # so that the build is a clean one
        real = project.build(out="real").json
        case = system, style, seed, [edit.__name__ for edit in edits], flown, real["findings"]
        assert flown["verdict"] in (real["verdict"], "incomplete"), case
        counts[cell["verdict"]] += 1
        counts["with stand-ins"] += cell["checked"]["compiled"] < cell["checked"]["objects"]
        if flown["findings"]:
            counts["same finding"] += flown["findings"][0]["id"] in [found["id"] for found in real["findings"]]
    return counts


def check(cli, root, monkeypatch, plan):
    counts = sum((tally(cli, root, monkeypatch, *part) for part in plan), Counter())
    total = sum(len(seeds) for _, _, seeds in plan)
    print(total, "edits:", dict(counts))
    assert counts["incomplete"] <= total / 10
    assert min(counts["will-fail"], counts["no-fault-found"]) >= total / 5
    assert counts["with stand-ins"] >= total / 2


def test_a_sample(cli, tmp_path, monkeypatch):
    check(cli, tmp_path, monkeypatch, [("linux", "plain", range(10)), ("windows", "plain", range(5))])


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_all(cli, tmp_path, monkeypatch):
    plan = [("linux", "plain", range(30)), ("windows", "plain", range(40)), ("windows", "unity", range(10))]
    plan += [("linux", style, range(10)) for style in STYLES if style != "plain"]
    check(cli, tmp_path, monkeypatch, plan)
