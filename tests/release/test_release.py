"""`release` and `build --from`, on a real build that makes a wheel."""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
from datetime import date, timedelta

import pytest

from pipeline.paths import CACHE_VARIABLE
from tests.support.project import ADD_CLIP, Project

WHEEL = "meter-1.0-py3-none-any.whl"
A, B, CHECK = (f"linux-cpu-gain{gain}" for gain in (2, 3, 4))
WAIVED_UNTIL = date.today() + timedelta(days=30)
MAKE_WHEEL = f"""
file(COPY meter-1.0.dist-info DESTINATION .)
file(WRITE ${{CMAKE_BINARY_DIR}}/meter.py "GAIN = ${{GAIN}}")
add_custom_target(wheel ALL ${{CMAKE_COMMAND}} -E tar cf {WHEEL} --format=zip meter.py meter-1.0.dist-info)
install(FILES ${{CMAKE_BINARY_DIR}}/{WHEEL} DESTINATION .)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory, build_once):
    project = Project(tmp_path_factory.mktemp("project"))
    project.edit("CMakeLists.txt", "install(", MAKE_WHEEL + "install(")
    project.write("meter-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: meter\nVersion: 1.0\n")
    project.write("meter-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    project.write("meter-1.0.dist-info/RECORD", "")
    project.write("tests/test_known.py", "def test_known():\n    assert 1 > 2\n")
    project.add_patch("clip", ADD_CLIP, promises={"tests": ["*test_clip"]})
    project.component["options"]["GAIN"] = "${gain}"
    waiver = {"test": "*test_known", "reason": "ask @someone <b>", "until": str(WAIVED_UNTIL)}
    project.suite |= {"retries": 0, "waivers": [waiver], "when": {"gain": "2"}}
    project.matrix["matrix"]["gain"] = ["2", "3", "4"]
    project.matrix["cells"] = [{"when": {"gain": "4"}, "release": False, "label": "link check"}]
    return build_once(project, "--baseline", "unpatched")


@pytest.fixture
def refused(cli, tmp_path):
    def check(run, status, said):
        result = cli("release", run, "--out", tmp_path / "out")
        assert (result.status, said in result.err) == (status, True), result.err
        assert not (tmp_path / "out").exists()

    return check


def edit(file, change):
    document = json.loads(file.read_text())
    change(document)
    file.write_text(json.dumps(document))


def test_pip_installs_the_wheel_of_one_cell_from_a_release(cli, run, tmp_path):
    out = tmp_path / "out"
    (run / "cells" / B / "meter/artifacts/slipped_in-1.0-py3-none-any.whl").write_text("not in the record")
    result = cli("release", run, "--out", out, "--json").json
    assert [file["path"] for file in result["files"]] == [f"{A}/{WHEEL}", f"{B}/{WHEEL}"]
    assert result["left_out"] == {CHECK: "link check"}

    subprocess.run(["sha256sum", "--check", "--strict", "--quiet", "SHA256SUMS"], cwd=out, check=True)
    listed = {line.split("  ")[1] for line in (out / "SHA256SUMS").read_text().splitlines()}
    assert listed | {"SHA256SUMS"} == {file.relative_to(out).as_posix() for file in out.rglob("*") if file.is_file()}
    assert json.loads((out / "run.json").read_text())["gate"] == []

    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--find-links", out / B]
    subprocess.run([*pip, "--target", tmp_path / "site", "meter"], check=True)
    used = subprocess.check_output([sys.executable, "-c", "import meter; print(meter.GAIN)"], cwd=tmp_path / "site")
    assert used.strip() == b"3"


def test_the_notes_tell_of_pins_patches_tests_and_waivers(cli, run, tmp_path):
    edit(run / "baseline/run.json", lambda old: old["cells"][0]["components"][0]["source"].update(commit="1" * 40))
    assert cli("release", run, "--out", tmp_path / "out").status == 0
    notes = dict(part.split("\n", 1) for part in (tmp_path / "out/NOTES.md").read_text().split("\n## "))
    assert f"meter, source: from {'1' * 40} to tree " in notes["Pins moved"]
    assert f"meter: clip, {hashlib.sha256(ADD_CLIP.encode()).hexdigest()}; in all 3 cells" in notes["Patches carried"]
    assert f"test_clip, by clip; in {A}" in notes["Tests enabled"]
    assert "test_known" in notes["Waivers"] and str(WAIVED_UNTIL) in notes["Waivers"]
    assert "@someone" not in notes["Waivers"] and "<b>" not in notes["Waivers"]


def test_a_failed_run_is_refused_even_if_its_record_is_made_to_say_passed(cli, tmp_path, refused):
    project = Project(tmp_path)
    project.edit("level.c", "100 -", "99 -")
    project.suite["retries"] = 0
    assert cli("build", project.file, "--out", tmp_path / "run").status == 1
    refused(tmp_path / "run", 1, "test_silence")
    edit(tmp_path / "run/run.json", lambda run: run.update(verdict="passed", findings=[], gate=[]))
    refused(tmp_path / "run", 1, "test_silence")
    edit(tmp_path / "run/run.json", lambda run: run["cells"][0]["suites"][0].update(status="passed"))
    refused(tmp_path / "run", 2, "do not show a pass")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda run: run["cells"].pop(), f"{CHECK}: meter is not in this run"),
        (lambda run: run["cells"][1]["components"].clear(), f"{B}: meter is not in this run"),
        (lambda run: run["cells"][0]["suites"].clear(), "suite unit has not run"),
        (lambda run: run["cells"][0]["suites"][0].update(status="not-run", required=False), "has not run in full"),
        (lambda run: run["cells"][0]["suites"][0]["excused"][0].update(until="2020-01-01"), "waiver ended"),
    ],
)
def test_an_incomplete_run_is_refused(run, refused, change, said):
    edit(run / "run.json", change)
    refused(run, 4, said)


def test_a_changed_or_missing_wheel_is_refused(run, refused):
    wheel = run / "cells" / A / "meter/artifacts" / WHEEL
    wheel.write_bytes(wheel.read_bytes() + b" ")
    refused(run, 2, "not the one that was built and tested")
    wheel.unlink()
    refused(run, 2, "artifact is missing")


def test_a_changed_matrix_is_refused(run, refused):
    edit(run / "inputs/matrix.yaml", lambda matrix: matrix["cells"].clear())
    refused(run, 2, "matrix is not the one")


def test_a_release_cannot_lie_in_the_inputs(cli, run):
    result = cli("release", run, "--out", run / "inputs" / "out")
    assert (result.status, "cannot lie in the inputs" in result.err) == (2, True)


def test_a_release_replaces_nothing(cli, run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/mine").write_text("keep")
    assert cli("release", run, "--out", tmp_path / "out").status == 2
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["mine"]


def test_from_builds_the_same_with_the_originals_gone(cli, tmp_path, monkeypatch):
    project = Project(tmp_path / "originals")
    project.edit("CMakeLists.txt", "install(", "set_target_properties(meter PROPERTIES VERSION 1.0)\ninstall(")
    project.add_patch("clip", ADD_CLIP)
    del project.matrix["suites"]
    first = cli("build", project.file, "--out", tmp_path / "first", "--json").json
    assert cli("release", tmp_path / "first", "--out", tmp_path / "released").status == 0
    shutil.rmtree(project.root)
    shutil.rmtree(tmp_path / "first")
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "empty cache"))
    second = cli("build", "--from", tmp_path / "released", "--out", tmp_path / "second", "--json").json

    was, now = (run["cells"][0]["components"][0] for run in (first, second))
    assert not any(stage["reused"] for stage in now["stages"])
    assert (second["inputs"], now["tree"], now["artifacts"]) == (first["inputs"], was["tree"], was["artifacts"])
    assert cli("release", tmp_path / "second", "--out", tmp_path / "again").status == 0
    archives = [tmp_path / name / "linux-cpu/meter.tar.gz" for name in ("released", "again")]
    assert archives[0].read_bytes() == archives[1].read_bytes()
    with tarfile.open(archives[0]) as tar:
        assert {member.name: member.linkname for member in tar} == {
            "lib/libmeter.so": "libmeter.so.1.0",
            "lib/libmeter.so.1.0": "",
        }


@pytest.mark.parametrize(("changed", "said"), [("*/clip.patch", "has changed"), ("*/source.tar.gz", "tree")])
def test_from_refuses_inputs_that_were_changed_in_the_run(cli, run, tmp_path, changed, said):
    (file,) = (run / "inputs").glob(changed)
    with tarfile.open(file, "w:gz") as tar:
        tar.add(run / "run.json", "other")
    result = cli("build", "--from", run, "--out", tmp_path / "again")
    assert (result.status in (1, 2), said in result.err + result.out) == (True, True), result.err
