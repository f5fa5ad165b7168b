"""Folders of JUnit as CI jobs leave them."""

import os
import subprocess
import sys

import pytest

from tests.support.suites import shard, write_files, write_run

CHILDREN = {"pass": "", "fail": "<failure message='boom'/>", "skip": "<skipped message='no GPU'/>"}


def report(module, **tests):
    cases = (
        f'<testcase classname="TestA" name="{name}" time="0.1" file="{module}.py">{CHILDREN[state]}</testcase>'
        for name, state in tests.items()
    )
    return f"<testsuites><testsuite name='pytest'>{''.join(cases)}</testsuite></testsuites>"


def pytorch(module, **tests):
    return {f"python-pytest/{module}/{module}-{os.urandom(8).hex()}.xml": report(module, **tests)}


@pytest.fixture
def compare(cli, tmp_path):
    def run(before, after):
        result = cli("compare", write_files(tmp_path / "old", before), write_files(tmp_path / "new", after), "--json")
        return result.status, result.json.get("counts")

    return run


def test_a_pass_on_another_system_does_not_make_a_failure_flaky(compare):
    before = {f"{system}/r.xml": report("m", a="pass") for system in ("linux", "windows")}
    assert compare(before, before | {"windows/r.xml": report("m", a="fail")}) == (1, {"pass->fail": 1})


def test_a_lost_shard_is_not_run_though_retries_add_files(compare):
    before = pytorch("test_nn", a="pass") | pytorch("test_ops", b="pass", c="pass")
    after = pytorch("test_nn", a="fail") | pytorch("test_nn", a="pass")
    assert compare(before, after) == (4, {"pass->not-run": 2, "pass->flaky": 1})


def test_a_lost_shard_is_not_run_though_the_split_changed(compare):
    before = {"1.xml": report("m", a="pass", b="pass"), "2.xml": report("m", c="pass", d="pass")}
    assert compare(before, {"1.xml": report("m", a="pass", c="pass", d="pass")}) == (
        4,
        {"pass->pass": 3, "pass->not-run": 1},
    )


def test_a_removed_test_is_absent_though_there_are_fewer_files(compare):
    before = pytorch("test_nn", a="pass", b="pass", c="fail") | pytorch("test_nn", c="pass")
    assert compare(before, pytorch("test_nn", a="pass", c="pass")) == (
        1,
        {"pass->pass": 1, "pass->absent": 1, "flaky->pass": 1},
    )


def test_shards_merged_into_one_file_are_not_lost(compare):
    before = {"1.xml": report("m", a="pass"), "2.xml": report("m", b="pass", c="pass")}
    assert compare(before, {"all.xml": report("m", a="pass", b="pass")}) == (1, {"pass->pass": 2, "pass->absent": 1})


def test_a_file_that_is_now_skipped_whole_is_lost_coverage_and_no_lost_shard(compare):
    before = pytorch("test_nn", a="pass") | pytorch("test_ops", b="pass") | pytorch("test_ops", c="pass")
    skipped = {"test_ops.xml": "<testsuite><testcase classname='' name='test_ops'><skipped/></testcase></testsuite>"}
    assert compare(before, pytorch("test_nn", a="pass") | skipped) == (1, {"pass->skip": 2, "pass->pass": 1})


@pytest.mark.parametrize(
    "attributes",
    [
        'classname="pytorch.test.nn.test_conv.TestA"',
        'classname="test_conv.TestA"',
        'classname="TestA" file="/home/runner/work/pytorch/test/nn/test_conv.py"',
        r'classname="TestA" file="C:\actions\pytorch\test\nn\test_conv.py"',
        r'classname="TestA" file="..\test\nn\test_conv.py"',
    ],
)
def test_the_rootdir_does_not_change_who_a_test_is(compare, attributes):
    after = {"r.xml": f'<testsuite><testcase {attributes} name="a" time="0"/></testsuite>'}
    assert compare({"r.xml": report("nn/test_conv", a="skip")}, after) == (0, {"skip->pass": 1})


def test_two_machines_absolute_paths_are_one_test(compare):
    sides = [{"r.xml": report(path, a="pass")} for path in ("/ci/test/test_nn", r"D:\a\test\test_nn")]
    assert compare(*sides) == (0, {"pass->pass": 1})


def test_files_of_one_name_in_two_folders_are_not_taken_for_each_other(compare):
    sides = [{"r.xml": report(f"{folder}/test_utils", a="pass")} for folder in ("nn", "dynamo")]
    assert compare(*sides) == (1, {"pass->absent": 1, "absent->pass": 1})


def test_cases_with_no_class_are_told_apart_by_their_nested_suites(compare):
    text = """<testsuite name="all"><testsuite name="Mul"><testcase name="works"><failure/></testcase></testsuite>
        <testsuite name="Add"><testcase name="works">{}</testcase></testsuite></testsuite>"""
    sides = [{"r.xml": text.format(child)} for child in ("", "<failure/>")]
    assert compare(*sides) == (1, {"fail->fail": 1, "pass->fail": 1})


@pytest.mark.parametrize("status", ["FAILED", "error", "Failure", "timeout"])
def test_a_status_that_is_no_success_is_a_failure(compare, status):
    text = "<testsuite><testcase classname='m' name='t' status='{}'/></testsuite>"
    assert compare({"r.xml": text.format("PASSED")}, {"r.xml": text.format(status)}) == (1, {"pass->fail": 1})


def test_other_files_in_the_folder_are_passed_over(compare):
    files = {"r.xml": report("m", a="pass"), "._r.xml": "\0\5\26\7", "times.json": '{"benchmarks": 1.5}'}
    assert compare(files, files) == (0, {"pass->pass": 1})


def test_the_report_of_an_interrupted_pytest_keeps_its_results(compare, tmp_path):
    source = "import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit('enough')"
    argv = [sys.executable, "-m", "pytest", "--junitxml=../new/r.xml"]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run(argv, cwd=write_files(tmp_path / "src", {"test_x.py": source}), env=env, capture_output=True)
    before = {"r.xml": "<testsuite><testcase classname='test_x' name='test_a'/></testsuite>"}
    assert compare(before, {}) == (1, {"pass->pass": 1, "absent->fail": 1})


def test_a_run_inside_a_folder_is_not_read_as_bare_reports(cli, tmp_path):
    write_run(tmp_path / "download" / "run", {"gfx942": [shard({"m::crashed": "fail"})]})
    write_files(tmp_path / "download", {"run/cells/linux-gfx942/step-2/pytest.xml": report("m", a="pass")})
    result = cli("compare", tmp_path / "download", tmp_path / "download")
    assert (result.status, "holds a run" in result.err) == (2, True)


def test_a_failure_that_the_baseline_cannot_judge_is_not_green(cli, tmp_path):
    write_run(tmp_path / "old", {"gfx942": [shard()]})
    write_run(tmp_path / "new", {"gfx942": [shard({"m::a": "pass", "m::b": "fail"})]})
    result = cli("compare", tmp_path / "old", tmp_path / "new")
    assert result.status == 4
    assert result.out.endswith("incomplete: no regressions, 1 failure that the baseline did not run\n")
