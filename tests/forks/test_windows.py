"""What Windows needs, as far as Linux can show it. tests/executors/test_windows.py runs a real Windows Python."""

import sys
from dataclasses import replace

import pytest

from pipeline.config.load import find_matrix, load_matrix
from pipeline.executors.base import Step
from pipeline.executors.environment import prepare
from pipeline.executors.host import HostExecutor
from pipeline.plan.expand import plan_cells
from pipeline.recipes import recipe_of
from pipeline.recipes.base import TestSetup as Setup
from pipeline.recipes.cmake import CMake
from pipeline.recipes.job import WORK_VARIABLE, Job
from tests.support.project import Project

GIT, SYSTEM = r"C:\Program Files\Git\mingw64\bin;C:\Program Files\Git\usr\bin", r"C:\Windows\System32"


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (rf"{GIT};C:\python;{SYSTEM}", rf"C:\python;{SYSTEM};{GIT}"),
        (rf"c:/msys64/usr/bin/;{SYSTEM.lower()}", rf"{SYSTEM.lower()};c:/msys64/usr/bin/"),
        (GIT, f"{SYSTEM};{GIT}"),
        (rf"C:\rocm\bin;{SYSTEM}", rf"C:\rocm\bin;{SYSTEM}"),
    ],
)
def test_windows_own_tools_come_before_gits(given, wanted):
    step = Step(name="build", argv=("tar",), cwd=".", folders={}, timeout=1, path=(r"C:\venv\Scripts",))
    assert prepare(HostExecutor(), step, {"Path": given}, windows=True).env["PATH"] == rf"C:\venv\Scripts;{wanted}"


def test_steps_get_the_real_path_of_an_aliased_work_folder(cli, tmp_path, monkeypatch):
    """Python resolves a subst drive as it does this link."""
    (tmp_path / "real").mkdir()
    (tmp_path / "alias").symlink_to("real")
    monkeypatch.setenv(WORK_VARIABLE, str(tmp_path / "alias" / "b"))
    planned = cli("build", "forks", "--dry-run", "--cell", "windows-gfx1151").out
    assert f"{tmp_path}/real/b/" in planned and f"{tmp_path}/alias" not in planned


def test_only_windows_asks_the_environments_hipinfo(tmp_path):
    cells = {cell.id: cell for cell in plan_cells(load_matrix(find_matrix("forks")))}
    jobs = [Job(cell=cells[f"{system}-gfx1151"], name="torch", root=tmp_path) for system in ("linux", "windows")]
    linux, windows = (recipe_of(job.component).test_setup(job, []) for job in jobs)
    assert linux.gpu_query is None and windows.gpu_query.argv == ("${kept}/venv/Scripts/hipInfo.exe",)


@pytest.mark.parametrize(("status", "suite"), [(0, "passed"), (1, "not-run")])
def test_a_gpu_that_only_the_environment_can_find_opens_the_gate(cli, tmp_path, monkeypatch, status, suite):
    def test_setup(self, job, requirements, **_):
        answer = "device# 0\nName: Radeon\ntotalGlobalMem: 24.00 GB\ngcnArchName: gfx1151"
        script = f"#!/bin/sh\necho '{answer}'\nexit {status}"
        install = job.step("environment", "sh", "-c", 'printf %s "$1" >hipInfo; chmod +x hipInfo', "-", script)
        query = replace(install, argv=("${src}/hipInfo",))
        return Setup(sys.executable, [install], {"ARTIFACTS_DIR": "${artifacts}"}, gpu_query=query)

    monkeypatch.setattr(CMake, "test_setup", test_setup)
    project = Project(tmp_path)
    project.matrix["matrix"] = {"gpu": ["gfx1151"]}
    project.component["expect"], project.suite["gate"] = {"targets": False}, {"gpus": 1}

    (cell,) = cli("build", project.file, "--out", tmp_path / "run", "--json").json["cells"]

    assert cell["suites"][0]["status"] == suite
