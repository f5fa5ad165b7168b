"""Each part of the cache, damaged between two builds."""

import os
import shutil
import subprocess

import pytest

from tests.support.project import ADD_CLIP
from tests.support.runs import outcome, stages


def garble(file):
    """Its size and time stay."""
    was, content = file.stat(), file.read_bytes()
    file.chmod(0o700)
    middle = len(content) // 2
    file.write_bytes(content[:middle] + bytes(byte ^ 1 for byte in content[middle:]))
    os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))


def cut(file):
    file.chmod(0o700)
    os.truncate(file, 0)


def damage(cache, how, *globs):
    """Never through a link: one in a virtual environment leads to the machine's own Python."""
    found = (file for glob in globs for file in cache.glob(glob))
    files = [file for file in found if file.is_file() and file.resolve().is_relative_to(cache.resolve())]
    assert files
    for file in files:
        how(file)


def object_of(text):
    name = subprocess.check_output(["git", "hash-object", "--stdin"], input=text, text=True)
    return f"sources/objects.git/objects/{name[:2]}/{name[2:40]}"


@pytest.fixture
def build(rig, cli):
    return lambda *words: cli("build", rig.project.file, "--out", rig.out, "--json", *words)


def test_results(build, cache, undisturbed):
    build()
    damage(cache, cut, "entries/*/manifest.json")
    for entry in sorted(cache.glob("entries/*"))[::2]:
        shutil.rmtree(entry)
        entry.write_text("a file in the place of a folder")
    record = build().json
    reused = stages(record)["build"]["reused"], record["cells"][0]["suites"][0]["reused"]
    assert (outcome(record), reused) == (undisturbed, (False, False))


def test_a_workspace_and_the_compiler_cache(build, cache, undisturbed):
    build("--no-test")
    for how, *globs in (
        (garble, "work/*/build/libmeter.so"),
        (cut, "work/*/build/CMakeCache.txt", "work/*/build/CMakeFiles/*/CMakeCCompiler.cmake"),
        (garble, "work/*/**/*", "ccache/?/?/*"),
    ):
        shutil.rmtree(cache / "entries")
        damage(cache, how, *globs)
        assert outcome(build("--no-test").json)[1] == undisturbed[1], globs


@pytest.mark.parametrize("how", [garble, *(pytest.param(how, marks=pytest.mark.slow) for how in (cut, os.unlink))])
def test_git_objects_and_the_hipified_tree(build, rig, cache, how):
    rig.add_hipify()
    rig.project.add_patch("clip", ADD_CLIP, stage="after-hipify")
    patched = "".join(line[1:] for line in ADD_CLIP.splitlines(keepends=True)[3:])
    first = build().json
    assert (first["verdict"], stages(first)["hipify"]["status"]) == ("passed", "passed")
    for globs in (
        [object_of("#define OFFSET 1\n")],
        [object_of("#define HIP 1\n"), "trees/**/*"],
        [object_of(patched)],
        ["sources/objects.git/objects/??/*", "trees/**/*"],
        ["sources/**/*", "entries/*/files/hipified.json"],
    ):
        damage(cache, how, *globs)
        for built in [*cache.glob("work/*"), *(file.parents[1] for file in cache.glob("entries/*/*/component.json"))]:
            shutil.rmtree(built)
        result = build()
        assert (result.status, outcome(result.json)) == (0, outcome(first)), (globs, result.err)
