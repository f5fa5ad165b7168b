"""`--from` a run that was built with `--source`."""

import shutil

import pytest

from tests.support.repos import Repo

NOT_THE_PIN = "not from the matrix's pin"


@pytest.fixture
def topic(project, tmp_path):
    repo = Repo(shutil.copytree(project.source, tmp_path / "fork"))
    repo.commit({"second/offset.h": "#define OFFSET 1\n"})
    return f"meter={tmp_path / 'fork'}#HEAD"


def source(record):
    return record["cells"][0]["components"][-1]["source"]


def test_a_tried_source_stays_one_through_a_rebuild_and_a_release(cli, build, topic, tmp_path):
    first, again, release = build("--source", topic)[1], tmp_path / "again", tmp_path / "release"
    record = cli("build", "--from", first["folder"], "--out", again, "--json").json
    assert (source(record), record["inputs"]) == (source(first), first["inputs"])
    assert (source(record)["overridden"], source(record)["ref"]) == (True, "HEAD")
    gated = cli("report", again, "--gate")
    assert (gated.status, NOT_THE_PIN in " ".join(gated.out.split())) == (0, True)
    assert cli("release", again, "--out", release).status == 0
    assert NOT_THE_PIN in (release / "NOTES.md").read_text()
    assert source(cli("build", "--from", release, "--out", again, "--json").json) == source(first)


def test_also_one_that_the_run_did_not_build_and_no_other(cli, build, project, topic, tmp_path):
    project.matrix["components"] = {"other": dict(project.component), "meter": project.component}
    first = build("--source", topic, "--component", "other")[1]
    record = cli("build", "--from", first["folder"], "--out", tmp_path / "again", "--json").json
    marks = {part["name"]: part["source"]["overridden"] for part in record["cells"][0]["components"]}
    assert marks == {"other": False, "meter": True}


def test_also_in_a_run_that_says_so_only_in_its_record(cli, build, topic, tmp_path):
    first = build("--source", topic, "--no-test")[1]
    (tmp_path / "run-0/inputs/tried.json").unlink()
    record = cli("build", "--from", first["folder"], "--out", tmp_path / "again", "--no-test", "--json").json
    assert source(record) == source(first)
