import random
import shlex

import pytest

from pipeline.record.audit import FileAudit, Kernel
from pipeline.record.folder import AUDIT, RunFolder, write_json
from pipeline.record.run import Artifact, StageRecord
from pipeline.record.sources import PatchRecord
from pipeline.record.suites import Result
from tests.support import records
from tests.support.nights import REPOSITORY, STATES, day, junit, made_up_commit, night, nights

CELL, OTHER = records.LINUX[:2]
CASES = {  # the series, and then the state, the night that began it, and whether it is flaky
    "break": ("ppppppppffffff", "fail", 8, False),
    "break_and_fix": ("pppfffpppppppp", "pass", 6, False),
    "one_bad_night": ("ppppppppppppfp", "pass", 13, False),
    "always_failed": ("ffffffffffffff", "fail", 0, False),
    "fix_and_break": ("ffpppppppppfff", "fail", 11, False),
    "back_and_forth": ("ppfppfpppfpppp", "pass", 10, True),
    "back_and_forth_and_failing": ("ppfppfpppppppf", "fail", 13, True),
    "flaky_then_broken": ("pfpfppppffffff", "fail", 8, False),
    "retried": ("pppppkpppppppp", "pass", 6, True),
    "skips_are_no_flips": ("pspspspsppssss", "skip", 10, False),
    "gaps_end_nothing": ("ppppff..ff.fff", "fail", 4, False),
    "new_and_failing": ("...........fff", "fail", 11, False),
    "removed": ("ppppffff......", "absent", 8, False),
    "removed_while_passing": ("ppppppppppppp.", "absent", 13, False),
}


def standing(found):
    return {test["test"]: (test["state"], test["since"], test["flaky"]) for test in found["tests"]}


def test_the_state_its_first_run_and_flakiness(tmp_path, add, show):
    steady = {"t::steady": "p" * 14, "t::added": "." * 7 + "p" * 7, "t::with_a_gap": "p." * 6 + "pp"}
    add(*nights(tmp_path, {f"t::{name}": case[0] for name, case in CASES.items()} | steady))
    assert standing(show()) == {f"t::{name}": (c[1], f"night-{c[2]}", c[3]) for name, c in CASES.items()}
    (flaky,) = show("--test", "back_and_forth")["tests"]
    assert (flaky["cell"], flaky["failures"], flaky["results"], flaky["reason"]) == (CELL, 3, 14, "why fail")
    assert [test["test"] for test in show("--test", " t.py::stead* ")["steady"]] == ["t::steady"]


def test_flips_that_come_with_other_pins_are_not_flaky(tmp_path, add, show):
    add(*nights(tmp_path, {"t::with_pins": "ppffppffpp", "t::between_pins": "pffppffppf"}, pins="0011223344"))
    assert {test: flaky for test, (_, _, flaky) in standing(show()).items()} == {
        "t::with_pins": False,
        "t::between_pins": True,
    }


def test_a_break_is_placed_between_the_pins_of_its_last_pass_and_its_first_failure(tmp_path, add, show, cli, db):
    add(*nights(tmp_path, {"t::a[1 2]": "pp!f!"}, pins="01234"))
    (test,) = show()["tests"]
    assert (test["state"], test["before"], test["since"], test["last_seen"]) == ("fail", *(f"night-{n}" for n in "133"))
    good, bad = made_up_commit(1), made_up_commit(3)
    assert [(change["before"], change["after"]) for change in test["changed"]] == [(good, bad)]
    command = f"rocm-pipeline bisect rocm.yaml --cell {CELL} --source kernels={REPOSITORY} --good {good} --bad {bad}"
    assert test["bisect"] == [[*command.split(), "--test", "t::a[1 2]"]]
    printed = cli("history", "show", db).out
    assert shlex.join(test["bisect"][0]) in printed and "no result after night-3" in printed

    patched = [PatchRecord(name="new", state="applied", sha256="a" * 64)]
    add(night(tmp_path, 5, {CELL: {"t::a[1 2]": "pass"}}, pin=3, patches=patched))
    (fixed,) = show()["tests"]
    assert ([c["what"] for c in fixed["changed"]], fixed["bisect"]) == (["patch guard-group-gemm-ck", "patch new"], [])


def test_a_finding_is_gone_only_when_its_component_builds(tmp_path, add, show):
    link, other = records.finding(cells=[CELL]), records.finding(id="compile-1", kind="compile", cells=[CELL])
    for number, found in enumerate([[], [link], [other], [link]]):
        add(night(tmp_path, number, {CELL: None if found else {"t::a": "pass"}}, number, found))
    (finding,) = show("--finding", link.id)["findings"]
    assert (finding["state"], finding["since"], finding["series"]) == ("fail", "night-1", "pf.f")
    assert finding["bisect"][0][-2:] == ["--finding", link.id]
    add(night(tmp_path, 4, {CELL: {"t::a": "pass"}}))
    assert {(each["state"], each["since"]) for each in show()["findings"]} == {("pass", "night-4")}


@pytest.mark.parametrize("seed", range(3))
def test_a_seeded_history_in_any_order(seed, tmp_path, add, show):
    rng, length, series, expected = random.Random(seed), 30, {}, {}
    for number in range(200):
        first, second = sorted(rng.sample(range(1, length), 2))
        kind = rng.choice(["steady", "break", "fix", "mended", "flaky", "skip"])
        letters = {
            "steady": "p" * length,
            "break": "p" * first + "f" * (length - first),
            "fix": "f" * first + "p" * (length - first),
            "mended": "p" * first + "f" * (second - first) + "p" * (length - second),
            "skip": "p" * first + "s" * (length - first),
            "flaky": "".join(rng.choice(["ppf", "pfp", "pff", "ppp"]) for _ in range(8))
            + rng.choice(["pfppfp", "pfpppf"]),
        }[kind]
        series[name := f"ops::{kind}_{number}"] = letters
        if kind != "steady":
            expected[name] = (STATES[letters[-1]], f"ci {len(letters.rstrip(letters[-1]))}", kind == "flaky")
    for number in rng.sample(range(length), length):
        report = junit(tmp_path / "report.xml", {test: STATES[letters[number]] for test, letters in series.items()})
        add(report, "--name", f"ci {number}", "--date", day(number))
    assert standing(show()) == expected


def test_slower_tests_build_times_sizes_and_registers(tmp_path, add, show, cli, db):
    times = {"t::slower": [2, 2, 2, 2, 9, 9], "t::noisy": [2, 2, 5, 2, 2, 5], "t::quick": [0.01] * 4 + [0.1] * 2}
    for n in range(6):
        fields = {
            "stages": [StageRecord(name="build", seconds=100 + n, reused=n == 2)],
            "artifacts": [Artifact(path="a.whl", sha256="0" * 64, size=1000 * (n + 1))],
        }
        run = night(tmp_path, n, {CELL: {t: Result("pass", seconds=s[n]) for t, s in times.items()}}, **fields)
        vgprs = {"same": 8, "grows": 24 if n < 3 else 300} | ({"new": 5} if n > 3 else {})
        rest = {"target": "gfx90a", "sgprs": 0, "scratch_bytes": 0, "code_bytes": 1}
        kernels = [Kernel(name=name, vgprs=count, **rest) for name, count in vgprs.items()]
        write_json(RunFolder(run).component(CELL, "kernels") / AUDIT, [FileAudit(path="a.so", kernels=kernels)])
        add(run)
    found = show()
    (slower,) = found["slower"]
    assert (slower["test"], slower["since"]) == ("t::slower", "night-4")
    assert (slower["before_seconds"], slower["seconds"]) == pytest.approx((2, 9), rel=0.04)
    assert {(trend["kind"], trend["name"]): list(trend["values"].values()) for trend in found["trends"]} == {
        ("artifact_bytes", "kernels"): [1000, 2000, 3000, 4000, 5000, 6000],
        ("build_seconds", "kernels"): [100, 101, 103, 104, 105],
        ("suite_seconds", "host"): [1.5] * 6,
        ("vgprs", "grows (gfx90a)"): [24, 24, 24, 300, 300, 300],
    }
    assert f"grows (gfx90a) in {CELL}: 24 -> 300 (+1150%)" in cli("history", "show", db).out


def test_cells_are_matched_on_axes_and_selected_by_glob(tmp_path, add, show):
    old = RunFolder(night(tmp_path, 0, {"linux-old": {"t::a": "fail"}, OTHER: {"t::a": "skip"}}))
    run = old.read()
    run.cells[0].axes = records.cell(CELL).axes
    old.write(run)
    add(night(tmp_path, 1, {CELL: {"t::a": "fail"}}), old.path)
    assert [(t["cell"], t["since"]) for t in show("--cell", "*GFX90A")["tests"]] == [(CELL, "night-0")]


@pytest.mark.parametrize("option", ["--test", "--cell", "--finding"])
def test_a_question_about_nothing_is_refused(option, tmp_path, add, cli, db):
    add(*nights(tmp_path, {"t::a": "pf"}))
    done = cli("history", "show", db, option, "unheard-of")
    assert (done.status, "unheard-of" in done.err) == (2, True)
