"""Jobs on Linux and on Windows merge, though their checkouts differ in line ends and modes."""

import shutil

import pytest

from pipeline.record.folder import RunFolder, read_json
from pipeline.store.digests import digest
from tests.support.project import ADD_CLIP, Project
from tests.support.repos import Repo


@pytest.fixture
def jobs(tmp_path, cli):
    """Builds one cell in each of two checkouts, of which the second is as Windows makes it."""
    project = Project(tmp_path / "linux")
    project.write(".gitattributes", "* text=auto\n")
    project.write("CMakeLists.txt", "project(p NONE)\ninstall(FILES peak.c DESTINATION .)\n")
    (project.source / "level.c").chmod(0o755)
    project.add_patch("clip", ADD_CLIP)
    project.matrix |= {"matrix": {"n": ["1", "2"]}, "suites": {}}
    Repo(project.source).commit()
    windows = shutil.copytree(project.file.parent, tmp_path / "windows", ignore=shutil.ignore_patterns("meter"))
    Repo(project.source).git("clone", "--quiet", "-c", "core.eol=crlf", ".", windows / "meter")
    Repo(windows / "meter").git("config", "core.fileMode", "false")
    (windows / "meter" / "level.c").chmod(0o644)
    (windows / "clip.patch").write_bytes(ADD_CLIP.replace("\n", "\r\n").encode())

    def merged():
        for number, home in enumerate((project.root, windows), 1):
            built = cli("build", home / "meter.yaml", "--cell", f"*n{number}", "--out", tmp_path / f"job{number}")
            assert built.status == 0, built.err
        return cli("report", tmp_path / "job1", tmp_path / "job2", "--out", tmp_path / "merged")

    return merged


@pytest.mark.parametrize("copied", [5000, 1])
def test_they_merge(jobs, tmp_path, monkeypatch, copied):
    monkeypatch.setattr("pipeline.run.inputs.MAX_COPIED_FILES", copied)
    result = jobs()
    assert result.status == 0, result.err
    first, second, merged = (RunFolder(tmp_path / name) for name in ("job1", "job2", "merged"))
    assert first.read().inputs != second.read().inputs
    assert merged.read().inputs == digest(read_json(merged.matrix, object))


@pytest.mark.parametrize(("copied", "place"), [(5000, "source (first/README)"), (1, "source")])
def test_a_real_difference_is_named(jobs, tmp_path, monkeypatch, copied, place):
    monkeypatch.setattr("pipeline.run.inputs.MAX_COPIED_FILES", copied)
    (tmp_path / "windows/meter/first/README").write_text("Edited\n")
    matrix = tmp_path / "windows/meter.yaml"
    matrix.write_text(matrix.read_text().replace("options: {}", "options: {GAIN: 3}"))
    result = jobs()
    assert result.status == 2
    assert f"components.meter.{place}" in result.err and "components.meter.options.GAIN" in result.err
