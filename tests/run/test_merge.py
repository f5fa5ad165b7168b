"""Merging, on made-up jobs of a real matrix."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.merge import MOST_MEGABYTES, measure, write_jobs
from pipeline.config.load import load_matrix
from pipeline.record.folder import RunFolder
from pipeline.run.merge import merge, open_runs
from pipeline.run.reporting import report
from pipeline.store.digests import folder_digests


@pytest.fixture
def jobs(tmp_path):
    """Of two cells, each with a build and two shards."""
    return write_jobs(tmp_path / "jobs", cells=2, results=40, shards=2)


def edit(folder, change):
    run = folder.read()
    change(run)
    folder.write(run)
    return folder


def twin(folder, name):
    return RunFolder(shutil.copytree(folder.path, folder.path.with_name(name)))


def fail_first_shard(run):
    suite = run.cells[0].suites[0]
    suite.status, suite.faults = "failed", {"exit": "it crashed"}


def rebuild(run):
    run.cells[0].components[0].artifacts[0].sha256 = "f" * 64


def test_the_order_of_runs_makes_no_difference(jobs, tmp_path):
    again = [edit(twin(jobs[1], "crashed"), fail_first_shard), edit(twin(jobs[3], "rebuilt"), rebuild)]
    again.append(twin(jobs[2], "same-record"))
    (again[-1].file(again[-1].read().cells[0].id, "meter/suites/unit/2-of-2/other.log")).write_text("another file")

    @settings(max_examples=12)
    @given(st.lists(st.sampled_from(jobs + again), min_size=2, unique=True), st.randoms(use_true_random=False))
    def check(chosen, random):
        with tempfile.TemporaryDirectory(dir=tmp_path) as scratch:
            first, second = Path(scratch, "first"), Path(scratch, "second")
            report(chosen, first, gate=True)
            report(random.sample(chosen, len(chosen))[::-1], second, gate=True)
            assert folder_digests(first) == folder_digests(second)

    check()


def test_merging_in_steps_equals_merging_at_once(jobs, tmp_path):
    early = report(jobs[:2] + jobs[5:], tmp_path / "early", gate=False)
    assert early.run.verdict == "incomplete"
    stepwise = report([early.folder, *jobs[2:5]], tmp_path / "late", gate=True).run
    assert stepwise == report(jobs, tmp_path / "once", gate=True).run
    assert (stepwise.verdict, stepwise.gate) == ("passed", [])


def test_artifacts_come_from_the_job_that_has_them(jobs, tmp_path):
    merged = report(jobs, tmp_path / "merged", gate=False)
    for cell in merged.run.cells:
        assert merged.folder.file(cell.id, cell.components[0].artifacts[0].path).is_file()


def test_a_second_try_that_passes_does_not_hide_a_failure(jobs, tmp_path):
    crashed = edit(twin(jobs[1], "crashed"), fail_first_shard)
    assert report([*jobs, crashed], tmp_path / "merged", gate=True).run.verdict == "failed"


def test_a_pass_does_not_vouch_for_another_build(jobs, tmp_path):
    rebuilt = edit(twin(jobs[0], "rebuilt"), rebuild)
    run = report([*jobs, rebuilt], tmp_path / "merged", gate=True).run
    assert run.cells[0].components[0].artifacts[0].sha256 == "f" * 64
    assert [cell.verdict for cell in run.cells] == ["incomplete", "passed"]


@pytest.mark.parametrize(
    ("part", "key", "said"),
    [("", "inputs", "pins or patches differ"), ("", "baseline", "baselines"), ("baseline", "started", "baselines")],
)
def test_runs_of_different_inputs_are_refused(cli, jobs, tmp_path, part, key, said):
    edit(RunFolder(jobs[3].path / part), lambda run: setattr(run, key, "other"))
    result = cli("report", tmp_path / "jobs", "--out", tmp_path / "merged")
    assert (result.status, said in result.err) == (2, True), result.err
    assert not (tmp_path / "merged").exists()


def test_a_job_killed_at_its_start_is_only_missing(cli, jobs, tmp_path):
    edit(jobs[5], lambda run: setattr(run, "inputs", ""))
    run = cli("report", tmp_path / "jobs", "--out", tmp_path / "merged", "--json").json
    assert [cell["verdict"] for cell in run["cells"]] == ["passed", "incomplete"]


def test_a_partial_merge_leaves_out_the_cells_that_no_job_had(tmp_path):
    jobs = write_jobs(tmp_path / "jobs", cells=4, results=40, shards=1)
    cells = [job.read().cells[0].id for job in jobs[::2]]
    runs = open_runs([edit(jobs[0], lambda run: setattr(run, "inputs", "")), *jobs[2:6]])
    merged = merge(runs, load_matrix(jobs[0].matrix), RunFolder(tmp_path / "merged"), whole=False)
    assert ([cell.id for cell in merged.cells], merged.unselected) == (cells[1:3], [cells[0], cells[3]])


@pytest.mark.slow
def test_a_merge_of_the_full_size_meets_its_target_for_memory():
    """Any smaller merge would stay under the target, however it used its memory."""
    megabytes = [round(row.product.megabytes) for row in measure()]
    print(megabytes)
    assert max(megabytes) < MOST_MEGABYTES
