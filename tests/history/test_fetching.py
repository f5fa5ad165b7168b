import io
import tarfile
import zipfile

from msgspec.structs import replace

from pipeline.record.folder import RunFolder
from tests.support.github import Reply, github  # noqa: F401
from tests.support.nights import nights


def history_artifact(content):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        member = tarfile.TarInfo("history.db")
        member.size = len(content)
        tar.addfile(member, io.BytesIO(content))
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("history.tar", packed.getvalue())
    return {"rocm.history": zipped.getvalue()}


def test_the_history_is_the_last_that_a_run_of_the_branch_uploaded(cli, github, tmp_path):  # noqa: F811
    def fetch():
        place = ["--repository", "example/meter", "--workflow", "build.yml", "--branch", "release/2.11"]
        return cli("transfer", "history", "rocm.history", *place, "--out", tmp_path / "out").status

    assert fetch() == 4
    runs = [
        (b"the one", 5, {"conclusion": "failure"}),
        (b"began later and ended sooner", 4, {}),
        (b"a fork's", 6, {"event": "pull_request"}),
        (b"another branch's", 7, {"head_branch": "main"}),
    ]
    for number, (content, day, fields) in enumerate(runs, 2):
        fields = {"head_branch": "release/2.11", "updated_at": f"2026-01-0{day}T00:00:00Z"} | fields
        github.run("example/meter", number, artifacts=history_artifact(content), **fields)
    assert (fetch(), (tmp_path / "out/history.db").read_bytes()) == (0, b"the one")
    github.api.routes["/repos/example/meter/actions/artifacts/200/zip"] = Reply(status=503)
    assert fetch() == 3


def test_runs_whose_gates_overlapped_are_recovered(cli, github, tmp_path, add, show, db, monkeypatch):  # noqa: F811
    def record(folder):
        run = RunFolder(folder).read()
        RunFolder(folder).write(replace(run, inputs=""))  # a made-up run has no matrix to verify
        assert cli("transfer", "pack", folder, tmp_path / "record.tar").status == 0
        with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
            archive.write(tmp_path / "record.tar", "record.tar")
        return {"rocm.record": zipped.getvalue()}

    lost, foreign, own = nights(tmp_path, {"t::a": "fsf"})
    add(own, "--name", "run-45")
    assert cli("history", "recover", db, "rocm").status == 2
    wrote = history_artifact(b"")
    github.run("example/meter", 41, artifacts=wrote | record(lost), conclusion="failure")
    github.run("example/meter", 42, artifacts=wrote | record(foreign), event="pull_request")
    github.run("example/meter", 43, artifacts=record(foreign))  # it built another ref, and so only read the history
    github.run("example/meter", 44, artifacts=wrote | {"rocm.record": b"damaged"})
    for name, value in {"REPOSITORY": "example/meter", "WORKFLOW_REF": "a/build.yml@x", "REF_NAME": "main"}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    done = cli("history", "recover", db, "rocm")
    assert (done.status, done.out, "Run 44 is left" in done.err) == (0, "run-41: added\n", True)
    assert [(test["series"], test["since"]) for test in show()["tests"]] == [("ff", "run-41")]
    github.api.routes["/repos/example/meter/actions/artifacts/4401/zip"] = Reply(status=503)
    assert cli("history", "recover", db, "rocm").status == 3  # so that the workflow warns
