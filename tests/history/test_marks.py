"""`--history` on `compare`, `build` and `report`."""

import shutil

import pytest

from pipeline.record.folder import RunFolder
from pipeline.record.suites import Result
from tests.support import records
from tests.support.nights import STATES, day, junit, night, nights
from tests.support.project import Project

CELL = records.LINUX[0]
BRANCH = {"t::new": "pppppp", "t::old": "pppfff", "t::flaky": "pfpfpp", "t::mended": "pffppp"}
MARKS = {
    "t::new": ("new", None),
    "t::old": ("already-failing", "night-3"),
    "t::flaky": ("flaky", None),
    "t::mended": ("new", None),
    "t::unheard_of": ("new", None),
}


def marks(document):
    return {mark["test"] or mark["finding"]: (mark["mark"], mark["since"]) for mark in document["marks"]}


def test_compare_marks_the_failures_of_runs_and_stays_red(tmp_path, add, cli, db):
    first, *_ = branch = nights(tmp_path, BRANCH)
    add(*branch)
    change = night(tmp_path, 6, {CELL: dict.fromkeys(MARKS, "fail")})
    done = cli("compare", first, change, "--history", db, "--json")
    assert (done.status, marks(done.json)) == (1, MARKS)
    printed = cli("compare", first, change, "--history", db).out
    assert "already failing on the branch since night-3" in printed and "failed in 2 of the branch's 6 runs" in printed

    add(change, night(tmp_path, 7, {CELL: dict.fromkeys(MARKS, "fail")}))
    assert marks(cli("compare", first, change, "--history", db, "--json").json) == MARKS


def test_a_re_run_is_not_excused_by_its_own_first_attempt(tmp_path, add, cli, db, monkeypatch):
    good, first, again = nights(tmp_path, {"t::a": "pff"})
    add(good)
    add(first, "--name", "run-41")
    for run_id, mark in (("42", ("already-failing", "run-41")), ("41", ("new", None))):
        monkeypatch.setenv("GITHUB_RUN_ID", run_id)
        assert marks(cli("compare", good, again, "--history", db, "--json").json) == {"t::a": mark}


def test_compare_marks_the_failures_of_reports(tmp_path, add, cli, db):
    for n in range(6):
        tests = {test: STATES[series[n]] for test, series in BRANCH.items()}
        add(junit(tmp_path / f"{n}.xml", tests), "--name", f"night-{n}", "--date", day(n))
    after = junit(tmp_path / "after.xml", dict.fromkeys(MARKS, "fail"))
    assert marks(cli("compare", tmp_path / "5.xml", after, "--history", db, "--json").json) == MARKS


def test_another_cells_failure_is_not_this_cells(tmp_path, add, cli, db):
    add(*nights(tmp_path, BRANCH, cell=records.WINDOWS))
    sides = [night(tmp_path, n, {CELL: {"t::old": state}}) for n, state in ((6, "pass"), (7, "fail"))]
    assert marks(cli("compare", *sides, "--history", db, "--json").json) == {"t::old": ("new", None)}


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "project")
    made.suite["retries"] = 0
    return made


def failing(project, *names):
    tests = (f"def test_{name}():\n    assert {name not in names}\n" for name in ("new", "old", "flaky"))
    project.write("tests/test_more.py", "\n".join(tests))


@pytest.fixture
def branch(tmp_path, add):
    for n in range(6):
        tests = {f"test_more::test_{name}": STATES[BRANCH[f"t::{name}"][n]] for name in ("new", "old", "flaky")}
        add(junit(tmp_path / "report.xml", tests), "--name", f"night-{n}", "--date", day(n))


@pytest.mark.usefixtures("branch")
def test_a_mark_turns_red_into_green_only_if_the_matrix_asks(project, tmp_path, cli, db):
    def build():
        return cli("build", project.file, "--history", db, "--out", tmp_path / "run", "--json")

    failing(project, "old", "flaky")
    done = build()
    expected = {"test_more::test_old": ("already-failing", "night-3"), "test_more::test_flaky": ("flaky", None)}
    assert (done.status, marks(done.json)) == (1, expected)
    for text in (done.err, *((tmp_path / "run" / name).read_text("utf-8") for name in ("report.md", "report.html"))):
        assert "already failing on the branch since night-3" in text

    project.suite["excuse_from_history"] = "flaky"
    done = build()
    assert (done.status, [finding["message"].split()[0] for finding in done.json["findings"]]) == (1, [*expected][:1])

    failing(project, "flaky")
    assert cli("build", project.file, "--out", tmp_path / "run").status == 1
    done = cli("report", tmp_path / "run", "--history", db, "--gate", "--out", tmp_path / "judged", "--json")
    assert (done.status, marks(done.json)["test_more::test_old"]) == (0, ("fixed", "night-3"))
    assert "1 test failure excused" in done.err
    assert cli("report", tmp_path / "run").status == 1

    project.suite |= {"excuse_from_history": ["flaky", "already-failing"], "expect": 99}
    assert build().status == 1


def test_a_failed_build_is_marked_and_never_excused(project, tmp_path, add, cli, db):
    project.suite["excuse_from_history"] = ["already-failing"]
    project.component["options"]["WITH_PEAK"] = "OFF"
    (finding,) = cli("build", project.file, "--out", tmp_path / "main", "--json").json["findings"]
    add(tmp_path / "main")
    own = cli("report", tmp_path / "main", "--history", db, "--json")
    assert marks(own.json) == {finding["id"]: ("new", None)}
    done = cli("build", project.file, "--history", db, "--out", tmp_path / "change", "--json")
    assert (done.status, marks(done.json)) == (1, {finding["id"]: ("already-failing", "main")})


def test_shards_are_balanced_by_the_history_on_any_machine(project, tmp_path, add, cli, db):
    project.write("tests/test_meter.py", "".join(f"def test_{n}():\n    pass\n" for n in range(6)))
    project.suite["shards"] = 2
    times = {f"test_meter::test_{n}": Result("pass", seconds=60 if n == 3 else 1) for n in range(6)}
    folder = RunFolder(night(tmp_path, 0, {"linux-cpu": times}))
    cli("build", project.file, "--no-test", "--out", tmp_path / "axes")
    run = folder.read()
    run.cells[0].axes = RunFolder(tmp_path / "axes").read().cells[0].axes
    folder.write(run)
    add(folder.path)

    cli("build", project.file, "--history", db, "--no-test", "--out", tmp_path / "built")
    db.unlink()
    cli("report", tmp_path / "built", shutil.copytree(tmp_path / "built", tmp_path / "copy"), "--out", tmp_path / "run")
    done = cli("test", tmp_path / "run", "--json")
    assert [suite["counts"] for suite in done.json["cells"][0]["suites"]] == [{"pass": 1}, {"pass": 5}]


@pytest.mark.parametrize("content", [None, b"notes"])
def test_a_bad_history_is_refused_before_any_work(content, project, tmp_path, cli):
    if content:
        (tmp_path / "main.db").write_bytes(content)
    done = cli("build", project.file, "--history", tmp_path / "main.db", "--out", tmp_path / "run")
    assert (done.status, "history" in done.err, (tmp_path / "run").exists()) == (2, True, False)
