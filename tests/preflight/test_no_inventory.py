"""Preflight with no earlier build, on the small CMake project."""

from pathlib import Path

import pytest

from tests.support.histories import COMPILE_ERROR, CONFIGURE_ERROR, History
from tests.support.project import ADD_CLIP, FILES


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


@pytest.fixture
def preflight(cli, history, tmp_path):
    return lambda *words: cli("preflight", history.project.file, "--out", tmp_path / "out", "--json", *words)


def test_a_sound_patch_is_incomplete_and_says_what_was_checked(history, preflight):
    history.project.add_patch("clip", ADD_CLIP)

    for words in ([], ["--without-patch", "clip"]):
        result = preflight(*words)

        (cell,) = result.json["cells"]
        assert (result.status, cell["checked"]) == (4, {"objects": 2, "stale": 1, "compiled": 1})
        assert cell["reasons"] == [
            "meter: checked its patches and its configuration, the edited file; "
            "not checked: 1 object and every link, which need --inventory"
        ]


@pytest.mark.parametrize(("change", "kind"), [(COMPILE_ERROR, "compile"), (CONFIGURE_ERROR, "configure")])
def test_a_tried_source_fails_with_the_finding_of_its_build(history, preflight, cli, tmp_path, change, kind):
    history.grow(1, {1: change})
    source = ("--source", f"meter={history.repo}#main")

    result = preflight(*source)

    (finding,) = result.json["findings"]
    assert (result.status, finding["kind"], finding["component"]) == (1, kind, "meter")
    assert Path(result.json["folder"], finding["input"]).is_file()
    built = cli("build", history.project.file, *source, "--out", tmp_path / "run", "--json")
    assert [each["id"] for each in built.json["findings"]] == [finding["id"]]


def test_a_working_folder_is_compared_with_its_last_commit_through_nested_headers(history, preflight):
    headers = {"outer.h": '#include "inner.h"\n', "inner.h": "#define FLOOR 1\n"}
    history.repo.commit({**headers, "peak.c": '#include "outer.h"\nint floor_level = FLOOR;\n' + FILES["peak.c"]})
    history.project.component["source"] = {"path": "meter"}
    history.project.write("inner.h", "#define LOWEST 1\n")

    result = preflight()

    assert (result.status, result.json["cells"][0]["checked"]["stale"]) == (1, 1)
    assert result.json["findings"][0]["location"] == {"file": "peak.c", "line": 2}


def test_a_conflict_fails_and_an_unchanged_source_never_passes(history, preflight):
    unchanged = preflight()
    assert unchanged.status == 4
    assert "no file that it compiles differs from the pin" in unchanged.json["cells"][0]["reasons"][0]

    history.project.add_patch("clip", ADD_CLIP.replace("int peak", "long peak"))
    assert [finding["kind"] for finding in preflight().json["findings"]] == ["patch"]


def test_report_merges_only_preflights_of_one_source(history, preflight, cli, tmp_path):
    history.grow(1, {1: COMPILE_ERROR})
    for name, words in {"one": [], "same": [], "other": ["--source", f"meter={history.repo}#main"]}.items():
        preflight(*words, "--out", tmp_path / name)

    for name, status in (("same", 4), ("other", 2)):
        assert cli("report", tmp_path / "one", tmp_path / name, "--out", tmp_path / "merged").status == status
