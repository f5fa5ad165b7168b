"""A build with a warm cache, against a clean one, after edits of every kind that a build tree or ccache could miss."""

import hashlib
import os
import random
import shutil

import pytest
import yaml

from pipeline.paths import CACHE_VARIABLE
from tests.support.repos import write_files

CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(p C)
include(CheckIncludeFile)
set(GAIN {default} CACHE STRING "")
file(GLOB parts parts/*.c)
add_executable(app main.c embed.c ${{parts}})
target_include_directories(app PRIVATE ${{CMAKE_BINARY_DIR}} first second ${{OUTSIDE}})
set(CMAKE_REQUIRED_INCLUDES ${{CMAKE_SOURCE_DIR}})
check_include_file(probed.h PROBED)
file(STRINGS version.h version REGEX VERSION)
string(REGEX MATCH "[0-9]+" version "${{version}}")
target_compile_definitions(app PRIVATE GAIN=${{GAIN}} PROBED=0${{PROBED}} READ=${{version}} AT="${{CMAKE_SOURCE_DIR}}")
install(TARGETS app)
install(DIRECTORY scripts/ DESTINATION bin USE_SOURCE_PERMISSIONS)
"""
SWITCHED = {
    "configure_file": "configure_file(made.h.in made.h)",
    "generated shadow": 'file(WRITE ${CMAKE_BINARY_DIR}/offset.h "#define OFFSET 77\\n")',
    # It reads table.h without saying so.
    "generator": "add_custom_command(OUTPUT copy.h COMMAND sed s/TABLE/COPY/ ${CMAKE_SOURCE_DIR}/table.h > copy.h)\n"
    "target_sources(app PRIVATE copy.h)",
    "installed link": 'install(CODE "file(CREATE_LINK app \\${CMAKE_INSTALL_PREFIX}/bin/alias SYMBOLIC)")',
    "installed folder link": 'install(CODE "file(CREATE_LINK bin \\${CMAKE_INSTALL_PREFIX}/sbin SYMBOLIC)")',
}
OPTIONAL = {"made.h": "MADE", "copy.h": "COPY", "maybe.h": "MAYBE", "outside_maybe.h": "OUTSIDE_MAYBE"}
HEADERS = {"one.h": "LINKED", "two.h": "LINKED", "second/offset.h": "OFFSET", "version.h": "VERSION"}
HEADERS |= {"table.h": "TABLE", "data.h": "DATA", "plain.h": "PLAIN", "made.h.in": "MADE", "../ext/ext.h": "EXT"}
COMING_AND_GOING = {"first/offset.h": "OFFSET", "maybe.h": "MAYBE", "probed.h": "UNUSED"}
COMING_AND_GOING |= {"../ext/outside_maybe.h": "OUTSIDE_MAYBE", "notes.txt": "UNUSED"}
VALUES = sorted({*HEADERS.values(), *OPTIONAL.values(), "GAIN", "PROBED", "READ"})
INCLUDED = ("linked.h", "offset.h", "version.h", "table.h", "data.h", "plain.h", "ext.h")
MAIN = "".join(f'#include "{name}"\n' for name in INCLUDED)
for header, macro in OPTIONAL.items():
    MAIN += f'#if __has_include("{header}")\n#include "{header}"\n#else\n#define {macro} 0\n#endif\n'
MAIN += f"int main(void) {{ return ({' + '.join(f'{3**n} * {v}' for n, v in enumerate(VALUES))}) % 5 == 0; }}\n"
MAIN += f"int values[] = {{{', '.join(VALUES)}}};\n"
SUITE = """\
{ echo '<testsuite name="s">'
for program in bin/app bin/alias bin/tool sbin/app; do
  "$ARTIFACTS_DIR/$program" && result= || result='<skipped/>'
  echo "<testcase classname='c' name='$program'>$result</testcase>"
done; echo '<testcase classname="c" name="always"/></testsuite>'; } > "$1/r.xml"
"""
PATCHES = {
    "contents": "--- a/parts/kept.c\n+++ b/parts/kept.c\n@@ -1 +1 @@\n-int kept = 1;\n+int kept = 2;\n",
    "new-part": "--- /dev/null\n+++ b/parts/patched.c\n@@ -0,0 +1 @@\n+int patched = 1;\n",
    "needs-made": '--- a/parts/also.c\n+++ b/parts/also.c\n@@ -1 +1,2 @@\n+#include "made.h"\n int also = 1;\n',
}


class Wanderer:
    def __init__(self, root, seed):
        self.root, self.source, self.random = root, root / "p", random.Random(seed)
        self.default, self.switched, self.patches, self.options = 1, {"configure_file"}, set(), {}
        files = {name: f"#define {macro} 1\n" for name, macro in HEADERS.items()}
        files |= {"main.c": MAIN, "tests/run.sh": SUITE, "scripts/tool": "#!/bin/sh\n", "first/README": ""}
        files |= {"embed.c": '__asm__(".section .rodata\\n.incbin \\"" AT "/data.h\\"\\n.text");\n'}
        files |= {f"parts/{name}.c": f"int {name} = 1;\n" for name in ("kept", "also", "edited")}
        write_files(self.source, files | {f"../{name}.patch": text for name, text in PATCHES.items()})
        (self.source / "linked.h").symlink_to("one.h")
        (self.source / "scripts/tool").chmod(0o755)

    def define(self, name, macro):
        file = self.source / name
        was = file.stat() if file.exists() else None
        file.write_text(f"#define {macro} {self.random.randrange(1, 10)}\n")
        if was and self.random.random() < 0.3 and ".." in name:
            os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))

    def come_or_go(self, name, macro):
        if (self.source / name).exists():
            (self.source / name).unlink()
        else:
            self.define(name, macro)

    def retarget(self):
        link = self.source / "linked.h"
        target = "two.h" if link.readlink().name == "one.h" else "one.h"
        link.unlink()
        link.symlink_to(target)

    def edits(self):
        tool, number = self.source / "scripts/tool", self.random.randrange(2, 9)
        code = self.random.choice([f"int edited = {number};\n"] * 4 + ["int edited = nothing;\n", "int kept = 3;\n"])
        part = f"parts/more{number % 2}.c"
        return {
            **{f"edit {name}": lambda name=name: self.define(name, HEADERS[name]) for name in HEADERS},
            **{f"add or remove {n}": lambda n=n: self.come_or_go(n, COMING_AND_GOING[n]) for n in COMING_AND_GOING},
            **{f"switch {n}": lambda n=n: self.switched.symmetric_difference_update([n]) for n in SWITCHED},
            **{f"patch {n}": lambda n=n: self.patches.symmetric_difference_update([n]) for n in PATCHES},
            **{f"edit a part {n}": lambda: write_files(self.source, {"parts/edited.c": code}) for n in range(5)},
            "add or remove a part": lambda: write_files(
                self.source, {part: None if (self.source / part).exists() else f"int more{number % 2} = 1;\n"}
            ),
            "retarget a link": self.retarget,
            "change a mode": lambda: tool.chmod(tool.stat().st_mode ^ 0o111),
            "change a default": lambda: setattr(self, "default", self.default % 3 + 1),
            "set or drop an option": lambda: self.options.pop("GAIN", None) or self.options.update(GAIN=str(number)),
        }

    @property
    def matrix(self):
        lines = [CMAKE.format(default=self.default), *(SWITCHED[name] for name in sorted(self.switched))]
        write_files(self.source, {"CMakeLists.txt": "\n".join(lines) + "\n"})
        patches = [
            {"name": name, "file": f"{name}.patch", "sha256": hashlib.sha256(PATCHES[name].encode()).hexdigest()}
            for name in sorted(self.patches)
        ]
        options = {"OUTSIDE": str(self.root / "ext"), **self.options}
        suite = {"component": "p", "runner": "command", "command": ["sh", "tests/run.sh", "${reports}"]}
        document = {
            "toolchains": {"tools": {"executor": "host", "compiler_cache": {"tool": "ccache"}}},
            "matrix": {"backend": ["cpu"]},
            "components": {"p": {"recipe": "cmake", "source": {"path": "p"}, "options": options, "patches": patches}},
            "suites": {"s": suite | {"files": ["tests/**"]}},
        }
        (self.root / "m.yaml").write_text(yaml.safe_dump(document))
        return self.root / "m.yaml"


@pytest.fixture
def compare(cli, tmp_path, cache, monkeypatch):
    """Builds warm and clean, asserts that they agree, and gives the warm component's record."""

    def build(project, folder, baseline):
        monkeypatch.setenv(CACHE_VARIABLE, str(folder))
        result = cli("build", project.matrix, "--out", tmp_path / "run", "--baseline", baseline, "--json")
        [cell] = result.json["cells"]
        [part], [suite] = cell["components"], cell["suites"]
        return (part["status"], part["manifest"], suite["status"], suite["counts"]), part

    def run(project, what, baseline="none"):
        warm, part = build(project, cache, baseline)
        clean, fresh = build(project, tmp_path / "fresh", "none")
        shutil.rmtree(tmp_path / "fresh")
        assert (warm, fresh["clean_tree"]) == (clean, True), what
        return part

    return run


SEEDS = [(1, 5), (2, 5), *(pytest.param(seed, 50, marks=pytest.mark.slow) for seed in range(100, 110))]


@pytest.mark.parametrize(("seed", "count"), SEEDS)
def test_random_edits(compare, tmp_path, seed, count):
    project, done = Wanderer(tmp_path, seed), []
    assert compare(project, "the start")["status"] == "passed"
    for _ in range(count):
        done.append(project.random.choice(sorted(edits := project.edits())))
        edits[done[-1]]()
        compare(project, done, project.random.choice(["none", "none", "unpatched"]))


def test_a_tree_is_kept_only_for_what_compilers_alone_read(cli, tmp_path):
    project = Wanderer(tmp_path, 0)

    def is_clean_after(name):
        with (project.source / name).open("a") as file:
            file.write("/* edited */\n")
        result = cli("build", project.matrix, "--out", tmp_path / "run", "--no-test", "--json")
        return result.json["cells"][0]["components"][0]["clean_tree"]

    assert is_clean_after("unused.cu")  # the first build
    kept = ["parts/edited.c", "plain.h", "unused.cu"]
    read_by_more = ["version.h", "data.h", "one.h", "../ext/ext.h"]
    assert [name for name in kept + read_by_more if is_clean_after(name)] == read_by_more
    project.switched.add("generator")
    assert [is_clean_after("plain.h"), is_clean_after("table.h")] == [True, True]


@pytest.mark.parametrize("edit", ["retarget a link", "add or remove ../ext/outside_maybe.h", "switch generated shadow"])
def test_what_changes_no_file_that_the_compiler_listed(cli, compare, tmp_path, edit):
    project = Wanderer(tmp_path, 0)
    project.define("two.h", "LINKED 5 +")
    before = cli("build", project.matrix, "--out", tmp_path / "run", "--json").json["cells"][0]["components"][0]
    project.edits()[edit]()
    assert compare(project, edit)["manifest"] != before["manifest"]


def test_a_patched_build_inherits_no_generated_header_from_its_baseline(cli, tmp_path):
    project = Wanderer(tmp_path, 0)
    write_files(project.source, {"parts/edited.c": '#include "made.h"\n'})
    document = yaml.safe_load(project.matrix.read_text())
    lines = (project.source / "CMakeLists.txt").read_text().splitlines()
    patch = "--- a/CMakeLists.txt\n+++ b/CMakeLists.txt\n"
    patch += f"@@ -{len(lines) - 1},2 +{len(lines) - 1} @@\n \n-{lines[-1]}\n"
    write_files(tmp_path, {"drop.patch": patch})
    entry = {"name": "drop", "file": "drop.patch", "sha256": hashlib.sha256(patch.encode()).hexdigest()}
    document["components"]["p"]["patches"] = [entry]
    write_files(tmp_path, {"m.yaml": yaml.safe_dump(document)})
    result = cli("build", tmp_path / "m.yaml", "--out", tmp_path / "run", "--baseline", "unpatched", "--json")
    assert (result.status, "made.h" in result.json["findings"][0]["message"]) == (1, True)
