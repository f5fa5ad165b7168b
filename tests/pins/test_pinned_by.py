"""`pinned_by`, and the import of a wheel, through every command that reads a source."""

import json
import zipfile

import pytest
import yaml

from tests.pins.samples import A, B, row
from tests.support.github import serving
from tests.support.repos import write_files

TRITON_PIN = ".ci/docker/ci_commit_pins/triton.txt"


def cmake(text):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\ninstall(FILES v.txt DESTINATION .)\n"
    return {"CMakeLists.txt": lists, "v.txt": f"{text}\n"}


class Forks:
    """Torch's first commit names the first commits of vision and Triton, and its second their second."""

    def __init__(self, repository, cli, folder):
        self.cli, self.folder, self.commits = cli, folder, {"torch": [], "vision": [], "triton": []}
        self.torch, self.vision, self.triton = map(repository, self.commits)
        for version in ("old", "new"):
            vision, triton = self.vision.commit(cmake(version)), self.triton.commit(cmake(f"{version} too"))
            rows = [row(vision, system, "torchvision", self.vision.url) for system in ("ubuntu", "centos")]
            torch = self.torch.commit({**cmake(version), "related_commits": "".join(rows), TRITON_PIN: f"{triton}\n"})
            for name, commit in (("torch", torch), ("vision", vision), ("triton", triton)):
                self.commits[name].append(commit)
        self.components = {
            "triton": {"recipe": "cmake", "source": {"pinned_by": "torch", "repository": self.triton.url}},
            "torch": {"recipe": "cmake", "source": {"repository": self.torch.url, "commit": self.commits["torch"][0]}},
            "vision": {"recipe": "cmake", "source": {"pinned_by": "torch"}},
        }
        self.toolchain = {"executor": "host", "compiler_cache": {"tool": "none"}}
        self.matrix = {"toolchains": {"h": self.toolchain}, "matrix": {"n": ["1", "2"]}, "components": self.components}

    def file(self, name="m.yaml"):
        (self.folder / name).write_text(yaml.safe_dump(self.matrix))
        return self.folder / name

    def build(self, *words, out="run", status=0):
        matrix = [] if "--from" in words else [self.file()]
        result = self.cli("build", *matrix, "--out", self.folder / out, "--json", *words)
        assert result.status == status, result.err
        return result.json

    def wheel(self, commit, version="2.13.0+rocm10.0.0"):
        path = self.folder / f"torch-{version}-cp312-cp312-linux_x86_64.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr("torch/version.py", f"__version__ = '{version}'\ngit_version = '{commit}'\n")
            wheel.writestr(f"torch-{version}.dist-info/METADATA", "Requires-Dist: rocm[libraries]==10.0.0\n")
        return path


@pytest.fixture
def forks(repository, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Forks(repository, cli, tmp_path)


def source_of(record, name, cell=0):
    return next(part["source"] for part in record["cells"][cell]["components"] if part["name"] == name)


VISION = ("--cell", "*n1", "--component", "vision")


def test_each_cell_gets_what_its_torch_names_and_the_jobs_merge(forks, cli):
    newer = {"repository": forks.torch.url, "commit": forks.commits["torch"][1]}
    forks.components["torch"]["overrides"] = [{"when": {"n": "2"}, "source": newer}]
    report = """echo '<testsuite><testcase name="t"/></testsuite>' > ${reports}/r.xml"""
    forks.matrix["suites"] = {"s": {"component": "vision", "runner": "command", "command": ["sh", "-c", report]}}
    for cell in (0, 1):
        record = forks.build("--cell", f"*n{cell + 1}", out=f"job{cell}")
        for name in ("vision", "triton"):
            source = source_of(record, name)
            assert source["commit"] == forks.commits[name][cell]
            assert (source["location"], source["pinned_by"]) == (getattr(forks, name).url, "torch")
    assert cli("report", "job0", "job1", "--out", "merged", "--json").json["verdict"] == "passed"
    assert cli("test", "merged").status == 0
    assert cli("pins", "diff", "merged", "m.yaml").out == "0 differences\n"


def test_it_follows_a_tried_torch_also_from_a_run_that_kept_no_pins(forks):
    forks.components["torch"]["only"] = ["CMakeLists.txt", "v.txt"]
    first = forks.build(*VISION, "--source", f"torch={forks.torch.path}")
    again = forks.build(*VISION, "--from", "run", out="again")
    assert source_of(first, "vision")["commit"] == forks.commits["vision"][1]
    assert (source_of(again, "vision"), again["inputs"]) == (source_of(first, "vision"), first["inputs"])
    back = forks.build(*VISION, "--from", "run", "--source", f"torch={forks.torch.url}#main~1", out="back")
    assert source_of(back, "vision")["commit"] == forks.commits["vision"][0]


def test_it_follows_a_tried_wheel_or_archive(forks):
    forks.components["torch"]["recipe"] = "pytorch"
    forks.torch.git("archive", "--prefix=torch/", "-o", forks.folder / "torch.tar.gz", "HEAD")
    for torch in (forks.wheel(forks.commits["torch"][1]), "torch.tar.gz"):
        record = forks.build(*VISION, "--source", f"torch={torch}")
        assert source_of(record, "vision")["commit"] == forks.commits["vision"][1]


def test_a_repository_beside_it_is_a_mirror_unless_it_lacks_the_commit(forks, repository):
    forks.vision.git("clone", "--quiet", ".", mirror := forks.folder / "mirror")
    for stated, used in ((str(mirror), str(mirror)), (forks.triton.url, forks.vision.url)):
        forks.components["vision"]["source"]["repository"] = stated
        assert source_of(forks.build(*VISION), "vision")["location"] == used


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"related_commits": None}, "does not name it"),
        ({"related_commits": row(A, project="torchvision") + row(B, "centos", "torchvision")}, "disagree"),
        ({"related_commits": row("main", project="torchvision")}, "not a full commit id"),
        ({"related_commits": None, ".github/ci_commit_pins/vision.txt": A}, "add 'repository'"),
    ],
)
def test_what_torch_does_not_name_is_refused_before_any_work(forks, cli, files, words):
    forks.components["torch"]["source"]["commit"] = forks.torch.commit(files)
    assert words in forks.build(status=2)["error"]["message"]
    assert not list(forks.folder.glob("run/cells/*"))
    assert [finding["kind"] for finding in cli("pins", "check", "m.yaml", "--json").json["findings"]] == [
        "not-named-by-torch"
    ]
    assert words in cli("doctor", "m.yaml").out


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ({"pinned_by": "torhc"}, "did you mean 'torch'"),
        ({"pinned_by": "vision"}, "no pin of its own"),
        ({"pinned_by": "triton"}, "no pin of its own"),
        ({"pinned_by": "torch", "commit": A}, "'commit' cannot stand beside"),
    ],
)
def test_a_wrong_value_is_refused(forks, cli, source, words):
    forks.components["vision"]["source"] = source
    result = cli("plan", forks.file())
    assert (result.status, words in result.err) == (2, True), result.err


def test_planning_leaves_it_unresolved(forks, cli):
    forks.torch.path.rename(forks.folder / "gone")
    assert cli("plan", forks.file(), "--json").json["cells"][0]["unresolved"] == {"triton": "torch", "vision": "torch"}
    assert (
        "vision: fetch (pinned by torch, unresolved)" in cli("build", "m.yaml", "--dry-run", "--pick", "vision=7").out
    )
    assert len(cli("pins", "check", "m.yaml", "--offline", "--json").json["not_checked"]) >= 2


def test_the_pins_commands(forks, cli):
    before = forks.file("before.yaml")
    forks.components["torch"]["source"]["branch"] = "main"
    assert cli("pins", "check", forks.file()).status == 0
    moved = cli("pins", "update", "m.yaml", "--json").json
    assert ([one["name"] for one in moved["changes"]], len(moved["kept"])) == (["torch"], 2)
    changes = cli("pins", "diff", before, "m.yaml", "--json").json["changes"]
    assert {one["name"]: [one["before"], one["after"]] for one in changes} == forks.commits
    write_files(forks.folder, {"related_commits": (rows := row(A, project="torchvision"))})
    for action in ("export", "import"):
        assert cli("pins", action, "related_commits", "m.yaml", "--json").json["kept"][0]["name"] == "vision"
    assert (forks.folder / "related_commits").read_text() == rows


def test_its_patches_and_picks_come_from_the_named_repository(forks, cli):
    newer = forks.commits["vision"][1]
    record = forks.build(*VISION, "--pick", f"vision={newer[:9]}")
    assert record["cells"][0]["components"][0]["patches"][0]["state"] == "applied"
    forks.components["vision"]["patches"] = [{"name": "newer", "pick": newer}]
    rows = cli("patches", "status", forks.file(), "--ref", "pin", "main", "--json").json["patches"]
    assert [one["state"] for one in rows] == ["applies", "already-there"]


def test_a_skipped_pick_is_announced(forks, cli):
    pick = ("--pick", f"vision={forks.commits['vision'][0]}")
    built = cli("build", forks.file(), *VISION, *pick, "--out", "run")
    preflight = cli("preflight", "m.yaml", *VISION, *pick, "--inventory", "run")
    reports = [(forks.folder / "run" / name).read_text() for name in ("report.md", "report.html")]
    for text in (built.out, preflight.out, *reports):
        assert "was skipped, as it is already there" in " ".join(text.split())


def test_bisecting_torch_moves_what_it_pins(forks, cli):
    broken = forks.vision.commit({"CMakeLists.txt": 'message(FATAL_ERROR "no way")\n'})
    bad = forks.torch.commit({"related_commits": row(broken, project="torchvision", origin=forks.vision.url)})
    del forks.components["triton"]
    ends = ("--good", forks.commits["torch"][0], "--bad", "main", "--source", f"torch={forks.torch.url}")
    result = cli("bisect", forks.file(), "--cell", "linux-n1", *ends, "--json")
    assert result.json.get("first_bad") == bad, result.err


def test_a_wheel_moves_torch_rocm_and_what_its_commit_names(forks, cli):
    forks.toolchain["rocm"] = {"index": "https://repo.amd.com/rocm/whl-multi-arch/", "version": "7.14.0"}
    forks.components["torch"]["source"]["branch"] = "release/2.11"
    forks.components["vision"]["source"] = {"repository": forks.vision.url, "commit": forks.commits["vision"][0]}
    with serving() as server:
        server.routes["/torch-2+x.whl"] = forks.wheel(forks.commits["torch"][1]).read_bytes()
        assert cli("pins", "import", f"{server.url}/torch-2%2Bx.whl", path := forks.file()).status == 0
    forks.toolchain["rocm"] = {"index": "https://stable.repo.amd.com/rocm/whl-next/", "version": "10.0.0"}
    forks.components["torch"]["source"] |= {"branch": "release/2.13", "commit": forks.commits["torch"][1]}
    forks.components["vision"]["source"] |= {"branch": "main", "commit": forks.commits["vision"][1]}
    assert yaml.load(path.read_text(), yaml.BaseLoader) == json.loads(json.dumps(forks.matrix))


@pytest.mark.parametrize(
    ("commit", "words"), [(A, "not public"), ("Unknown", "not a full id"), (None, "not a readable")]
)
def test_a_wheel_with_no_public_commit_changes_nothing(forks, cli, commit, words):
    wheel, text = forks.wheel(commit), forks.file().read_text()
    if not commit:
        wheel.write_bytes(wheel.read_bytes()[:-30])
    result = cli("pins", "import", wheel, "m.yaml")
    assert (result.status, words in result.err, (forks.folder / "m.yaml").read_text()) == (2, True, text), result.err
