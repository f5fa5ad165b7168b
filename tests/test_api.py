import re
import sys
from pathlib import Path

import pytest

from pipeline import api
from tests.support.project import ADD_CLIP, Project


def test_every_function_on_one_project(tmp_path):
    project = Project(tmp_path)
    project.add_patch("clip", ADD_CLIP)
    project.matrix["matrix"]["flavour"] = ["full", "lean"]
    project.matrix["cells"] = [{"when": {"flavour": "lean"}, "options": {"WITH_PEAK": "OFF"}}]
    matrix = api.load_matrix(project.file)
    assert [cell.id for cell in api.plan(matrix, cells="*lean")] == ["linux-cpu-flavourlean"]

    run, folder, status = api.build(matrix, out=tmp_path / "run", baseline="unpatched")
    assert (status, [cell.verdict for cell in run.cells]) == (api.Exit.FAILED, ["passed", "failed"])
    assert api.read_run(folder).findings[0].symbols == ["peak"]
    assert api.compare(folder / "baseline", folder).counts["skip->pass"] == 1

    [finding] = api.diagnose(folder / run.findings[0].input, source=project.source)
    assert (finding.kind, "WITH_PEAK" in " ".join(finding.explanation)) == ("link", True)
    (built := tmp_path / "built").mkdir()
    (built / "CMakeCache.txt").write_text("WITH_PEAK:BOOL=OFF\n")
    [finding] = api.diagnose(folder / run.findings[0].input, source=project.source, build=built)
    assert "`WITH_PEAK` is OFF" in " ".join(finding.explanation)
    (rules := tmp_path / "rules.yaml").write_text("rules: [{name: mine, kind: ours, text: peak}]")
    assert api.diagnose(folder / run.findings[0].input, rules=rules)[0].kind == "ours"

    artifacts = folder / "cells/linux-cpu-flavourfull/meter/artifacts"
    files, findings = api.audit(artifacts, targets=["gfx94X-dcgpu"], provided_by=str(artifacts))
    assert [file.unresolved for file in files] == [[]]
    assert [finding.message for finding in findings] == ["no file has device code for gfx942, nor for any other target"]


@pytest.mark.parametrize(
    "call",
    [
        lambda path: api.load_matrix(path / "absent.yaml"),
        lambda path: api.read_run(path),
        lambda path: api.audit(path),
        lambda path: api.audit(sys.executable, expect="library"),
        lambda path: api.diagnose(),
        lambda path: api.diagnose(path / "absent.log"),
        lambda path: api.diagnose(__file__, build=path),
        lambda path: api.build(api.load_matrix(), executor="podman"),
        lambda path: api.build(api.load_matrix(), jobs=0),
    ],
)
def test_bad_input_is_raised(call, tmp_path):
    with pytest.raises(api.BadInput):
        call(tmp_path)


def test_the_manual_names_all_that_is_public():
    manual = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    assert set(api.__all__) - set(re.findall(r"`(\w+)", manual)) == set()
