import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from pipeline.record.folder import RunFolder
from tests.support import records
from tests.support.nights import day, junit, night, nights

CELL = records.LINUX[0]
SERIES = {"t::a": "ppffp", "t::b": "ssppp", "t::c": ".ffff"}


def query(db, sql):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(sql).fetchall()


def test_adding_twice_or_adding_a_copy_changes_no_byte(tmp_path, add, db):
    first, *_ = runs = nights(tmp_path / "runs", SERIES)
    assert add(tmp_path / "runs") == [(run.name, "added") for run in runs]
    stored = db.read_bytes()
    assert add(first, shutil.copytree(first, tmp_path / "copy")) == [("night-0", "already-there")] * 2
    assert db.read_bytes() == stored


def test_reports_are_known_by_their_name_and_not_their_bytes(tmp_path, add, show, db):
    report = junit(tmp_path / "report.xml", {"t::a": "fail"})
    assert add(report, "--name", "late", "--date", "2026-01-01T23:00:00-05:00") == [("late", "added")]
    assert add(report, "--name", "early", "--date", " 2026-01-02t01:00z ") == [("early", "added")]
    stored = db.read_bytes()
    assert add(junit(report, {"t::a": "pass"}), "--name", "late", "--date", day(9)) == [("late", "already-there")]
    assert db.read_bytes() == stored
    assert [(t["cell"], t["since"], t["runs"]) for t in show()["tests"]] == [(None, "early", 2)]
    assert add(report, "--name", "late", "--date", day(9), "--cell", "mi300") == [("late", "updated")]
    assert [cell["cell"] for cell in show()["cells"]] == [None, "mi300"]


def test_reports_keep_their_times(tmp_path, add, show):
    for number, seconds in enumerate((1, 1, 1, 9)):
        report = tmp_path / "report.xml"
        report.write_text(f'<testsuite><testcase classname="t" name="a" time="{seconds}"/></testsuite>')
        add(report, "--name", f"night-{number}", "--date", day(number))
    (slower,) = show()["slower"]
    assert (slower["test"], slower["since"]) == ("t::a", "night-3")
    assert (slower["before_seconds"], slower["seconds"]) == pytest.approx((1, 9), rel=0.035)


def test_reports_in_which_every_test_was_skipped_did_not_pass(tmp_path, add, show):
    for number, state in enumerate(("pass", "skip")):
        add(junit(tmp_path / "report.xml", {"t::a": state, "t::b": "skip"}), "--name", state, "--date", day(number))
    assert [run["verdict"] for run in show()["cells"][0]["runs"]] == ["passed", "incomplete"]


def test_runs_in_folders_of_one_name_are_all_kept_and_a_retested_run_is_updated(tmp_path, add, show):
    assert add(night(tmp_path, 0, {CELL: {"t::a": "pass"}}, name="run")) == [("run", "added")]
    second = f"run@{day(1)}T02:00:00"
    assert add(night(tmp_path, 1, {CELL: {}}, name="run")) == [(second, "added")]
    assert add(night(tmp_path, 1, {CELL: {"t::a": "fail"}}, name="run")) == [(second, "updated")]
    assert [(test["series"], test["since"]) for test in show()["tests"]] == [("pf", second)]


@pytest.mark.parametrize("dated", [("--date", day(0)), ()])
def test_two_jobs_that_are_added_under_one_name_keep_both_cells(dated, tmp_path, add, show):
    jobs = [night(tmp_path, 0, {CELL: {"t::a": "fail"}}), night(tmp_path, 1, {records.WINDOWS: {"t::a": "pass"}})]
    assert [add(job, "--name", "n", *dated) for job in jobs] == [[("n", "added")], [("n", "updated")]]
    found = show()
    assert [cell["cell"] for cell in found["cells"]] == [CELL, records.WINDOWS]
    assert ([test["cell"] for test in found["tests"]], found["runs"][0]["verdict"]) == ([CELL], "failed")


def test_a_later_attempt_of_a_workflow_run_takes_the_place_of_the_first(tmp_path, add, show, monkeypatch):
    first, other, again = nights(tmp_path, {"t::a": "fsp"})
    add(first, "--name", "run-41")
    add(other, "--name", "run-42")
    assert add(again, "--name", "run-41") == [("run-41", "already-there")]
    monkeypatch.setenv("GITHUB_RUN_ID", "41")
    assert add(again, "--name", "run-41") == [("run-41", "updated")]
    assert (show()["tests"][0]["series"], show()["runs"][0]["verdict"]) == ("ps", "passed")


def test_the_order_of_adding_makes_no_difference(tmp_path, add, show, db):
    runs, answers = nights(tmp_path, SERIES, pins="01122"), []
    for order in ("01234", "43210", "20413"):
        db.unlink(missing_ok=True)
        for number in order:
            add(runs[int(number)])
        answers.append((show(), query(db, "SELECT * FROM test_periods ORDER BY cell, test, first_started")))
    assert answers[0] == answers[1] == answers[2]


@pytest.mark.parametrize("words", [("--keep", "2"), ("--before", day(3)), ("--keep", "1", "--before", day(3))])
def test_pruning_leaves_what_adding_only_the_rest_gives(words, tmp_path, add, show, cli, db):
    runs = nights(tmp_path, SERIES)
    add(*runs)
    assert cli("history", "prune", db, *words, "--json").json["removed"] == ["night-0", "night-1", "night-2"]
    pruned = show(), query(db, "SELECT * FROM test_periods ORDER BY test, first_started")
    db.unlink()
    add(*runs[3:])
    assert pruned == (show(), query(db, "SELECT * FROM test_periods ORDER BY test, first_started"))


def test_the_queries_of_the_manual_run(tmp_path, add, db):
    add(*nights(tmp_path, SERIES))
    manual = (Path(__file__).parents[2] / "docs/history.md").read_text(encoding="utf-8")
    answers = [query(db, sql) for sql in re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)]
    assert answers[0] == [(CELL, "t::a", "night-2", "night-3"), (CELL, "t::c", "night-1", "night-4")]
    assert len(answers) == 2 and all(answers)
    assert all(f"`{name}`" in manual for (name,) in query(db, "SELECT name FROM sqlite_master WHERE sql NOT NULL"))


def test_names_stay_text_in_sql(tmp_path, add, show, db):
    name = "x'); DROP TABLE runs; -- \"%_?:a"
    add(junit(tmp_path / "r.xml", {f"t::{name}": "fail"}), "--name", name, "--date", day(0), "--cell", name)
    (test,) = show("--test", f"t::{name}", "--cell", name)["tests"]
    assert (test["test"], test["cell"], test["since"]) == (f"t::{name}", name, name)
    assert query(db, "SELECT name FROM runs") == [(name,)]


@pytest.mark.parametrize("kind", ["text", "database", "write-ahead", "newer", "cut short"])
def test_a_foreign_newer_or_damaged_file_is_refused_untouched(kind, tmp_path, add, cli, db):
    first, second = nights(tmp_path, {"t::a": "pf"})
    add(first)
    if kind == "newer":
        query(db, "PRAGMA user_version = 2")
    elif kind in ("text", "cut short"):
        db.write_bytes(b"my notes\n" if kind == "text" else db.read_bytes()[:5000])
    else:
        db.unlink()
        query(db, "PRAGMA journal_mode = WAL" if kind == "write-ahead" else "PRAGMA user_version = 1")
        query(db, "CREATE TABLE runs (name)")
    stored = db.read_bytes()
    message = {"newer": "newer format 2", "cut short": "damaged"}.get(kind, "not a history")
    for words in (("add", db, second), ("show", db), ("prune", db, "--keep", "1")):
        done = cli("history", *words)
        assert (done.status, message in done.err) == (2, True), done.err
    assert (db.read_bytes(), list(db.parent.iterdir())) == (stored, [db])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("r.xml", "--name NAME and --date DATE"),
        ("r.xml --name a --date 01/02/2026", "not an ISO date"),
        ("r.xml --name= --date 2026-01-01", "--name must be"),
        ("r.xml night-0", "not a run"),
        ("night-0 night-1 --name a", "one run"),
        ("night-0 --cell a", "--cell is for JUnit"),
        ("night-0 missing", "no such run"),
    ],
)
def test_bad_input_is_refused_before_a_file_is_made(words, message, tmp_path, cli, db, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nights(tmp_path, {"t::a": "pf"})
    junit(tmp_path / "r.xml", {"t::a": "pass"})
    done = cli("history", "add", db, *words.split())
    assert (done.status, message in done.err, db.exists()) == (2, True, False), done.err


def test_a_damaged_run_keeps_the_others_of_its_command_out(tmp_path, add, cli, db):
    first, *rest = nights(tmp_path, SERIES)
    add(first)
    stored = db.read_bytes()
    RunFolder(rest[-1]).file(CELL, "results.json.zst").write_text("damaged")
    assert cli("history", "add", db, *rest).status == 2
    assert db.read_bytes() == stored


# It makes SQLite write to the file in mid-transaction, as it does for a large run, and then dies.
KILLED = """
import os, signal, sys
from pipeline.cli import main
from pipeline.history import adding

def die(db, cells):
    db.execute("PRAGMA cache_size = 1")
    db.execute("UPDATE vectors SET data = randomblob(500000)")
    os.kill(os.getpid(), signal.SIGKILL)

adding._refresh_periods = die
main(sys.argv[1:])
"""


@pytest.mark.parametrize("stored", [0, 3])
def test_a_kill_loses_nothing(stored, tmp_path, add, show, db):
    runs = nights(tmp_path, SERIES)
    for run in runs[:stored]:
        add(run)
    killed = subprocess.run([sys.executable, "-c", KILLED, "history", "add", db, *runs])
    assert killed.returncode == -signal.SIGKILL and db.stat().st_size > 500_000
    assert len(show()["runs"]) == stored
    add(*runs)
    assert [test["series"] for test in show()["tests"]] == list(SERIES.values())


def test_writers_take_turns_even_on_a_new_file(tmp_path, show, db):
    command = [sys.executable, "-m", "pipeline", "history", "add", db]
    writers = [subprocess.Popen([*command, run]) for run in nights(tmp_path, SERIES)]
    assert [writer.wait() for writer in writers] == [0] * 5
    assert [test["series"] for test in show()["tests"]] == list(SERIES.values())
