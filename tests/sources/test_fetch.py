import random
import socket

import pytest

from pipeline.config.pins import Source
from pipeline.errors import BadInput, MachineError
from pipeline.sources.fetch import fetch, resolve_ref
from tests.support.repos import Repo, read_files, write_files


@pytest.fixture
def nested(tmp_path):
    leaf = Repo(tmp_path / "leaf", {"leaf.h": "leaf\n"})
    library = Repo(tmp_path / "library", {"library.h": "library\n", ".gitignore": "*.o\n"})
    library.add_submodule("leaf", leaf, "../leaf")
    top = Repo(tmp_path / "top", {"main.c": "main\n", ".gitignore": "build/\n"})
    top.add_submodule("third_party/library", library, "../library")
    return top


def sources_of(trees, record):
    return [name for name in trees.files(record.tree) if ".git" not in name]


def test_submodules_are_inlined_and_then_cached(trees, nested, server):
    source = Source(repository=server.url.replace("//", "//me:secret@") + "/top", commit=nested.head)
    record = fetch(trees, source)
    assert sources_of(trees, record) == ["main.c", "third_party/library/leaf/leaf.h", "third_party/library/library.h"]
    assert (record.kind, record.location, record.commit) == ("git", f"{server.url}/top", nested.head)
    assert fetch(trees, Source(path=nested.path)).tree == record.tree
    server.requests.clear()
    assert fetch(trees, source) == record
    assert sources_of(trees, fetch(trees, source.model_copy(update={"submodules": False}))) == ["main.c"]
    assert sources_of(trees, fetch(trees, source, only=["**/leaf.h"])) == ["third_party/library/leaf/leaf.h"]
    assert server.requests == []
    assert not [name for name, content in read_files(trees.store.root).items() if b"secret" in content]


def test_a_fetch_is_shallow_and_a_moved_pin_brings_only_the_change(trees, tmp_path, server):
    repo = Repo(tmp_path / "repo", {"big": random.Random(1).randbytes(200_000)})
    first = repo.commit({"big": random.Random(2).randbytes(100_000)})
    repo.commit({"small": "1"})
    second = repo.commit({"small": "2"})
    fetch(trees, Source(repository=f"{server.url}/repo", commit=first))
    assert 100_000 < server.sent < 110_000
    record = fetch(trees, Source(repository=f"{server.url}/repo", commit=second))
    assert server.sent < 110_000
    assert record.tree == repo.git("rev-parse", "HEAD^{tree}")


def test_a_server_that_fails_twice(trees, tmp_path, server):
    repo, said = Repo(tmp_path / "repo", {"a": "a"}), []
    server.failures = 2
    record = fetch(trees, Source(repository=f"{server.url}/repo", commit=repo.head), notify=said.append)
    assert trees.files(record.tree) == ["a"]
    assert sum("trying again" in line for line in said) == 2


def test_a_server_that_serves_no_commit_by_id(trees, tmp_path, server):
    repo = Repo(tmp_path / "repo", {"a": "old"})
    old = repo.head
    repo.commit({"a": "new"})
    server.old = True
    assert trees.read(fetch(trees, Source(repository=f"{server.url}/repo", commit=old)).tree, "a") == b"old"


def test_url_rewrites_of_the_user_hold(trees, tmp_path, server, monkeypatch):
    repo = Repo(tmp_path / "repo", {"a": "a"})
    write_files(tmp_path, {"gitconfig": f'[url "{server.url}/repo"]\ninsteadOf = {server.url}/moved\n'})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    assert trees.files(fetch(trees, Source(repository=f"{server.url}/moved", commit=repo.head)).tree) == ["a"]


@pytest.mark.parametrize("listening", [False, True])
def test_an_unreachable_host_is_named(trees, no_pauses, monkeypatch, listening):
    monkeypatch.setattr("pipeline.sources.remotes.CONTACT_SECONDS", 0.5)
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if listening:
            mute.listen()
        host = f"127.0.0.1:{mute.getsockname()[1]}"
        with pytest.raises(MachineError, match=f"cannot reach http://{host}/repo") as raised:
            fetch(trees, Source(repository=f"http://me:secret@{host}/repo", commit="1" * 40))
    assert "secret" not in str(raised.value)


def test_what_is_not_there_is_bad_input(trees, tmp_path, server):
    repo = Repo(tmp_path / "repo", {"a": "a"})
    for repository, commit, words in [
        (f"{server.url}/repo", "1" * 40, "has no commit 1111"),
        (str(repo), "1" * 40, "has no commit 1111"),
        (f"{server.url}/none", "1" * 40, "not a repository"),
        (str(tmp_path / "none"), "1" * 40, "not a repository"),
        (str(repo), repo.git("rev-parse", "HEAD^{tree}"), "has no commit"),
    ]:
        with pytest.raises(BadInput, match=words):
            fetch(trees, Source(repository=repository, commit=commit))
    with pytest.raises(BadInput, match="its pin says 2222"):
        fetch(trees, Source(repository=str(repo), commit=repo.head, tree="2" * 40))
    with pytest.raises(BadInput, match="matches 'only'"):
        fetch(trees, Source(path=repo.path), only=["include/**"])


@pytest.mark.parametrize("url", ["--upload-pack=false", "FOLDER"])
def test_a_submodule_of_a_remote_is_never_an_option_or_a_folder(trees, tmp_path, server, url):
    inner, top = Repo(tmp_path / "inner", {"a": "a"}), Repo(tmp_path / "top", {"b": "b"})
    top.add_submodule("inner", inner, url.replace("FOLDER", str(inner)))
    with pytest.raises(BadInput, match="as a submodule"):
        fetch(trees, Source(repository=f"{server.url}/top", commit=top.head))


@pytest.mark.parametrize("remote", [False, True])
def test_refs(trees, tmp_path, server, remote):
    repo = Repo(tmp_path / "repo", {"a": "1"})
    first, where = repo.head, f"{server.url}/repo" if remote else str(repo)
    repo.git("tag", "--annotate", "-m", "One", "v1")
    side = repo.aside({"a": "s"}, branch="release/2.11")
    second = repo.commit({"a": "2"})
    wanted = {None: second, "v1": first, "release/2.11": side, first[:8]: first, "main~1": first, side.upper(): side}
    assert {ref: resolve_ref(trees, where, ref) for ref in wanted} == wanted
    with pytest.raises(BadInput, match=r"did you mean 'release/2\.11'"):
        resolve_ref(trees, where, "release/2.1")
    for repository, ref in [(where, "--help"), ("--upload-pack=false", "main")]:
        with pytest.raises(BadInput, match="starts with '-'"):
            resolve_ref(trees, repository, ref)


def test_a_checkout_with_its_edits_and_never_written_to(trees, nested):
    clean = fetch(trees, Source(path=nested.path))
    assert (clean.kind, clean.commit, clean.uncommitted) == ("folder", nested.head, False)
    library = "third_party/library"
    write_files(nested.path, {"main.c": "edit\n", "new.c": "", "build/x": "", "__pycache__/x.pyc": ""})
    write_files(nested.path / library, {"library.h": None, "new.h": "", "x.o": ""})

    def state():
        return {path: path.stat().st_mtime_ns for path in nested.path.rglob("*")}

    before, record = state(), fetch(trees, Source(path=nested.path))
    assert state() == before
    assert record.uncommitted
    assert trees.changed(clean.tree, record.tree) == ["main.c", "new.c", f"{library}/library.h", f"{library}/new.h"]


def test_folders_inside_a_checkout(trees, tmp_path):
    repo = Repo(tmp_path / "repo", {"kernels/a.c": "a", ".gitignore": "*.o\n.venv/\n"})
    write_files(repo.path, {"kernels/a.o": "", ".venv/kernels/a.c": "a", ".venv/kernels/__pycache__/a.pyc": ""})
    write_files(tmp_path, {"plain/a.c": "a"})
    folders = [repo.path / "kernels", repo.path / ".venv" / "kernels", tmp_path / "plain"]
    records = [fetch(trees, Source(path=folder)) for folder in folders]
    assert [trees.files(record.tree) for record in records] == [["a.c"]] * 3
    assert {(record.tree, record.commit) for record in records} == {(records[0].tree, None)}


def test_a_tracked_run_and_another_programs_record_are_content(trees, tmp_path):
    record = '{"format": 1, "verdict": "passed"}'
    repo = Repo(tmp_path / "repo", {"sample/run.json": record})
    run = {"out/run.json": record, "out/inputs/matrix.yaml": "", "out/cells/log": ""}
    write_files(repo.path, run | {"ahead/preflight.json": record, "ahead/cells/log": ""})
    clean = fetch(trees, Source(path=repo.path))
    assert (trees.files(clean.tree), clean.uncommitted) == (["sample/run.json"], False)
    write_files(repo.path, {"other/run.json": '{"steps": []}'})
    assert trees.files(fetch(trees, Source(path=repo.path)).tree) == ["other/run.json", "sample/run.json"]


@pytest.mark.parametrize("checkout", [False, True])
@pytest.mark.parametrize("saved", ["run.json", "preflight.json", "bisect.json"])
def test_what_lies_beside_a_record_or_a_run_stays(trees, tmp_path, checkout, saved):
    own, record = {"a/inputs/data": "", "a/test_a.py": "", "b/test_b.py": ""}, '{"format": 1, "verdict": "passed"}'
    Repo(tmp_path / "src", own) if checkout else write_files(tmp_path / "src", own)
    write_files(tmp_path / "src", {f"a/{saved}": record, "b/run.json": record, "b/inputs/matrix.yaml": ""})
    assert trees.files(fetch(trees, Source(path=tmp_path / "src")).tree) == list(own)


def test_an_edit_of_the_same_size_is_seen_at_once(trees, tmp_path):
    for content in (b"1", b"2", b"3"):
        write_files(tmp_path, {"src/a": content})
        assert trees.read(fetch(trees, Source(path=tmp_path / "src")).tree, "a") == content


def test_a_submodule_that_is_not_checked_out_is_recorded(trees, tmp_path):
    top = Repo(tmp_path / "top", {"a.c": "a", "gone.c": "b"})
    top.add_submodule("third_party/lib", Repo(tmp_path / "lib", {"l.c": "l"}))
    top.git("clone", "--quiet", ".", clone := tmp_path / "clone")
    (clone / "gone.c").unlink()
    assert fetch(trees, Source(path=clone)).empty_submodules == ("third_party/lib",)
    assert fetch(trees, Source(path=clone), only=["/a.c"]).empty_submodules == ()
    assert fetch(trees, Source(path=clone, submodules=False)).empty_submodules == ()
    assert fetch(trees, Source(path=top.path)).empty_submodules == ()
