import json

import pytest

from pipeline.record.folder import RunFolder
from pipeline.record.run import CellRecord, ComponentRecord, Run
from pipeline.record.sources import SourceRecord
from tests.pins.samples import AUDIO, HEAD, A, B, C, component, on_windows, row

TORCH, TRITON, UPSTREAM = (f"https://github.com/{name}" for name in ("ROCm/pytorch", "ROCm/triton", "pytorch/audio"))


def forks(torch=A, audio=A, triton=A, windows=A, repository=AUDIO, branch="main"):
    audio = component("audio", repository, audio, branch, on_windows(AUDIO, windows))
    return HEAD + component("torch", TORCH, torch) + audio + component("triton", TRITON, triton)


def manifest(**entries):
    pins = {name: {"repo": repo, "commit": commit, "version": "1"} for name, (repo, commit) in entries.items()}
    return json.dumps({"schema_version": 1, **pins})


@pytest.mark.parametrize(
    ("files", "source", "expected"),
    [
        (
            {
                "related_commits": row(B, origin=UPSTREAM, branch="release/2.11")
                + row(C, project="apex", origin="x/apex")
            },
            "related_commits",
            forks(audio=B, repository=UPSTREAM, branch="release/2.11"),
        ),
        ({"rows": row(B, branch="a,b#1")}, "rows", forks(audio=B, branch='"a,b#1"')),
        ({"audio.txt": f"\ufeff{B.upper()}\r\n"}, "audio.txt", forks(audio=B)),
        ({"pins/audio.txt": B, "pins/triton.txt": C, "pins/nccl.txt": "v2"}, "pins", forks(audio=B, triton=C)),
        (
            {
                "t/related_commits": row(B),
                "t/.github/ci_commit_pins/audio.txt": C,
                "t/.ci/docker/ci_commit_pins/triton.txt": C,
            },
            "t",
            forks(audio=B, triton=C),
        ),
        (
            {"m.json": manifest(pytorch=(TORCH + ".git", B), pytorch_audio=(AUDIO, C), therock=("x/TheRock", C))},
            "m.json",
            forks(torch=B, audio=C),
        ),
    ],
    ids=["related", "odd-branch", "pin-file", "pin-folder", "checkout", "manifest"],
)
def test_import(cli, write, files, source, expected):
    for name, text in files.items():
        write(text, name)
    result = cli("pins", "import", source, path := write(forks()), "--json")
    assert path.read_text() == expected
    assert [kept["scope"] for kept in result.json["kept"]] == ["system=windows"]


def test_import_into_one_systems_pin_and_under_another_name(cli, write):
    path = write(forks().replace("  audio:", "  sound:"))
    cli("pins", "import", write(B, "audio.txt"), path, "--cell", "windows-*")
    assert path.read_text() == forks(windows=B).replace("  audio:", "  sound:")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("rows", row("main"), "not a full commit id"),
        ("rows", row(B) + row(C, "centos"), "disagree"),
        ("rows", row(B, project="apex", origin="x/apex"), "no chosen component matches any of: apex"),
        ("rows", row(B).encode("utf-16"), "save it as UTF-8"),
        ("m.json", "{", "not valid JSON"),
        ("m.json", '{"schema_version": 2}', "schema_version 1"),
        ("m.json", '{"pytorch": {"repo": "x"}}', "needs 'repo' and 'commit'"),
        ("m.json", manifest(pytorch=("--upload-pack=x", B)), "would break the matrix"),
    ],
    ids=range(8),
)
def test_a_bad_import_changes_nothing(cli, write, name, text, words):
    result = cli("pins", "import", write(text, name), path := write(forks()))
    assert (result.status, path.read_text()) == (2, forks())
    assert words in result.err


def test_export_rewrites_only_the_changed_rows(cli, write):
    def rows(commit, origin):
        text = row(commit, origin=origin) + "# a note\n\n" + row(commit, "centos", origin=origin).replace("|", " | ")
        text += row(A.upper(), project="triton", origin=TRITON + ".git") + row(C, project="apex", origin="x/apex")
        return ("\ufeff" + text.replace("\n", "\r\n").rstrip()).encode()

    path, matrix = write(rows(C, UPSTREAM), "related_commits"), write(forks(windows=B))
    assert {change["line"] for change in cli("pins", "export", path, matrix, "--json").json["changes"]} == {1, 4}
    assert path.read_bytes() == rows(A, AUDIO)
    cli("pins", "export", path, matrix, "--cell", "windows-*")
    assert path.read_bytes() == rows(B, AUDIO)
    assert cli("pins", "export", path, matrix, "--cell", "*").status == 2


def subjects(change):
    return [[commit["subject"] for commit in change[key]] for key in ("added", "removed")]


def test_diff_between_a_run_and_a_matrix_on_another_fork(cli, write, repository, tmp_path):
    audio, fork = repository("audio"), repository("fork")
    base, old = audio.commit(message="base"), audio.commit(message="dropped")
    fork.git("pull", audio.url, base)
    _, new = fork.commit(message="one"), fork.commit(message="two")
    source = SourceRecord(kind="git", location=audio.url, tree=A, commit=old)
    built = [ComponentRecord(name="audio", recipe="torch-extension", status="passed", source=source)]
    cells = [
        CellRecord(id=f"{system}-gfx1151", axes={}, targets=[], components=built) for system in ("linux", "windows")
    ]
    RunFolder(tmp_path / "run").write(Run(matrix="m", inputs="", started="", cells=cells))
    matrix = write(HEAD + component("audio", audio.url, old, more=on_windows(fork.url, new)))

    [change] = cli("pins", "diff", "run", matrix, "--json").json["changes"]
    assert (change["scope"], subjects(change)) == ("system=windows", [["one", "two"], ["dropped"]])
    assert f"  + {new[:12]} two\n  - {old[:12]} dropped\n" in cli("pins", "diff", "run", matrix).out


def test_diff_between_rows_and_a_manifest_on_github(cli, write, github):
    github.compare("rocm/audio", A, B, "ahead", [(C, "one"), (B, "two")])
    before = write(row(A) + row(A, "centos") + row(A, project="apex", origin="x/apex"), "related_commits")
    result = cli(
        "pins", "diff", before, write(manifest(pytorch_audio=(AUDIO, B), pytorch=(TORCH, C)), "m.json"), "--json"
    )
    moved, new, gone = result.json["changes"]
    assert (result.status, subjects(moved)) == (0, [["one", "two"], []])
    assert (new["name"], new["before"], gone["name"], gone["after"]) == ("pytorch", None, "apex", None)


def test_commits_that_cannot_be_listed_make_a_diff_incomplete(cli, write):
    files = write(row(A), "before"), write(row(B), "after")
    result = cli("pins", "diff", *files)
    assert (result.status, cli("pins", "diff", *files, "--offline").status) == (4, 0)
    assert "commits not listed" in result.out


@pytest.mark.parametrize(
    ("given", "written"),
    [("https://me:secret@github.com/pytorch/audio", UPSTREAM), ("ssh://git@github.com/pytorch/audio",) * 2],
)
def test_an_address_is_written_without_its_token_but_with_its_ssh_user(cli, write, given, written):
    matrix, rows = write(forks()), write(row(A), "related_commits")
    assert cli("pins", "import", write(row(B, origin=given), "theirs"), "--component", "audio", matrix).status == 0
    assert matrix.read_text() == forks(audio=B, repository=written)
    assert cli("pins", "export", rows, "--json", matrix).json["changed"]
    assert rows.read_text() == row(B, origin=written)


def write_run(folder, commits, unselected=()):
    """A run that built audio, at a commit for each system."""
    cells = []
    for system, commit in commits.items():
        source = SourceRecord(kind="git", location=AUDIO, tree=A, commit=commit)
        built = [ComponentRecord(name="audio", recipe="torch-extension", status="passed", source=source)]
        cells.append(CellRecord(id=f"{system}-gfx1151", axes={}, targets=[], components=built))
    RunFolder(folder).write(Run(matrix="m", inputs="", started="", cells=cells, unselected=list(unselected)))


def test_a_diff_passes_over_what_a_run_left_out(cli, write, tmp_path):
    write_run(tmp_path / "run", {"linux": C}, unselected=["linux-gfx1151", "windows-gfx1151"])
    torch = component("torch", "https://github.com/ROCm/pytorch", A)
    matrix = write(HEAD + torch + component("audio", AUDIO, A, more=on_windows(AUDIO, B)))
    for sides, moved in [(("run", matrix), (C, A)), ((matrix, "run"), (A, C))]:
        changes = cli("pins", "diff", *sides, "--offline", "--json").json["changes"]
        assert [(change["before"], change["after"]) for change in changes] == [moved]


@pytest.mark.parametrize(
    ("commits", "words", "moved"),
    [
        ({"linux": C, "windows": B}, [], [""]),
        ({"windows": C}, [], []),
        ({"linux": B, "windows": C}, ["--cell", "windows-*"], ["system=windows"]),
    ],
)
def test_each_pin_is_imported_from_its_own_cells(cli, write, tmp_path, commits, words, moved):
    write_run(tmp_path / "run", commits)
    matrix = write(HEAD + component("audio", AUDIO, A, more=on_windows(AUDIO, B)))
    changes = cli("pins", "import", "run", matrix, *words, "--json").json["changes"]
    assert [(change["scope"], change["after"]) for change in changes] == [(scope, C) for scope in moved]


@pytest.mark.parametrize(("address", "moved"), [(f"{AUDIO}.git", False), (f"{AUDIO}-next", True)])
def test_a_diff_names_the_repository_only_if_it_is_another(cli, write, tmp_path, address, moved):
    write_run(tmp_path / "run", {"linux": C})
    result = cli("pins", "diff", "run", write(HEAD + component("audio", address, A)), "--offline")
    assert (f"{C} -> {A}" in result.out, address in result.out) == (True, moved)
