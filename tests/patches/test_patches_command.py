from pathlib import Path

import pytest

from pipeline.config.load import load_matrix
from pipeline.patches.patching import apply_patches
from pipeline.sources.fetch import fetch
from tests.support.patches import code, matrix_text
from tests.support.repos import Repo, read_files, write_files

QUEUE = "# Carried.\r\nformat: 1\r\npatches:\r\n# The end.\r\n"


class Project:
    """The default matrix of the current folder, with one component and its queue."""

    def __init__(self, folder, cli, trees):
        self.cli, self.trees, self.queue = cli, trees, folder / "patches" / "queue.yaml"
        self.repo = Repo(folder.with_name("repo"), {"a.c": code(), "b.c": "b\n"})
        self.matrix = folder / "matrices" / "default.yaml"
        write_files(folder, {"patches/queue.yaml": QUEUE})
        self.pin(self.repo.head)

    def pin(self, commit, rest="    queue: ../patches/queue.yaml\n"):
        write_files(self.matrix.parent, {self.matrix.name: matrix_text(self.repo, commit, rest)})

    def __call__(self, *words, status=0):
        result = self.cli("patches", *words, "--json")
        assert result.status == status, result.out + result.err
        return result.json

    @property
    def patches(self):
        return load_matrix(self.matrix).components["lib"].patches

    def built(self, path="a.c"):
        source = load_matrix(self.matrix).components["lib"].source
        record = fetch(self.trees, source)
        patched = apply_patches(self.trees, source, record, record.tree, self.patches)
        assert not patched.findings
        return self.trees.read(patched.tree, path).decode()


@pytest.fixture
def project(tmp_path, cli, trees, monkeypatch):
    made = Project(tmp_path / "my projéct", cli, trees)
    monkeypatch.chdir(tmp_path / "my projéct")
    return made


def states(document):
    return [row["state"] for row in document["patches"]]


def test_status_across_branches(project, cli):
    repo = project.repo
    project("add", "lib", repo.aside({"a.c": code(l5="five")}, "Fix five"), "--as-file")
    repo.aside({"a.c": code(l5="five", l20="more")}, branch="release/new")
    repo.aside({"a.c": code(l5="other")}, branch="release/odd")
    found = project("status", "--ref", "pin", "release/new", "--ref", f"lib={repo}#release/odd", status=1)
    assert (states(found), found["verdict"]) == (["applies", "already-there", "conflict"], "failed")
    assert [(one["file"], one["hunk"]) for one in found["patches"][2]["conflicts"]] == [("a.c", 1)]
    assert "fix-five  conflict       a.c: hunk 1" in cli("patches", "status", "--ref", "release/odd").out
    assert "did you mean" in project("status", "--ref", "release/nwe", status=2)["error"]["message"]


def test_status_fetches_submodules_only_when_needed(project, tmp_path):
    inner = Repo(tmp_path / "inner", {"x.h": "x\n"})
    project.pin(project.repo.add_submodule("inner", inner))
    inner.path.rename(tmp_path / "away")
    project("add", "lib", project.repo.aside({"b.c": "c\n"}))
    (tmp_path / "away").rename(inner.path)
    write_files(tmp_path, {"deep.diff": "--- a/inner/x.h\n+++ b/inner/x.h\n@@ -1 +1 @@\n-x\n+y\n"})
    assert states(project("add", "lib", tmp_path / "deep.diff")) == ["applies"]


def test_after_hipify_is_never_called_fine_unseen(project, tmp_path):
    write_files(tmp_path, {"hip.diff": "--- a/a.hip\n+++ b/a.hip\n@@ -1 +1 @@\n-x\n+y\n", "hipified/a.hip": "x\n"})
    project("add", "lib", tmp_path / "hip.diff", "--stage", "after-hipify", status=4)
    for action in ("status", "refresh"):
        assert states(project(action, status=4)) == ["not-checked"]
    assert states(project("status", "--hipified", tmp_path / "hipified")) == ["applies"]
    assert states(project("refresh", "--hipified", tmp_path / "hipified")) == ["unchanged"]


def test_add_every_kind_then_drop_them_all(project, tmp_path):
    repo = project.repo
    repo.branch("topic")
    picks = [repo.commit({"a.c": code(l5="five")}, "One (#5)"), repo.commit({"a.c": code(l5="FIVE")}, "Two: é")]
    repo.switch("main")
    repo.git("update-ref", "refs/pull/8/head", pulled := repo.aside({"c.c": "c\n"}))
    file = repo.patch(repo.aside({"b.c": "B\n"}), tmp_path / "0001-Shout.patch")
    assert project("add", "lib", "main..topic")["added"] == ["one", "two"]
    project("add", "lib", "#8")
    project("add", "lib", file, "--when", "system=windows", "--promise-test", "*ctc*", "--remove-when", "in: 2.12")
    one, two, pull, shout = project.patches
    assert ([one.pick, two.pick, pull.pick], one.pull_request, pull.pull_request) == ([*picks, pulled], 5, 8)
    assert (shout.when, shout.promises.tests, shout.remove_when) == ({"system": ["windows"]}, ["*ctc*"], "in: 2.12")
    assert (shout.file, project.built(), project.built("b.c")) == (
        project.queue.with_name("shout.patch"),
        code(l5="FIVE"),
        "B\n",
    )
    assert "already, as 'two'" in project("add", "lib", picks[1], status=2)["error"]["message"]
    assert "did you mean 'shout'" in project("drop", "shuot", status=2)["error"]["message"]
    for name in ("two", "shout", "one", "pr-8"):
        project("drop", name)
    assert read_files(project.queue.parent) == {"queue.yaml": QUEUE.encode()}


def test_add_a_landed_pull_request_of_another_repository_to_the_matrix_itself(project, tmp_path):
    project.pin(project.repo.head, "")
    project.repo.git("clone", "--quiet", ".", tmp_path / "upstream")
    Repo(tmp_path / "upstream").commit({"a.c": code(l5="five")}, "Fix (#161700)")
    project("add", "lib", "161700", "--repository", "../upstream")
    assert project.matrix.read_text().endswith(
        "# the pin\n    patches:\n      - name: pr-161700\n        pull_request: 161700\n"
        "        repository: ../../upstream\n"
    )
    assert project.built() == code(l5="five")


@pytest.mark.parametrize(
    "words",
    [
        ["side", "--when", "sistem=linux", "--as-file"],
        ["main..main"],
        ["no.patch"],
        ["JUNK"],
        ["side", "--name", "../x"],
    ],
)
def test_a_refused_addition_changes_nothing(project, tmp_path, words):
    project.repo.aside({"b.c": "c\n"})
    write_files(Path(), {"JUNK": "junk"})
    before = read_files(Path())
    project("add", "lib", *words, status=2)
    assert read_files(Path()) == before


@pytest.mark.parametrize("holder", ["matrix", "queue"])
def test_an_edit_that_is_undone_keeps_the_files_mode(project, holder):
    if holder == "matrix":
        project.pin(project.repo.head, rest="")
    file = getattr(project, holder)
    file.chmod(0o600)
    before = file.read_bytes()
    project("add", "lib", project.repo.aside({"a.c": code(l5="five")}), "--when", "no-such-axis=x", status=2)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (before, 0o600)


def test_refresh_rewrites_what_moved_and_mends_checksums(project):
    repo = project.repo
    project("add", "lib", repo.aside({"a.c": code(l5="five")}, "Fix five\n\nThe reason."), "--as-file")
    project("add", "lib", repo.aside({"b.c": "B\n"}, "Shout"), "--as-file")
    assert states(project("refresh")) == ["unchanged", "unchanged"]
    five, shout = (patch.file for patch in project.patches)
    shout.write_bytes(shout.read_bytes().replace(b"+B", b"+BB"))
    project.pin(repo.commit({"a.c": "top\n" + code(l7="near")}))
    assert "has changed" in project("status", status=2)["error"]["message"]
    assert states(project("refresh")) == ["rewritten", "unchanged"]
    assert (project.built(), project.built("b.c")) == ("top\n" + code(l5="five", l7="near"), "BB\n")
    assert "The reason." in five.read_text()
    assert b"\n" not in project.queue.read_bytes().replace(b"\r\n", b"")


@pytest.mark.parametrize("kind", ["pick", "file", "diff", "crlf"])
def test_refresh_resumes_after_a_conflict_is_settled(project, tmp_path, kind):
    repo, end = project.repo, "\r\n" if kind == "crlf" else "\n"
    fix = repo.aside({"a.c": code(l5="five", l30="thirty")}, "Fix")
    plain = repo.bytes("diff", "main", fix).split(b"\n", 2)[2]
    write_files(tmp_path, {"fix.diff": plain})
    project("add", "lib", *{"pick": [fix], "diff": [tmp_path / "fix.diff"]}.get(kind, [fix, "--as-file"]))
    project("add", "lib", repo.aside({"b.c": "B\n"}, "Later"))
    project.pin(repo.commit({"a.c": code(l5="other").replace("\n", end)}))
    for _ in range(2):
        [row] = project("refresh", status=1)["patches"]
    folder = Path(row["folder"])
    assert row["files"] == (["a.c.rej"] if kind == "diff" else ["a.c"])
    assert "thirty" in (folder / "a.c").read_text()
    settled = code(l5="other five", l30="thirty")
    write_files(
        folder, {"a.c": settled.replace("\n", "\r\n"), **{name: None for name in row["files"] if name != "a.c"}}
    )
    assert states(project("refresh", "--continue")) == ["rewritten", "unchanged"]
    assert (project.built(), folder.exists()) == (settled.replace("\n", end), False)
    assert project.patches[0].file.name == "fix.patch"


def test_edits_to_a_conflict_outlive_a_moved_pin(project):
    repo = project.repo
    project("add", "lib", repo.aside({"a.c": code(l5="five")}))
    project.pin(repo.commit({"a.c": code(l5="other")}))
    folder = Path(project("refresh", status=1)["patches"][0]["folder"])
    write_files(folder, {"a.c": "my work"})
    project.pin(repo.commit({"a.c": code(l5="yet another")}))
    assert "--abort" in project("refresh", status=2)["error"]["message"]
    assert (folder / "a.c").read_text() == "my work"
    assert project("refresh", "--abort")["removed"] == [str(folder)]


@pytest.mark.parametrize("into", ["new", "clone"])
def test_export_gives_a_branch_that_can_be_pushed(project, tmp_path, into):
    repo, inner = project.repo, Repo(tmp_path / "inner", {"x.h": "x\n"})
    if into == "clone":
        repo.git("clone", "--quiet", ".", tmp_path / "out")
    there = repo.commit({"b.c": "there\n"}, "There")
    project.pin(repo.add_submodule("inner", inner))
    project("add", "lib", repo.patch(repo.aside({"a.c": code(l5="five")}, "Fix é (#5)\n\nWhy."), tmp_path / "a.patch"))
    project("add", "lib", pick := repo.aside({"c.c": "c\n"}, "Add c"))
    project("add", "lib", there)
    project("add", "lib", inner.aside({"x.h": "y\n"}, "Inner"), "--submodule", "inner")
    found = project("export", "lib", "--to", tmp_path / "out")
    assert ([commit["patch"] for commit in found["commits"]], list(found["left_out"])) == (
        ["a", "add-c"],
        ["there", "inner"],
    )
    repo.git("-C", tmp_path / "out", "push", "--quiet", repo, "patches/lib")
    log = repo.git("log", "--format=%an: %B", "main..patches/lib")
    assert log == f"Test: Add c\n\n(cherry picked from commit {pick})\n\nTest: Fix é (#5)\n\nWhy."
    assert repo.git("diff", "--name-only", "main", "patches/lib").split() == ["a.c", "c.c"]
    assert (tmp_path / "out" / ".git" / "shallow").exists() == (into == "new")
    assert "--force" in project("export", "lib", "--to", tmp_path / "out", status=2)["error"]["message"]
    project("export", "lib", "--to", tmp_path / "sub", "--submodule", "inner")
    assert (tmp_path / "sub" / "x.h").read_text() == "y\n"


def test_export_writes_nothing_at_a_conflict(project, tmp_path):
    project("add", "lib", project.repo.aside({"b.c": "1\n"}))
    project.pin(project.repo.commit({"b.c": "2\n"}))
    assert project("export", "lib", "--to", tmp_path / "out", status=1)["findings"][0]["location"]["file"] == "b.c"
    assert not (tmp_path / "out").exists()


def test_a_conflict_of_one_system_is_settled_though_another_has_the_patch(project):
    repo = project.repo
    project("add", "lib", fix := repo.aside({"a.c": code(l5="five")}), "--as-file")
    source = f"{{repository: {repo}, commit: '{repo.commit({'a.c': code(l5='other')})}'}}"
    project.pin(
        fix, f"    queue: ../patches/queue.yaml\n    overrides: [{{when: {{system: windows}}, source: {source}}}]\n"
    )
    folder = Path(project("refresh", status=1)["patches"][0]["folder"])
    write_files(folder, {"a.c": code(l5="other five")})
    assert states(project("refresh", "--cell", "linux")) == ["already-there"]
    assert (folder / "a.c").read_text() == code(l5="other five")
    assert states(project("refresh")) == ["rewritten"]
    assert ("+other five" in project.patches[0].file.read_text(), folder.exists()) == (True, False)


def test_the_matrix_may_follow_options(project, tmp_path):
    matrix = project.matrix = project.matrix.rename(project.matrix.with_name("mine.yaml"))
    project("add", "lib", project.repo.aside({"b.c": "B\n"}), "--name", "big", "mine")
    assert states(project("status", "--ref", "pin", "side", matrix)) == ["applies", "already-there"]
    assert states(project("status", "--ref", "side", "mine")) == ["already-there"]
    assert len(project("export", "lib", "--to", tmp_path / "out", "mine")["commits"]) == 1
    assert project("drop", "big", "--keep-file", "mine")["dropped"] == "big"


def test_a_url_is_for_the_components_of_its_project(project, tmp_path):
    other = Repo(tmp_path / "other", {"x.c": "x\n"})
    more = f"  more:\n    recipe: cmake\n    source: {{repository: {other}, commit: '{other.head}'}}\n"
    project.pin(project.repo.head, "    queue: ../patches/queue.yaml\n" + more)
    project("add", "lib", project.repo.aside({"b.c": "B\n"}))
    project("add", "more", other.aside({"x.c": "X\n"}))
    assert [row["component"] for row in project("status", "--ref", f"{other}#main")["patches"]] == ["more"]


def test_the_queues_of_the_installed_package_are_not_edited(project, tmp_path, monkeypatch):
    installed = project.queue.parent.rename(tmp_path / "shipped")
    monkeypatch.setattr("pipeline.config.editing.shipped", lambda name: installed / name)
    project.pin(project.repo.head, "    queue: ../../shipped/queue.yaml\n")
    refusal = project("add", "lib", project.repo.aside({"b.c": "B\n"}), "--as-file", status=2)
    assert "installed package" in refusal["error"]["message"]
    assert read_files(installed).keys() == {"queue.yaml"}


def test_a_commit_with_no_message_can_be_reverted(project):
    write_files(project.repo.path, {"b.c": "B\n"})
    project.repo.git("commit", "--all", "--allow-empty-message", "--message=")
    project.pin(project.repo.head, f"    patches: [{{name: undo, revert: '{project.repo.head}'}}]\n")
    assert project.built("b.c") == "b\n"


def test_a_new_patch_for_no_cell_has_not_passed(project):
    project.matrix.write_text(project.matrix.read_text().replace("linux, windows", "linux"))
    added = project("add", "lib", project.repo.aside({"b.c": "B\n"}), "--when", "system=windows", status=4)
    assert "matches no cell" in added["patches"][0]["detail"]


@pytest.mark.parametrize("as_file", [[], ["--as-file"]])
def test_a_conflict_settled_on_the_pins_side_leaves_a_clean_status(project, as_file):
    project("add", "lib", project.repo.aside({"b.c": "x=2\n"}, "Two"), *as_file)
    project.pin(project.repo.commit({"b.c": "x=3\n"}))
    [row] = project("refresh", status=1)["patches"]
    write_files(row["folder"], {"b.c": "x=3\n"})
    assert states(project("refresh")) == ["dropped"]
    assert (states(project("status")), project.built("b.c")) == ([], "x=3\n")
    assert (project.queue.parent / "two.patch").exists() == bool(as_file)


def test_a_patch_that_other_cells_need_is_not_dropped(project):
    project("add", "lib", project.repo.aside({"b.c": "x=2\n"}, "Two"))
    source = f"{{repository: '{project.repo}', commit: {project.repo.head}}}"
    other = f"    overrides: [{{when: {{system: windows}}, source: {source}}}]\n"
    project.pin(project.repo.commit({"b.c": "x=3\n"}), "    queue: ../patches/queue.yaml\n" + other)
    write_files(project("refresh", status=1)["patches"][0]["folder"], {"b.c": "x=3\n"})
    assert "with 'when'" in project("refresh", status=2)["error"]["message"]
    assert len(project.patches) == 1
