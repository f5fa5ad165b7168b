"""Equal work is done once: by `one_build`, through the compiler cache, and by `--reuse`."""

import shutil
import subprocess
from collections import Counter

import pytest

from pipeline.paths import CACHE_VARIABLE
from tests.support.runs import stages, verdicts

GPUS = ["gfx90a", "gfx942", "gfx1100"]
A, B, C = (f"linux-{gpu}" for gpu in GPUS)
KERNEL = '__attribute__((global)) void scale(float *x) { *x *= 2; }\nextern "C" int hipLaunchKernel();\n'
# The host's clang makes real device code with no HIP runtime.
DEVICE_CODE = """\
list(REMOVE_ITEM GPU_TARGETS ${DROPPED})
list(TRANSFORM GPU_TARGETS PREPEND --offload-arch=)
add_custom_command(OUTPUT kernel.o DEPENDS kernel.hip COMMAND clang++ -x hip -nogpuinc -nogpulib --cuda-device-only
  --no-gpu-bundle-output ${GPU_TARGETS} -c ${CMAKE_SOURCE_DIR}/kernel.hip -o kernel.o)
add_custom_target(kernel ALL DEPENDS kernel.o)
install(FILES ${CMAKE_BINARY_DIR}/kernel.o DESTINATION lib)
install(TARGETS"""


@pytest.fixture
def compiled(project, tmp_path):
    """Counts the real compiles of each of the project's files, behind any compiler cache."""
    log, compiler = tmp_path / "compiled.log", tmp_path / "cc"
    script = f'case " $* " in *" -E "*) ;; *" -c "*) echo "$@" >> {log} ;; esac\nexec gcc "$@"\n'
    compiler.write_text("#!/bin/sh\n" + script)
    compiler.chmod(0o755)
    project.component["options"]["CMAKE_C_COMPILER"] = str(compiler)

    def count():
        names = Counter(line.split()[-1].rpartition("/")[2] for line in log.read_text().splitlines())
        log.write_text("")
        return {name: names[name] for name in ("level.c", "peak.c") if names[name]}

    return count


@pytest.fixture
def on_gpus(project):
    project.matrix["matrix"] = {"gpu": GPUS}
    project.component |= {"one_build": True, "expect": {"targets": False}}


def test_cells_share_one_build_and_are_tested_each_on_its_own(build, project, compiled, on_gpus):
    project.component["options"]["FOR"] = "${targets}"
    status, record = build()
    assert (status, compiled()) == (0, {"level.c": 1, "peak.c": 1})
    assert [(cell["targets"], cell["suites"][0]["counts"]["pass"]) for cell in record["cells"]] == [
        ([g], 2) for g in GPUS
    ]
    assert {"-DGPU_TARGETS=" + ";".join(GPUS), "-DFOR=" + ";".join(GPUS)} <= set(
        stages(record, 1)["configure"]["commands"][0]
    )


def test_a_shared_build_that_fails_is_tried_once(build, project, compiled, on_gpus):
    project.write("peak.c", "int peak(int sample) { return nothing; }\n")
    status, record = build()
    assert (status, compiled()["peak.c"], record["findings"][0]["cells"]) == (1, 1, [A, B, C])


def test_a_lost_target_fails_only_its_own_cell(build, cli, project, tmp_path, on_gpus):
    project.matrix["matrix"]["gpu"] = ["gfx90a", "gfx906"]
    project.write("kernel.hip", KERNEL)
    project.edit("CMakeLists.txt", "install(TARGETS", DEVICE_CODE)
    project.component |= {"options": {"DROPPED": "gfx906"}, "expect": {"kernels": ["scale"]}}
    del project.matrix["suites"]
    record = build()[1]
    assert verdicts(record) == {A: "passed", "linux-gfx906": "failed"}
    assert ["gfx906" in finding["message"] for finding in record["findings"]] == [True]
    project.edit("peak.c", "< 0", "<= 0")
    predicted = cli("preflight", project.file, "--inventory", tmp_path / "run-0", "--out", tmp_path / "p", "--json")
    assert verdicts(predicted.json) == {A: "no-fault-found", "linux-gfx906": "will-fail"}


def test_preflight_checks_a_shared_build_for_newly_expected_kernels(build, cli, project, tmp_path, on_gpus):
    project.matrix["matrix"]["gpu"] = GPUS[:2]
    del project.matrix["suites"]
    assert build()[0] == 0
    project.component["expect"]["kernels"] = ["scale"]
    predicted = cli("preflight", project.file, "--inventory", tmp_path / "run-0", "--out", tmp_path / "preflight")
    assert (predicted.status, build()[0]) == (1, 1)


def test_plan_shows_the_groups_and_gives_each_one_build_job(cli, project, on_gpus):
    project.matrix["cells"] = [{"when": {"gpu": "gfx942"}, "options": {"GAIN": "3"}}, {"test_runner": "${gpu}"}]
    planned = cli("plan", project.file, "--github", "--json").json
    group = {"meter": {"cells": [A, C], "targets": ["gfx90a", "gfx1100"]}}
    assert [cell["shared_builds"] for cell in planned["cells"]] == [group, {}, group]
    assert f"meter is built once for {A}, {C}" in cli("plan", project.file).out
    commands = sorted(job["commands"][0] for job in planned["jobs"]["build"])
    assert commands == [f"--cell {A} --cell {C} --no-test", f"--cell {B} --no-test"]
    assert sorted(job["runner"][0] for job in planned["jobs"]["test-1"]) == sorted(GPUS)


def test_a_dependency_that_is_built_for_each_gpu_prevents_sharing(cli, project, on_gpus):
    project.matrix["components"]["base"] = {"recipe": "cmake", "source": {"path": "meter"}}
    project.component["needs"] = ["base"]
    assert [cell["shared_builds"] for cell in cli("plan", project.file, "--json").json["cells"]] == [{}] * 3


def test_without_the_key_a_host_object_is_still_compiled_once(build, project, compiled, on_gpus):
    project.component["one_build"] = False
    project.toolchain["compiler_cache"] = {"tool": "ccache"}
    assert (build("--no-test", "--jobs", "3")[1]["findings"], compiled()) == ([], {"level.c": 1, "peak.c": 1})
    project.write("peak.c", "int peak(int sample) { return nothing; }\n")
    [finding] = build("--no-test", "--jobs", "3")[1]["findings"]
    assert (finding["cells"], finding["location"]) == ([A, B, C], {"file": "peak.c", "line": 1})


def test_an_edited_file_goes_before_the_shared_host_objects(build, project, tmp_path, on_gpus):
    project.matrix["matrix"]["gpu"] = GPUS[:2]
    project.component["one_build"] = False
    project.toolchain["compiler_cache"] = {"tool": "ccache"}
    build("--no-test")
    project.write("peak.c", "int peak(int sample) { return nothing; }\n")
    record = build("--no-test", "--baseline", tmp_path / "run-0")[1]
    ran = [[command[-1] for command in stages(record, cell)["build"]["commands"]] for cell in (0, 1)]
    assert ran == [["CMakeFiles/meter.dir/peak.c.o"]] * 2


@pytest.fixture
def elsewhere(cli, project, tmp_path, monkeypatch):
    """Builds with `--reuse`, each time with an empty cache."""

    def run(earlier):
        shutil.rmtree(tmp_path / "other-cache", ignore_errors=True)
        monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "other-cache"))
        result = cli("build", project.file, "--reuse", earlier, "--no-test", "--out", tmp_path / "new", "--json")
        assert result.json["findings"] == []
        return result.json

    return run


def test_a_change_to_the_dependent_compiles_nothing_of_its_dependency(build, project, compiled, elsewhere, tmp_path):
    shutil.copytree(project.source, tmp_path / "user")
    project.matrix["components"]["user"] = {"recipe": "cmake", "source": {"path": "user"}, "needs": ["meter"]}
    first = build("--no-test")[1]
    compiled()
    (tmp_path / "user/peak.c").write_text("int peak(int sample) { return sample; }\n")
    record = elsewhere(tmp_path / "run-0")
    meter, user = record["cells"][0]["components"]
    assert (compiled(), meter["manifest"]) == ({}, first["cells"][0]["components"][0]["manifest"])
    assert (meter["reused_from"], user["reused_from"]) == (f"run-0, started {first['started']}", None)
    assert record["notes"] == ["user was not reused from run-0: its inputs or its toolchain differ."]


def test_a_damaged_or_foreign_run_is_a_note_and_is_never_used(build, elsewhere, tmp_path):
    build("--no-test")
    meter = "cells/linux-cpu/meter"
    damage = {
        f"echo >> {meter}/artifacts/lib/libmeter.so": "has other contents",
        f"touch {meter}/artifacts/lib/planted.so": "was added",
        f"echo [] > {meter}/audit.json": "audit.json has other contents",
        f"rm -r {meter}/artifacts": "does not hold its artifacts",
        "echo {} > run.json": "damaged or of another kind",
    }
    for command, said in damage.items():
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        shutil.copytree(tmp_path / "run-0", tmp_path / "copy", symlinks=True)
        subprocess.run(command, shell=True, cwd=tmp_path / "copy", check=True)
        record = elsewhere(tmp_path / "copy")
        assert (record["cells"][0]["components"][0]["reused_from"], said in record["notes"][0]) == (None, True), command
