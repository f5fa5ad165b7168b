import pytest

from pipeline.record.audit import FileAudit
from pipeline.record.findings import Finding, missing_symbol_id
from pipeline.record.folder import AUDIT, INVENTORY, write_json
from pipeline.record.inventory import Inventory, ObjectEntry, ObjectSymbols, write_inventory
from pipeline.suites.comparing import compare_runs
from pipeline.suites.promises import check_promises
from tests.support.suites import shard, small_matrix, write_run

SYMBOL = "at::hip::detail::group_gemm_ck"


def promising(tmp_path, suites=("unit",), **promises):
    patch = {"name": "ctc", "pull_request": 1, "promises": promises}
    return small_matrix(tmp_path, {name: {} for name in suites}, component={"patches": [patch]})[1]


@pytest.mark.parametrize(
    ("shards", "state", "detail"),
    [
        ([shard({"test_nn::test_ctc": "pass"}), shard(name="gpu")], "kept", "1 test passes"),
        ([shard({"test_nn::test_ctc": "skip"}), shard({"test_nn::test_ctc": "pass"}, "gpu")], "kept", "1 test passes"),
        ([shard({"test_nn::test_ctc": "pass", "test_nn::test_ctc_b": "fail: nan"})], "broken", "test_ctc_b fails: nan"),
        ([shard({"test_nn::test_ctc": "skip: cuDNN not available"}), shard(name="gpu")], "broken", "still skipped"),
        ([shard({"test_nn": "skip: no MIOpen"})], "broken", "still skipped: no MIOpen"),
        ([shard({"test_nn::test_ctc": "skip: slow on gfx942"}, gpus=["gfx942"])], "broken", "still skipped"),
        ([shard({"test_nn::test_ctc": "xfail"})], "broken", "still expected to fail"),
        ([shard({"test_nn::other": "pass"})], "broken", "no test matches"),
        (
            [shard({"test_nn::other": "pass"}), shard(name="gpu")],
            "not-checkable",
            "suite gpu may have one: needs gfx942",
        ),
        ([shard({"test_nn::test_ctc": "skip: CUDA is not available."})], "not-checkable", "CUDA is not available"),
        (
            [shard({"test_nn::test_ctc": "skip: Not a multi-GPU platform"}, gpus=["gfx942"])],
            "not-checkable",
            "multi-GPU",
        ),
        ([shard({"test_nn::test_ctc": "pass"}, shards=2)], "not-checkable", "shard 2/2 did not run"),
    ],
)
def test_promised_tests(tmp_path, shards, state, detail):
    cells = promising(tmp_path, [record.name for record, _ in shards], tests="test/test_nn.py::test_ctc*")
    [check] = check_promises(cells, *write_run(tmp_path / "run", {"gfx942": shards}), None)
    assert (check.patch, check.cell, check.state) == ("ctc", "linux-gfx942", state)
    assert detail in check.detail


def test_changes_that_no_patch_promised_stay_apart(tmp_path):
    names = ("m::test_ctc", "m::test_meta")
    before = write_run(tmp_path / "before", {"gfx942": [shard(dict.fromkeys(names, "skip"))]})
    folder, run = write_run(tmp_path / "after", {"gfx942": [shard(dict.fromkeys(names, "pass"))]})
    run.comparison = compare_runs(*before, folder, run)
    [check] = check_promises(promising(tmp_path, tests="test_ctc"), folder, run, before)
    assert check.detail == "1 test passes; on the baseline: 1 skip"
    assert [change.promised_by for change in run.comparison.changes] == ["ctc", None]


def test_a_promise_for_other_cells_is_not_checked(tmp_path):
    cells = promising(tmp_path, tests="test_ctc", when={"system": "windows"})
    assert check_promises(cells, *write_run(tmp_path / "run", {"gfx942": []}), None) == []


@pytest.mark.parametrize(
    ("built", "missing", "audit", "state"),
    [
        (True, None, {}, "not-checkable"),
        (True, None, {"unresolved": [f"{SYMBOL}(at::Tensor const&)"]}, "broken"),
        (True, None, {"external": [f"{SYMBOL}(at::Tensor const&)"]}, "not-checkable"),
        (True, None, None, "not-checkable"),
        (False, SYMBOL, None, "broken"),
        (False, "other", None, "not-checkable"),
    ],
)
def test_promised_symbols(tmp_path, built, missing, audit, state):
    folder, run = write_run(tmp_path / "run", {"gfx942": []}, unbuilt=[] if built else ["gfx942"])
    if missing:
        run.findings = [Finding(id=missing_symbol_id(missing), kind="link", message="", cells=["linux-gfx942"])]
    if audit is not None:
        write_json(folder.component("linux-gfx942", "lib") / AUDIT, [FileAudit(path="lib.so", **audit)])
    [check] = check_promises(promising(tmp_path, symbols=SYMBOL), folder, run, None)
    assert check.state == state


@pytest.mark.parametrize(
    ("form", "defined", "state"),
    [
        ("elf", "_ZN2at3hip6detail13group_gemm_ckEi", "kept"),
        ("coff", "?group_gemm_ck@detail@hip@at@@YAXH@Z", "kept"),
        ("elf", "_ZN2at4cuda6detail13group_gemm_ckEi", "not-checkable"),
    ],
)
def test_a_definition_counts_by_its_qualified_name(tmp_path, form, defined, state):
    folder, run = write_run(tmp_path / "run", {"gfx942": []})
    place = folder.component("linux-gfx942", "lib")
    write_json(place / AUDIT, [FileAudit(path="lib.so", external=[f"{SYMBOL}_v2(int)"])])
    entry = ObjectEntry(command="", inputs=[], shape=ObjectSymbols(format=form, defined={"strong": [0]}))
    write_inventory(place / INVENTORY, Inventory(names=[defined], objects={"a.o": entry}))
    [check] = check_promises(promising(tmp_path, symbols=SYMBOL), folder, run, None)
    assert check.state == state
