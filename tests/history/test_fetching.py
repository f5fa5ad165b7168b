import io
import tarfile
import zipfile

from tests.support.github import Reply, github  # noqa: F401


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
