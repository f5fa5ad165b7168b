"""The shipped matrix, in Docker, with the real compilers. These tests share one cache."""

import json
import os
import subprocess
import sys
import time
import venv
from pathlib import Path

import docker
import pytest

from pipeline.executors.engine import OWNER_LABEL
from pipeline.paths import CACHE_VARIABLE
from tests.support.runs import artifacts, verdicts

pytestmark = [pytest.mark.docker, pytest.mark.timeout(1500)]

ROOT = Path(__file__).resolve().parents[2]
SYMBOL = "at::hip::detail::group_gemm_ck"
WITHOUT_CK = ["linux-gfx110X-all", "linux-gfx90a", "windows-gfx110X-all"]
WITH_CK = ["linux-gfx94X-dcgpu", "linux-gfx950-dcgpu"]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    env = {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}
    env[CACHE_VARIABLE] = str(tmp_path_factory.mktemp("shared-cache"))

    def run(*words, command=(sys.executable, "-m", "pipeline")):
        folder = tmp_path_factory.mktemp("empty")
        done = subprocess.run([*command, "build", *words], cwd=folder, env=env, capture_output=True, text=True)
        records = list(folder.glob("rocm-runs/*/run.json"))
        assert records, done.stderr
        return done, json.loads(records[0].read_text())

    return run


@pytest.fixture(scope="module")
def first(build):
    return build()


def test_five_cells_pass(first):
    done, record = first
    assert (done.returncode, verdicts(record)) == (0, dict.fromkeys(WITH_CK + WITHOUT_CK, "passed")), done.stdout
    toolchain = record["cells"][0]["toolchain"]
    assert toolchain["image_id"].startswith("sha256:")
    assert {"hipcc", "libmiopen1", "libcomposable-kernel-dev"} <= set(toolchain["versions"])


def test_the_link_failure_shows_once_as_fixed_by_its_patch(first):
    done, record = first
    [fixed] = record["comparison"]["fixed"]
    assert (fixed["fixed_by"], sorted(fixed["cells"]), record["findings"]) == (["guard-group-gemm-ck"], WITHOUT_CK, [])
    assert fixed["symbols"][0].count(SYMBOL) == 1
    assert done.stdout.count("fixed by patch guard-group-gemm-ck") == 1


def test_the_ctc_tests_go_from_skip_to_pass(first):
    flips = [change for change in first[1]["comparison"]["changes"] if change["before"] == "skip"]
    assert (len(flips), sorted({change["cell"] for change in flips})) == (6, WITH_CK)
    assert {(change["after"], change["promised_by"]) for change in flips} == {("pass", "miopen-ctc-loss")}


def test_the_last_lines_say_what_did_not_run_and_what_to_do_next(first):
    ending = first[0].stdout[first[0].stdout.index("PASSED") :]
    for words in ("link check, not a shippable binary", "needs gfx942", "report.html", "build-rocm -- forks"):
        assert words in ending


def test_with_nothing_changed_no_container_starts(first, build):
    since = time.time()
    done, record = build(command=["sh", "-c", 'echo $$; exec "$@"', "sh", sys.executable, "-m", "pipeline"])
    events = docker.from_env().events(since=since, until=time.time(), decode=True, filters={"event": "create"})
    owners = [event["Actor"]["Attributes"].get(OWNER_LABEL, "").partition(":")[0] for event in events]
    assert (done.returncode, done.stdout.split()[0] in owners) == (0, False)
    assert (artifacts(record), record["comparison"]["fixed"]) == (artifacts(first[1]), first[1]["comparison"]["fixed"])


def test_without_the_guard_the_failure_is_named_and_explained(first, build):
    done, record = build("--without-patch", "guard-group-gemm-ck")
    [finding] = record["findings"]
    assert (done.returncode, finding["kind"], sorted(finding["cells"])) == (1, "link", WITHOUT_CK)
    assert finding["location"] == {"file": "src/grouped_blas.cpp", "line": 8}
    printed = " ".join(done.stdout.split())
    for words in (
        "grouped_blas.cpp.obj",
        "windows-gfx110X-all",
        f"`{SYMBOL}` is called at src/grouped_blas.cpp:8 under `USE_ROCM`",
        "defined in src/ck_group_gemm.hip",
        "linux-gfx94X-dcgpu and linux-gfx950-dcgpu compile and this cell does not",
        "`USE_ROCM_CK_GEMM` is OFF here",
    ):
        assert words in printed


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_does_the_same(first, build, tmp_path, origin):
    if origin == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True, capture_output=True)
    package = next(tmp_path.glob("*.whl")) if origin == "wheel" else f"git+{ROOT.as_uri()}"
    venv.create(tmp_path / "venv", with_pip=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile", package], check=True)
    done, record = build(command=[tmp_path / "venv/bin/rocm-pipeline"])
    assert (done.returncode, artifacts(record), record["inputs"]) == (0, artifacts(first[1]), first[1]["inputs"])
    assert "site-packages" in record["cells"][0]["components"][1]["source"]["location"]
