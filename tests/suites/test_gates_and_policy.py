from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import BadInput
from pipeline.plan.cells import suites_in_order
from pipeline.record.suites import Excused
from pipeline.suites.gates import unmet_gate
from pipeline.suites.plugin.shards import partition
from pipeline.suites.policy import release_gaps, required
from tests.support.suites import H100, MI300, shard, small_matrix, write_run

TODAY = date(2026, 6, 1)


@pytest.mark.parametrize(
    ("axes", "gate", "gpus", "reason"),
    [
        ({}, {}, [], None),
        ({}, {"gpus": 1}, [], "needs gfx942"),
        ({}, {"gpus": 1}, [H100], "needs gfx942"),
        ({}, {"gpus": 1}, [H100, MI300], None),
        ({}, {"gpus": 2}, [H100, MI300], "needs 2 GPUs"),
        ({}, {"gpu_memory": "256G"}, [MI300], "needs 256 GiB of GPU memory"),
        ({}, {"targets": "gfx950"}, [MI300], "needs a build for gfx950"),
        ({}, {"targets": "gfx94*"}, [], "needs gfx942"),
        ({}, {"optional_gpus": True}, [], None),
        ({}, {"system": "Windows"}, [], "needs windows"),
        ({}, {"options": {"USE_CK": 1}}, [], None),
        ({}, {"options": {"USE_CK": "OFF"}}, [], "needs USE_CK=OFF"),
        ({}, {"options": {"UNSET": "ON"}}, [], "needs UNSET=ON"),
        ({}, {"after": "good"}, [], None),
        ({}, {"after": ["good", "bad"]}, [], "needs suite bad to pass"),
        ({"system": "windows"}, {"gpus": 1}, [MI300], "needs windows"),
        ({"gpu": "gfx120X-all"}, {"gpus": 1}, [MI300], "needs gfx1200 or gfx1201"),
        ({"gpu": "sm_90a"}, {"gpus": 1}, [H100], None),
        ({"backend": "cpu"}, {"gpus": 1}, [MI300], "needs a build for a GPU"),
    ],
)
def test_gates(tmp_path, axes, gate, gpus, reason):
    suites = {"unit": {"gate": gate}, "good": {}, "bad": {}}
    _, [cell] = small_matrix(tmp_path, suites, axes={"gpu": "gfx942", **axes}, component={"options": {"USE_CK": "ON"}})
    earlier = {"good": "passed", "bad": "not-run"}
    assert unmet_gate(cell, cell.suites["unit"], gpus=gpus, system="linux", earlier=earlier) == reason


def test_suites_follow_those_that_they_wait_for(tmp_path):
    matrix, _ = small_matrix(tmp_path, {"full": {"gate": {"after": "quick"}}, "lint": {}, "quick": {}})
    assert list(suites_in_order(matrix.suites)) == ["lint", "quick", "full"]
    matrix, _ = small_matrix(tmp_path, {"a": {"gate": {"after": "b"}}, "b": {"gate": {"after": "a"}}})
    with pytest.raises(BadInput, match="circle"):
        suites_in_order(matrix.suites)


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ({"gate": {"system": "linx"}}, "not a system"),
        ({"runner": "command"}, "needs a 'command'"),
        ({"runner": "command", "command": ["x"], "junit": "../*.xml"}, "relative to the source tree"),
        ({"runner": "command", "command": ["x"], "shards": 2}, "to have shards"),
        ({"skips": [{"test": "t", "reason": " "}]}, "must not be empty"),
        ({"waivers": [{"test": "t", "reason": "r"}]}, "'until' is missing"),
        ({"expect": "many"}, "valid integer"),
        ({"gate": {"limit_gpus": True}}, "needs a number of 'gpus'"),
        ({"exclude": "test_nn"}, "is for the runner 'run_test'"),
        ({"runner": "run_test", "exclude": "--help"}, "not a module"),
        ({"rocm_sdk": "7.14"}, "valid boolean"),
        ({"skip_lists": [{"repository": "r", "commit": "0" * 40}]}, "'folder' is missing"),
    ],
)
def test_a_faulty_suite_is_refused_with_its_line(tmp_path, suite, message):
    with pytest.raises(BadInput, match=rf"matrix.yaml:\d+: .*{message}"):
        small_matrix(tmp_path, {"unit": suite})


@given(st.dictionaries(st.text(max_size=3), st.floats(0, 100), min_size=1), st.integers(1, 5), st.randoms())
def test_shards_hold_each_test_once_in_any_order_and_are_balanced(timings, shards, random):
    parts = partition(timings, shards, timings)
    assert sorted(test for part in parts for test in part) == sorted(timings)
    assert partition(random.sample(list(timings), len(timings)), shards, timings) == parts
    loads = [sum(timings[test] for test in part) for part in parts]
    assert max(loads) - min(loads) <= max(timings.values()) + 0.001 * len(timings)


PASS = {"m::t": "pass"}
TWO = {"gpus": ["gfx942"] * 2}


@pytest.mark.parametrize(
    ("shards", "gap"),
    [
        ([shard(PASS, **TWO)], None),
        ([shard(PASS, shard=n, shards=2, **TWO) for n in (1, 2)], None),
        ([shard(PASS, excused=[Excused(test="m::t", reason="r", until=TODAY)], **TWO)], None),
        ([], "has not run"),
        ([shard()], "has not run in full: needs gfx942"),
        ([shard(PASS, shard=1, shards=3, **TWO)], "has not run in full: shards 2/3, 3/3 did not run"),
        ([shard(PASS, narrowed=["m::t"], **TWO)], "has not run in full: only selected tests ran"),
        ([shard(PASS, gpus=["gfx942"])], "ran with 1 GPU, and a release needs 2"),
        ([shard({"m::t": "fail"}, reason="1 test failed")], "failed: 1 test failed"),
        ([shard(PASS, shard=n, shards=2, expected=3, **TWO) for n in (1, 2)], "failed: 2 passed, where 3 are expected"),
        (
            [shard(PASS, excused=[Excused(test="m::t", reason="r", until=date(2026, 5, 31))], **TWO)],
            "has a failure whose waiver ended on 2026-05-31: m::t",
        ),
    ],
)
def test_the_release_policy(tmp_path, shards, gap):
    release = {"require": [{"suites": "unit", "when": {"gpu": "gfx942"}, "gpus": 2}]}
    axes = {"gpu": ["gfx942", "gfx950"]}
    matrix, cells = small_matrix(tmp_path, {"unit": {"required": False}}, axes=axes, release=release)
    assert [required(matrix, cell, "unit") for cell in cells] == [True, False]
    _, run = write_run(tmp_path / "run", {"gfx942": shards})
    assert release_gaps(matrix, cells, run, TODAY) == ([f"linux-gfx942: suite unit {gap}"] if gap else [])


def test_without_a_policy_every_required_suite_of_every_cell_counts(tmp_path):
    matrix, cells = small_matrix(
        tmp_path, {"unit": {}, "extra": {"required": False}}, axes={"gpu": ["gfx942", "gfx950"]}
    )
    _, run = write_run(tmp_path / "run", {"gfx942": [shard(PASS)]})
    assert release_gaps(matrix, cells, run, TODAY) == ["linux-gfx950: suite unit has not run"]


def test_a_policy_that_selects_nothing_is_a_gap(tmp_path):
    release = {"require": [{"suites": "unit", "when": {"system": "windows"}}]}
    matrix, cells = small_matrix(tmp_path, {"unit": {"required": False}}, release=release)
    [gap] = release_gaps(matrix, cells, write_run(tmp_path / "run", {})[1], TODAY)
    assert "none of the cells" in gap
