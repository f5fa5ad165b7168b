"""Seeded random edits: whenever preflight gives a verdict, a clean build and its audit give the same."""

import random
from collections import Counter

import pytest

from pipeline.paths import shipped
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


def generator_input(project, rng):
    """Declared or not, of the script or of the compiled tool."""
    file, texts = rng.choice(
        [
            ("gen/names.list", ["one", "two", "one two three", "one one"]),
            ("settings/level.cfg", ["2", "3"]),
            ("tables/size.num", ["2", "3", "none"]),
            ("tool/offset.cpp", [f"int offset() {{ return {number}; }}" for number in (1, 2)]),
            ("gen/bodies.py", [f"def body(): return '{{ return ops::{name}(x); }}'" for name in ("util", "nowhere")]),
        ]
    )
    project.files[file] = rng.choice(texts) + "\n"


def device_code(project, rng):
    """The compiler's list of headers leaves out those that only the device pass reads."""
    file = rng.choice(["include/device/config.h", "include/device/config.h", "first/device/config.h"])
    project.files[file] = rng.choice(["// note\n", "#error no such target\n"])


def hip_flag(project, rng):
    project.replace(CMAKE, "-nogpulib", "-nogpulib " + rng.choice(["-DUNUSED", "-DUSE_EXTRA", "-DPROVIDE=1"]))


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


KERNEL = """\
#ifdef __HIP_DEVICE_COMPILE__
#include <device/config.h>
#endif
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
__attribute__((global)) void fill(int* out) { *out = LEVEL; }"""
# What comes before the library. With no HIP headers, an object takes under a second.
HIP_STYLES = {
    "FindHIP": """\
set(CMAKE_MODULE_PATH /usr/lib/x86_64-linux-gnu/cmake/hip)
file(REAL_PATH /usr/local/bin/clang++ clang)
get_filename_component(HIP_CLANG_PATH ${clang} DIRECTORY)
find_package(HIP MODULE REQUIRED)
set(HIP_CLANG_FLAGS -xhip --offload-arch=gfx942 -nogpuinc -nogpulib)
set_source_files_properties(src/blas.cpp PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
hip_add_library(core""",
    "HIP language": """\
set(CMAKE_HIP_ARCHITECTURES gfx942)
set(CMAKE_HIP_FLAGS "-nogpuinc -nogpulib")
enable_language(HIP)
set_source_files_properties(src/blas.cpp PROPERTIES LANGUAGE HIP)
add_library(core""",
}


def styled(project, style):
    """Returns the edits that suit it."""
    if style in STYLES:
        project.append(CMAKE, STYLES[style])
        return EDITS
    project.with_generators()
    if style == "generated":
        return EDITS + [generator_input] * len(EDITS)
    project.toolchain = {"dockerfile": str(shipped("docker") / "hip.Dockerfile")}
    project.replace(CMAKE, "add_library(core", HIP_STYLES[style])
    project.append(CMAKE, "target_link_libraries(core PRIVATE amdhip64)")
    project.append("src/blas.cpp", KERNEL)
    project.files["include/device/config.h"] = ""
    return EDITS + [generator_input, device_code, device_code, hip_flag] * 4


def tally(cli, root, monkeypatch, system, style, seeds):
    base = Project(cli, root / f"{system}-{style}".replace(" ", "-"), system)
    choices = styled(base, style)
    base.append("src/table.cpp", "#if PROVIDE\nint ops::nowhere(int x) { return x; }\n#endif")
    assert (built := base.build()).status == 0, built.err
    counts = Counter()
    for seed in seeds:
        rng = random.Random(f"{system} {style} {seed}")
        project = Project(cli, base.root, system, dict(base.files), toolchain=base.toolchain)
        edits = rng.choices(choices, k=rng.choice([1, 1, 2, 2, 3]))
        for edit in edits:
            edit(project, rng)
        cell = (flown := project.preflight("--budget", "20m").json)["cells"][0]
        monkeypatch.setenv(WORK_VARIABLE, str(base.root / f"work-{seed}"))  # so that the build is a clean one
        real = project.build(out="real").json
        case = system, style, seed, [edit.__name__ for edit in edits], flown, real["findings"]
        assert flown["verdict"] in (real["verdict"], "incomplete"), case
        counts[cell["verdict"]] += 1
        counts["with stubs"] += cell["checked"]["compiled"] < cell["checked"]["objects"]
        if flown["findings"]:
            counts["same finding"] += flown["findings"][0]["id"] in [found["id"] for found in real["findings"]]
    return counts


def check(cli, root, monkeypatch, plan):
    counts = sum((tally(cli, root, monkeypatch, *part) for part in plan), Counter())
    total = sum(len(seeds) for _, _, seeds in plan)
    print(total, "edits:", dict(counts))
    assert counts["incomplete"] <= total / 10
    assert min(counts["will-fail"], counts["no-fault-found"]) >= total / 5
    assert counts["with stubs"] >= total / 2


def test_a_sample(cli, tmp_path, monkeypatch):
    check(cli, tmp_path, monkeypatch, [("linux", "plain", range(10)), ("windows", "plain", range(5))])


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_all(cli, tmp_path, monkeypatch):
    plan = [("linux", "plain", range(30)), ("windows", "plain", range(40)), ("windows", "unity", range(10))]
    plan += [("linux", style, range(10)) for style in STYLES if style != "plain"]
    check(cli, tmp_path, monkeypatch, plan)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_generated_sources_and_headers(cli, tmp_path, monkeypatch):
    check(cli, tmp_path, monkeypatch, [("linux", "generated", range(25))])


@pytest.mark.slow
@pytest.mark.docker
@pytest.mark.timeout(3600)
def test_hip_objects(cli, tmp_path, monkeypatch):
    check(cli, tmp_path, monkeypatch, [("linux", "FindHIP", range(12)), ("linux", "HIP language", range(3))])
