import codecs
import hashlib
import subprocess

import pytest

from pipeline.config.pins import Patch, Source
from pipeline.errors import BadInput, MachineError
from pipeline.patches.patching import apply_patches, verify_checksums
from pipeline.sources.fetch import fetch
from tests.support.github import Reply, github, landing  # noqa: F401
from tests.support.patches import code, file_patch
from tests.support.repos import Repo, read_files, write_files

FIXED = code(l5="five", l30="thirty")
ADAPTED = code(l5="FIVE", l30="thirty")


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "owner" / "repo", {"src/a.c": code(), "b.c": "b\n"})


@pytest.fixture
def fix(repo):
    return repo.aside({"src/a.c": FIXED}, "Fix it (#77)")


@pytest.fixture(params=["file", "pick"])
def patch(request, repo, fix, tmp_path):
    return (
        file_patch(repo.patch(fix, tmp_path / "fix.patch")) if request.param == "file" else Patch(name="fix", pick=fix)
    )


@pytest.fixture
def run(trees, repo):
    def patched(*patches, source=None, only=()):
        source = source or Source(repository=str(repo), commit=repo.head)
        record = fetch(trees, source, only=only)
        return apply_patches(trees, source, record, record.tree, patches, only=only)

    return patched


def states(patched):
    return [record.state for record in patched.records]


def test_applies_at_an_offset_and_only_once(trees, run, repo, patch):
    repo.commit({"src/a.c": "top\n" + code()})
    patched = run(patch, patch)
    assert states(patched) == ["applied", "already-there"]
    assert trees.read(patched.tree, "src/a.c").decode() == "top\n" + FIXED
    assert (patched.records[0].files, patched.findings) == (["src/a.c"], [])
    assert [(name, "+five" in diff) for name, diff in patched.diffs] == [("fix", True)]


@pytest.mark.parametrize("also", [{}, {"l20": "squashed with it"}, {"l3": "edited near it"}])
def test_already_there_by_content(run, repo, patch, also):
    repo.commit({"src/a.c": code(l5="five", l30="thirty", **also)}, "Something else")
    assert [(record.state, record.detail) for record in run(patch).records] == [("already-there", "the same content")]


def test_a_conflict_names_file_and_hunk(trees, run, repo, patch):
    repo.commit({"src/a.c": code(l30="other")})
    patched = run(patch)
    [finding] = patched.findings
    assert (states(patched), patched.tree) == (["conflict"], repo.git("rev-parse", "HEAD^{tree}"))
    assert (finding.kind, str(finding.location)) == ("patch", "src/a.c:27")
    assert "hunk 2 (@@ -27,7 +27,7 @@)" in finding.message
    assert "+thirty" in finding.excerpt
    repo.commit({"src/a.c": None})
    assert run(patch).records[0].detail == "src/a.c: the file does not exist"


@pytest.mark.parametrize(
    ("message", "state"),
    [
        ("[release/2.11] Port (#77) (#3001)", "already-there"),
        ("Port\n\nCherry-pick of https://github.com/up/stream/pull/77", "already-there"),
        ("Port\n\n(cherry picked from commit FIX)", "already-there"),
        ("Other (#770)", "conflict"),
        ("Other\n\nFixes a slip in #77", "conflict"),
    ],
)
def test_an_adapted_copy_is_known_by_its_message(run, repo, fix, patch, message, state):
    repo.commit({"src/a.c": ADAPTED}, message.replace("FIX", fix))
    assert states(run(patch)) == [state]


def test_the_same_number_on_another_change_does_not_count(run, repo, fix):
    repo.commit({"b.c": "c\n"}, "An old pull request of the upstream (#77)")
    assert states(run(Patch(name="fix", pick=fix, pull_request=77))) == ["applied"]


def test_a_copy_adapted_to_another_place_is_not_applied_twice(run, repo, fix):
    repo.commit({"src/a.c": code(l15="five and thirty")}, "Fix it (#77)")
    assert states(run(Patch(name="fix", pick=fix, pull_request=77))) == ["already-there"]


@pytest.mark.parametrize("message", ['Revert "Port (#77)" (#80)', "Undo\n\nThis reverts commit PORT.", "Tidy up"])
def test_a_reverted_change_is_not_there_until_it_lands_again(run, repo, fix, message):
    patch = Patch(name="fix", pick=fix, pull_request=77)
    port = repo.commit({"src/a.c": ADAPTED}, "Port (#77)")
    undone = code() if message == "Tidy up" else code(l6="so that only the message tells")
    revert = repo.commit({"src/a.c": undone}, message.replace("PORT", port))
    assert states(run(patch)) == ["applied" if message == "Tidy up" else "conflict"]
    again = "Reland (#77)" if message == "Tidy up" else f"Again\n\nThis reverts commit {revert}."
    repo.commit({"src/a.c": ADAPTED}, again)
    assert states(run(patch)) == ["already-there"]


def test_history_is_fetched_without_files_and_the_answer_is_kept(run, repo, fix, server, tmp_path):
    patch = file_patch(repo.patch(fix, tmp_path / "fix.patch"), pull_request=77)
    repo.commit({"big": hashlib.shake_128().digest(100_000)})
    repo.commit({"big": None})
    source = Source(repository=f"{server.url}/owner/repo", commit=repo.commit({"src/a.c": ADAPTED}, "Port (#77)"))
    run(source=source)
    server.failures = 99
    with pytest.raises(MachineError, match=r"patch 'fix': only the source's history can tell"):
        run(patch, source=source)
    server.failures = 0
    first = run(patch, source=source)
    assert (states(first), server.sent < 20_000) == (["already-there"], True)
    server.requests.clear()
    assert (run(patch, source=source), server.requests) == (first, [])


def test_a_shallow_clone_cannot_tell(run, repo, fix, tmp_path):
    repo.commit({"src/a.c": ADAPTED}, "Port (#77)")
    repo.commit({"b.c": "c\n"})
    repo.git("clone", "--depth=1", repo.path.as_uri(), tmp_path / "clone")
    with pytest.raises(BadInput, match="--unshallow"):
        run(file_patch(repo.patch(fix, tmp_path / "fix.patch")), source=Source(path=tmp_path / "clone"))


def test_a_pick_merges_and_a_revert_undoes(trees, run, repo, fix):
    near = repo.commit({"src/a.c": code(l7="near")})
    patched = run(Patch(name="fix", pick=fix), *[Patch(name="undo", revert=near)] * 2)
    assert states(patched) == ["applied", "applied", "already-there"]
    assert trees.read(patched.tree, "src/a.c").decode() == FIXED


def test_a_series_that_rewrites_its_own_lines(trees, run, repo, fix, tmp_path):
    repo.switch("side")
    repo.commit({"src/a.c": ADAPTED, "b.c": None, "moved é.c": "b\n", "logo.bin": b"\0\1\r\n"})
    patch = file_patch(repo.patch("main..side", tmp_path / "series.patch"))
    wanted = repo.git("rev-parse", "side^{tree}")
    assert states(run(patch)) == ["already-there"]
    for start in (fix, "main"):
        repo.switch(start)
        assert run(patch).tree == wanted


@pytest.mark.parametrize("words", [("old/src/a.c", "new/src/a.c"), ("src/a.c.orig", "src/a.c"), ("-r", "old", "new")])
def test_plain_diffs(trees, run, tmp_path, words):
    write_files(tmp_path, {"old/src/a.c": code(), "new/src/a.c": FIXED, "src/a.c.orig": code(), "src/a.c": FIXED})
    (tmp_path / "fix.diff").write_bytes(
        subprocess.run(["diff", "-u", *words], cwd=tmp_path, capture_output=True).stdout
    )
    assert trees.read(run(file_patch(tmp_path / "fix.diff")).tree, "src/a.c").decode() == FIXED


@pytest.mark.parametrize("count", [-1, 35])
def test_crlf_files_keep_their_line_ends(trees, run, repo, patch, count):
    repo.commit({"src/a.c": code().replace("\n", "\r\n", count)})
    patched = run(patch, patch)
    assert states(patched) == ["applied", "already-there"]
    assert trees.read(patched.tree, "src/a.c").decode() == FIXED.replace("\n", "\r\n", count)


def test_a_patch_made_on_crlf_files(trees, run, repo, tmp_path):
    repo.branch("windows")
    repo.commit({"src/a.c": code().replace("\n", "\r\n")})
    patch = file_patch(repo.patch(repo.aside({"src/a.c": FIXED.replace("\n", "\r\n")}), tmp_path / "fix.patch"))
    assert trees.read(run(patch).tree, "src/a.c").decode() == FIXED.replace("\n", "\r\n")
    repo.switch("main")
    assert trees.read(run(patch).tree, "src/a.c").decode() == FIXED


@pytest.mark.parametrize(("mark", "end"), [(b"", b"\r\n"), (codecs.BOM_UTF8, b"\n"), (codecs.BOM_UTF8, b"\r\n")])
def test_a_patch_file_as_windows_saves_it(trees, run, repo, fix, tmp_path, mark, end):
    file = repo.patch(fix, tmp_path / "fix.patch")
    patch = Patch(name="fix", file=file, sha256=hashlib.sha256(file.read_bytes()).hexdigest())
    file.write_bytes(mark + file.read_bytes().replace(b"\n", end))
    assert trees.read(run(patch).tree, "src/a.c").decode() == FIXED


def test_every_wrong_checksum_is_reported(tmp_path):
    write_files(tmp_path, {"a": b"a\n", "b": b"b\r\n", "c": "c".encode("utf-16")})
    with pytest.raises(BadInput) as raised:
        verify_checksums([Patch(name=name, file=tmp_path / name, sha256="1" * 64) for name in "abc"])
    causes = [("CRLF" in problem.message, "UTF-16" in problem.message) for problem in raised.value.problems]
    assert causes == [(False, False), (True, False), (False, True)]


@pytest.mark.parametrize(
    ("content", "keys", "words"),
    [
        ("--- /dev/null\n+++ b/../out\n@@ -0,0 +1 @@\n+x\n", {}, "outside"),
        ("--- /dev/null\n+++ b/.git/config\n@@ -0,0 +1 @@\n+x\n", {}, "outside"),
        ("--- /dev/null\n+++ b/out\n@@ -0,0 +1 @@\n+x\n", {"submodule": "../x"}, "outside"),
        ("--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n", {"submodule": "slip"}, "no folder 'slip'"),
        ("--- a/b.c\n+++ b/b.c\n@@ -1,5 +1,5 @@\n-b\n", {}, "not a valid patch"),
        ("--- a/b.c \n+++ b/b.c \n@@ -1 +1 @@ \n-b \n+c \n", {}, "spaces were added"),
        ("<html>", {}, "holds no diff"),
    ],
)
def test_bad_patches(run, tmp_path, content, keys, words):
    write_files(tmp_path, {"bad.patch": content})
    with pytest.raises(BadInput, match=words):
        run(file_patch(tmp_path / "bad.patch", **keys))


def test_a_mode_change_applies_once(run, repo, tmp_path):
    repo.branch("side")
    (repo.path / "b.c").chmod(0o755)
    patch = file_patch(repo.patch(repo.commit(), tmp_path / "mode.patch"))
    wanted = repo.git("rev-parse", "HEAD^{tree}")
    repo.switch("main")
    patched = run(patch, patch)
    assert (states(patched), patched.tree) == (["applied", "already-there"], wanted)


def test_inside_a_submodule(trees, run, repo, patch, tmp_path):
    top = Repo(tmp_path / "top", {"main.c": ""})
    top.add_submodule("third_party/repo", repo)
    patch = patch.model_copy(update={"submodule": "third_party\\repo"})
    for source in (Source(repository=str(top), commit=top.head), Source(path=top.path)):
        assert trees.read(run(patch, source=source).tree, "third_party/repo/src/a.c").decode() == FIXED


def test_a_pick_that_moves_a_submodule(trees, run, repo, fix, tmp_path):
    top = Repo(tmp_path / "top", {"main.c": ""})
    source = Source(repository=str(top), commit=top.add_submodule("repo", repo))
    top.git("-C", "repo", "checkout", "--quiet", fix)
    assert trees.read(run(Patch(name="bump", pick=top.commit()), source=source).tree, "repo/src/a.c").decode() == FIXED


def test_files_that_only_leaves_out(trees, run, repo, tmp_path):
    both = repo.aside({"src/a.c": FIXED, "b.c": "c\n"})
    patched = run(Patch(name="both", pick=both), only=["src/**"])
    trees.checkout(patched.tree, tmp_path / "work")
    assert read_files(tmp_path / "work") == {"src/a.c": FIXED.encode()}


def test_a_pull_request_by_its_ref_also_after_a_merge_of_its_target(trees, run, repo, fix, monkeypatch):
    monkeypatch.setattr("pipeline.patches.changes.OPEN_FOR_SECONDS", 0)
    monkeypatch.setattr("pipeline.patches.placement.OPEN_FOR_SECONDS", 0)
    patch = Patch(name="pr", pull_request=9)
    repo.commit({"b.c": "c\n"})
    repo.git("update-ref", "refs/pull/9/head", fix)
    assert trees.read(run(patch).tree, "src/a.c").decode() == FIXED
    repo.switch("side")
    repo.git("merge", "--no-commit", "main")
    repo.git("update-ref", "refs/pull/9/head", repo.commit({"src/a.c": ADAPTED}))
    repo.switch("main")
    assert trees.read(run(patch).tree, "src/a.c").decode() == ADAPTED
    with pytest.raises(BadInput, match="refs/pull/10/head"):
        run(Patch(name="pr", pull_request=10))


def test_a_number_alone_in_a_forks_history_proves_nothing(run, repo, fix, server, github, monkeypatch):  # noqa: F811
    monkeypatch.setenv("GITHUB_SERVER_URL", server.url)
    repo.commit({"b.c": "c\n"}, "An old pull request of the upstream (#77)")
    github.pull_request("owner/repo", 77, [fix], state="open")
    source = Source(repository=f"{server.url}/owner/repo", commit=repo.head)
    assert states(run(Patch(name="pr", pull_request=77), source=source)) == ["applied"]


def test_a_pull_request_that_the_bot_landed(trees, run, repo, fix, server, github, monkeypatch):  # noqa: F811
    monkeypatch.setenv("GITHUB_SERVER_URL", server.url)
    url, before = f"{server.url}/owner/repo", repo.head
    landed = repo.commit({"src/a.c": ADAPTED}, f"Fix it (#77)\n\nPull Request resolved: {url}/pull/77")
    patch = Patch(name="pr", pull_request=77)
    [record] = run(patch, source=Source(repository=url, commit=landed)).records
    assert (record.state, record.commit, github.api.requests) == ("already-there", landed, [])
    github.pull_request("owner/repo", 77, [fix], events=[landing("owner/repo", 77, landed)])
    patched = run(patch, source=Source(repository=url, commit=before))
    assert (trees.read(patched.tree, "src/a.c").decode(), patched.records[0].commit) == (ADAPTED, landed)
    with pytest.raises(BadInput, match="pull request 77 of fork/repo"):  # the fork's own number 77
        run(
            patch.model_copy(update={"repository": f"{server.url}/fork/repo"}),
            source=Source(repository=url, commit=landed),
        )


UPSTREAMS = [
    "Merge pull request #15 from x/y\n\nOld work",
    "Old work (#15)",
    "Old work\n\nPull Request resolved: https://github.com/up/stream/pull/15",
]


@pytest.mark.parametrize("message", UPSTREAMS)
def test_a_forks_open_pull_request_is_not_upstreams_of_that_number(trees, run, repo, message):
    repo.commit({"src/a.c": code(l5="old")}, message)
    repo.git("update-ref", "refs/pull/15/head", own := repo.aside({"src/a.c": code(l5="new")}, "New work"))
    patches = Patch(name="pr", pull_request=15), Patch(name="pr", pick=own, pull_request=15)
    for patch in patches:
        assert trees.read(run(patch).tree, "src/a.c").decode() == code(l5="new")
    repo.commit({"src/a.c": code(l5="other")})
    assert [states(run(patch)) for patch in patches] == [["conflict"]] * 2


def test_a_number_that_nothing_confirms_is_refused(run, repo):
    repo.commit({"b.c": "c\n"}, UPSTREAMS[0])
    with pytest.raises(BadInput, match="only its number says"):
        run(Patch(name="pr", pull_request=15))


@pytest.mark.parametrize("merge", ["--no-ff", "--squash"])
def test_a_forks_own_pull_request_is_there_once_it_has_landed(trees, run, repo, fix, merge):
    before = repo.commit({"b.c": "c\n"}, "Old work (#77)")
    repo.git("update-ref", "refs/pull/77/head", fix)
    repo.git("merge", merge, "--no-commit", fix)
    repo.commit(message="Fix it (#77)" if merge == "--squash" else "Merge pull request #77 from me/side")
    patch = Patch(name="pr", pull_request=77)
    assert states(run(patch)) == ["already-there"]
    assert trees.read(run(patch, source=Source(repository=str(repo), commit=before)).tree, "src/a.c").decode() == FIXED


def test_git_answers_when_the_api_does_not(run, repo, fix, server, github, monkeypatch):  # noqa: F811
    monkeypatch.setenv("GITHUB_SERVER_URL", server.url)
    github.api.routes["/repos/owner/repo/pulls/77"] = Reply(status=500)
    repo.git("update-ref", "refs/pull/77/head", fix)
    source = Source(repository=f"{server.url}/owner/repo", commit=repo.head)
    assert states(run(Patch(name="pr", pull_request=77), source=source)) == ["applied"]
