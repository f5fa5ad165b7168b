"""The audio plan is applied to real reports from an H100, which a command puts where pytest would."""

from pathlib import Path

import pytest

from pipeline.config.load import load_matrix
from pipeline.executors.base import Folder
from pipeline.paths import shipped
from pipeline.plan.expand import plan_cells
from pipeline.suites.gates import unmet_gate
from pipeline.suites.junit import read_junit
from pipeline.suites.plugin.ids import Patterns
from pipeline.suites.running import planned_steps
from tests.support.suites import CASES, H100, run_on, write_files


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    plans = shipped("matrices") / "suites"
    matrix = f"""
        include: ['{plans / "audio.yaml"}', '{plans / "pytorch.yaml"}']
        toolchains: {{here: {{executor: host}}}}
        matrix: {{gpu: [sm_90, gfx942, gfx110X-all]}}
        components:
          torch: {{recipe: pytorch, source: {{path: .}}}}
          audio: {{recipe: torch-extension, source: {{path: .}}}}
    """
    folder = write_files(tmp_path_factory.mktemp("plans"), {"matrix.yaml": matrix})
    return {cell.axes["gpu"]: cell for cell in plan_cells(load_matrix(folder / "matrix.yaml"))}


def audio_plan(cell):
    names = [name for name in cell.suites if name.startswith("audio-")]
    return dict(zip(names, (f"{number:02}.xml" for number in range(1, 12)), strict=True))


def applied(tmp_path, cell, reports, gpus):
    (tmp_path / "src").mkdir()
    records = {}
    for name, file in audio_plan(cell).items():
        replay = {"runner": "command", "command": ["cp", str(CASES / reports / file), "${reports}"], "args": []}
        records[name] = run_on(tmp_path, cell, name, cell.suites[name].model_copy(update=replay), gpus=gpus).record
    return records


def test_each_selection_is_the_one_that_made_its_report(cells):
    for name, file in audio_plan(cells["sm_90"]).items():
        suite = cells["sm_90"].suites[name]
        for test in read_junit(CASES / "one-gpu" / file):
            assert Patterns(suite.tests).selecting(test)
            assert not suite.args or suite.args[1] in test


def test_with_no_gpu_nothing_that_needs_one_is_green(cells, tmp_path):
    cell = cells["sm_90"]
    runnable = [n for n, s in cell.suites.items() if not unmet_gate(cell, s, gpus=[], system="linux", earlier={})]
    records = applied(tmp_path, cell, "no-gpu", [])  # as if the gates had been wrong about the machine
    assert (
        runnable == [name for name, record in records.items() if record.status == "passed"] == ["audio-lfilter-batch"]
    )
    assert records["audio-forced-align"].reason == "every test was skipped (CUDA is not available.)"


def test_with_one_gpu_all_pass_and_36_tests_need_a_second(cells, tmp_path):
    records = applied(tmp_path, cells["sm_90"], "one-gpu", [H100])
    assert all(record.status == "passed" and record.counts["pass"] == record.expected for record in records.values())
    assert records["audio-forced-align"].counts == {"pass": 84, "skip": 36}
    assert records["audio-forced-align"].skip_reasons == {"Not a multi-GPU platform (device count is 1).": 36}


def test_with_two_gpus_the_same_report_fails_the_count(cells, tmp_path):
    records = applied(tmp_path, cells["sm_90"], "one-gpu", [H100, H100])
    assert [name for name, record in records.items() if record.status == "failed"] == ["audio-forced-align"]
    assert records["audio-forced-align"].reason.startswith("84 passed, where 120 are expected (36 skipped")


def test_pytorchs_plans(cells):
    def step(gpu, name):
        [step] = planned_steps({"src": Folder(Path("src"))}, {}, "python", cells[gpu], name, cells[gpu].suites[name])
        return step

    for shape in ("2d-2d", "2d-3d"):
        name = f"torch-grouped-gemm-{shape}"
        assert [gpu for gpu, cell in cells.items() if name in cell.suites] == ["gfx942"]
        assert cells["gfx942"].suites[name].expect[0].passes == 24
        assert step("gfx942", name).env["ROCM_ALLOW_GROUP_GEMM_CK"] == "1"
    rocm, cuda = step("gfx942", "torch-quick"), step("sm_90", "torch-quick")
    assert (rocm.gpus, rocm.env["PYTORCH_TEST_WITH_ROCM"], rocm.env["CI"]) == ("amd", "1", "1")
    assert (cuda.gpus, cuda.env["PYTORCH_TEST_WITH_ROCM"]) == ("nvidia", "0")


def test_the_smoke_test_names_a_program_though_the_forks_have_a_python_axis():
    for cell in plan_cells(load_matrix(shipped("matrices") / "forks.yaml")):
        assert cell.suites["torch-smoke"].command[0] == "python"
