"""A release as a pip index, with real pip and uv on loopback."""

import errno
import json
import os
import shlex
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packaging.version import Version
from uv import find_uv_bin

from pipeline.release import publish
from pipeline.release.versions import Channel
from pipeline.store.digests import file_digest, folder_digests
from tests.actions.player import Player, commit
from tests.support.forks import write_wheel
from tests.support.project import Project

CORE, EXTENSION = "2.0a0+git12345678.cpu", "1.0+cpu"
INSTALL_WHEELS = """cmake_minimum_required(VERSION 3.20)
project(wheels NONE)
install(DIRECTORY ${WHEELS}/ DESTINATION .)
"""
NOTE = "--- /dev/null\n+++ b/NOTE\n@@ -0,0 +1 @@\n+note\n"


def write_wheels(folder, gain):
    """As torch and an extension that requires it."""
    files = {"meter_core/__init__.py": f"GAIN = {gain}\n", "meter_core/version.py": f"__version__ = '{CORE}'\n"}
    write_wheel(folder, "Meter_Core", CORE, files, ["Requires-Python: >=3.8,<4"])
    write_wheel(folder, "meter-plugin", EXTENSION, {"plugin.py": ""}, [f"Requires-Dist: meter.core=={CORE}"])


def wheel_project(root):
    project = Project(root)
    project.write("CMakeLists.txt", INSTALL_WHEELS)
    del project.matrix["suites"]
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory, build_once):
    """Two cells whose wheels have the same names and other contents, from a repository with a submodule."""
    project = wheel_project(tmp_path_factory.mktemp("project"))
    for gain in (2, 3):
        write_wheels(project.source / f"gain{gain}", gain)
    (module := project.root / "a module").mkdir()
    (module / "README").write_text("module")
    commit(module)
    commit(project.source)
    add = ["git", "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", module, "third_party/module"]
    subprocess.run(add, cwd=project.source, check=True)
    project.component["source"] = {"repository": str(project.source), "commit": commit(project.source)}
    project.component["options"]["WHEELS"] = "gain${gain}"
    project.matrix["matrix"]["gain"] = ["2", "3"]
    project.add_patch("note", NOTE)
    return build_once(project)


@pytest.fixture
def release(cli, run, tmp_path):
    def made(*words, started=None, status=0):
        if started:
            record = json.loads((run / "run.json").read_text())
            (run / "run.json").write_text(json.dumps(record | {"started": f"{started}:00+00:00"}))
        out = tmp_path / f"release-{len(list(tmp_path.glob('release-*')))}"
        result = cli("release", run, "--out", out, "--json", *words)
        assert (result.status, out.exists()) == (status, status == 0), result.err
        return result.err if status else result.json

    return made


def installed(command, folder, other_index):
    """Runs a printed command in a new environment, where the user's settings name a second index."""
    venv.create(folder, symlinks=True)
    python, words = folder / "bin/python", shlex.split(command)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_EXTRA_INDEX_URL": other_index, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    env |= {"UV_NO_CONFIG": "1", "UV_DEFAULT_INDEX": other_index, "UV_PYTHON": str(python)}
    program = [find_uv_bin()] if words[0] == "uv" else [sys.executable, "-m", "pip", "--python", python]
    no_cache = "--no-cache" if words[0] == "uv" else "--no-cache-dir"
    subprocess.run([*program, *words[1:], no_cache], env=env, check=True)
    script = "import meter_core.version as v, meter_core, plugin; print(meter_core.GAIN, v.__version__)"
    return subprocess.check_output([python, "-c", script], cwd=folder, text=True).split()


@pytest.mark.parametrize("tool", ["install", "install_with_uv"])
def test_the_command_installs_our_wheels_while_another_index_has_higher_ones(release, serve, tmp_path, tool):
    write_wheel(tmp_path / "other/meter-core", "meter-core", "9.0")
    write_wheel(tmp_path / "other/meter-plugin", "meter-plugin", "9.0")
    words = ["--nightly", "--index", tmp_path / "site", "--url", serve(tmp_path / "site")]

    _, index = release(*words, started="2026-08-01T03:00")["indexes"]

    assert (index["cells"], index["path"]) == (["linux-cpu-gain3"], "whl/linux-cpu-gain3")
    got = installed(index[tool], tmp_path / "venv", serve(tmp_path / "other"))
    assert got == ["3", "2.0.dev202608010300+git12345678.cpu"]
    assert any(path.endswith(".whl.metadata") for path in serve.asked)


def test_by_default_the_wheels_are_those_that_were_tested_and_the_command_needs_no_server(release, run, tmp_path):
    made = release()
    tested = {file_digest(wheel) for wheel in run.glob("cells/*/meter/artifacts/*.whl")}
    assert {file["sha256"] for file in made["files"]} == tested
    assert {file_digest(wheel) for wheel in Path(made["folder"]).glob("whl/*/*/*.whl")} == tested
    assert installed(made["indexes"][0]["install_with_uv"], tmp_path / "venv", tmp_path.as_uri()) == ["2", CORE]
    notes = Path(made["folder"], "NOTES.md").read_text()
    assert f"    pip install --index-url URL/whl/linux-cpu-gain2 Meter_Core=={CORE} meter-plugin==1.0+cpu\n" in notes


@pytest.mark.parametrize("built_as", ["2.11.0", "2.11.0a0+git98563b80.rocm7.14.0", "2.11.0.dev20260101+cpu"])
def test_versions_sort_from_nightly_to_stable(built_as):
    days = ["2026-09-30T23:59:00+00:00", "2026-10-01T03:00:00+00:00", "2026-10-01T14:00:00+00:00"]
    versions = [Channel("nightly").version(Version(built_as), day) for day in days]
    later = [Channel("candidate", 2), Channel("candidate", 10), Channel("stable")]
    versions += [channel.version(Version(built_as), days[0]) for channel in later]
    assert versions == sorted(set(versions))
    assert (versions[-1].public, {version.local for version in versions}) == ("2.11.0", {Version(built_as).local})


def test_a_candidate_requires_its_companion_by_the_new_version(release):
    made = release("--candidate", "2")
    with zipfile.ZipFile(Path(made["folder"], "linux-cpu-gain2/meter_plugin-1.0rc2+cpu-py3-none-any.whl")) as wheel:
        metadata = wheel.read("meter_plugin-1.0rc2+cpu.dist-info/METADATA").decode()
    assert "Version: 1.0rc2+cpu\nRequires-Dist: meter.core==2.0rc2+git12345678.cpu\n" in metadata


def test_an_index_keeps_the_newest_nightlies_and_everything_else(release, tmp_path):
    site = tmp_path / "site"
    release("--stable", "--index", site)
    for day in (3, 1, 2, 4):
        made = release("--nightly", "--index", site, "--keep-nightlies", "2", started=f"2026-08-0{day}T03:00")

    project = site / "whl/linux-cpu-gain2/meter-plugin"
    kept = ["1.0+cpu", "1.0.dev202608030300+cpu", "1.0.dev202608040300+cpu"]
    assert sorted(file.name.split("-")[1] for file in project.glob("meter_plugin-*")) == sorted(kept * 3)
    assert (project / "index.html").read_text().count("<a ") == 3
    assert len(made["expired"]) == 4

    before = folder_digests(site)
    release("--nightly", "--index", site)
    assert folder_digests(site) == before


def test_a_collision_changes_nothing(release, tmp_path):
    site = tmp_path / "site"
    write_wheel(site / "whl/linux-cpu-gain3/meter-plugin", "meter-plugin", EXTENSION)
    before = folder_digests(site)
    assert "with other bytes" in release("--index", site, status=2)
    assert folder_digests(site) == before


def test_a_full_disk_changes_nothing(release, tmp_path, monkeypatch):
    site, write = tmp_path / "site", publish.write_atomically
    release("--index", site)
    shutil.rmtree(site / "whl/linux-cpu-gain3")
    before = (folder_digests(site), sorted(site.rglob("*")))

    def until_full(path, content):
        if path == site / "whl/linux-cpu-gain3/index.html":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(publish, "write_atomically", until_full)
    release("--candidate", "1", "--index", site, status=3)
    assert (folder_digests(site), sorted(site.rglob("*"))) == before


def test_what_an_index_listed_stays_listed(release, tmp_path):
    project = tmp_path / "site/whl/linux-cpu-gain2/meter-plugin"
    write_wheel(project, "meter-plugin", "0.2")
    link = '<a href="https://example.com/meter_plugin-0.1.tar.gz" data-yanked>meter_plugin-0.1.tar.gz</a>'
    (project / "index.html").write_text(link)
    release("--index", tmp_path / "site")
    page = (project / "index.html").read_text()
    assert (link in page, page.count("<a ")) == (True, 3)
    assert "single index" in release("--index", project.parent, status=2)


@pytest.mark.parametrize(
    "words", [["--keep-nightlies", "2"], ["--candidate", "0"], ["--url", "example.com"], ["--nightly", "--stable"]]
)
def test_bad_flags_are_refused(release, words):
    assert words[0] in release(*words, status=2)


def test_the_bill_of_materials_is_valid_and_names_what_went_in(release, built):
    made = release("--stable")
    file = made["files"][0]
    text = Path(made["folder"], file["sbom"]).read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    bom = json.loads(text)
    assert bom["metadata"]["component"]["hashes"][0]["content"] == file_digest(Path(made["folder"], file["path"]))
    entries = {entry["bom-ref"]: entry for entry in bom["components"]}
    for name, folder in {"source:meter": "meter", "submodule:third_party/module": "a module"}.items():
        head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=built.parent / folder, text=True)
        assert entries[name]["version"] == head.strip()
    assert entries["patch:note"]["hashes"][0]["content"] == file_digest(built.parent / "note.patch")
    assert entries["toolchain:tools"]["type"] == "platform"


def test_cells_that_share_a_build_share_an_index_with_their_rocm(cli, tmp_path):
    project = wheel_project(tmp_path)
    wheel = write_wheel(project.source / "wheels", "meter", "1.0+rocm7.14.0", metadata=["Requires-Dist: numpy"])
    shutil.copy(wheel, wheel.with_name("notes.whl"))
    project.component |= {"options": {"WHEELS": "wheels"}, "one_build": True, "expect": {"targets": False}}
    project.toolchain["rocm"] = {"index": "https://example.com/rocm/", "version": "7.14.0"}
    project.matrix["matrix"] = {"gpu": ["gfx942", "gfx950"], "python": ["3.11", "3.12"]}
    assert cli("build", project.file, "--out", tmp_path / "run").status == 0

    made = cli("release", tmp_path / "run", "--out", tmp_path / "out", "--url", "https://example.com/", "--json").json

    (index,) = made["indexes"]
    assert (len(index["cells"]), index["path"]) == (4, "whl/linux-gfx942-shared")
    url, sha256 = f"https://example.com/{index['path']}", made["files"][0]["sha256"]
    assert shlex.split(index["install"]) == [
        *("pip", "install", "--index-url", url),
        *("--extra-index-url", "https://example.com/rocm/", "--extra-index-url", "https://pypi.org/simple"),
        f"meter @ {url}/meter/meter-1.0%2Brocm7.14.0-py3-none-any.whl#sha256={sha256}",
        "rocm[libraries,device-gfx942,device-gfx950]==7.14.0",
    ]
    assert "notes.whl is in no index" in made["notes"][0]


def test_the_workflow_adds_each_release_to_the_pages_branch(cli, run, tmp_path):
    subprocess.run(["git", "init", "--quiet", "--bare", remote := tmp_path / "example/meter"], check=True)
    assert cli("transfer", "pack", run, tmp_path / "run.tar").status == 0
    artifacts = {"rocm.run": {"run.tar": (tmp_path / "run.tar").read_bytes()}}
    player = Player(tmp_path, remote, env={"GITHUB_SERVER_URL": tmp_path.as_uri()}, artifacts=artifacts)

    for version in ("rc1", "stable"):
        job = player.play("release.yml", {"version": version, "pages-branch": "gh-pages"}, {"pages-token": "t"}).jobs[
            -1
        ]
        assert job.result == "success", job.log

    page = ["git", "show", "gh-pages:whl/linux-cpu-gain2/meter-plugin/index.html"]
    assert subprocess.check_output(page, cwd=remote, text=True).count("<a ") == 2
    assert "--index-url https://example.github.io/meter/whl/linux-cpu-gain2 " in job.summary
