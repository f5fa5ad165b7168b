import pytest

from pipeline.config.load import load_matrix
from pipeline.errors import BadInput
from pipeline.patches.patching import apply_patches
from pipeline.plan.expand import plan_cells
from pipeline.sources.fetch import fetch
from pipeline.sources.overrides import tried
from tests.support.patches import matrix_text
from tests.support.repos import Repo


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo", {"a": "a\n"})


@pytest.fixture
def matrix(repo, tmp_path):
    rest = f"    patches: [{{name: carried, pick: '{repo.aside({'b': 'b'})}'}}]\n"
    rest += f"    overrides: [{{when: {{system: windows}}, source: {{repository: ./repo, commit: '{'1' * 40}'}}}}]\n"
    (tmp_path / "m.yaml").write_text(matrix_text(repo, repo.head, rest))
    return load_matrix(tmp_path / "m.yaml")


def built(trees, matrix):
    """What every cell would build."""
    found = []
    for cell in plan_cells(matrix):
        component = cell.components["lib"]
        record = fetch(trees, component.source)
        patched = apply_patches(trees, component.source, record, record.tree, component.patches)
        found.append((record, trees.files(patched.tree)))
    assert found[0] == found[1]
    return found[0]


def test_another_source_replaces_every_pin_and_keeps_the_queue(trees, matrix, tmp_path, monkeypatch):
    fork = Repo(tmp_path / "my fork", {"fork": ""})
    topic = fork.aside({"topic": ""}, branch="topic")
    monkeypatch.chdir(tmp_path)
    record, files = built(trees, tried(matrix, trees, sources=["lib=my fork#topic"]))
    assert (record.kind, record.commit, record.ref, record.overridden) == ("git", topic, "topic", True)
    assert files == ["b", "fork", "topic"]
    record, files = built(trees, tried(matrix, trees, sources=[" lib = my fork"], without_patches=["carried"]))
    assert (record.kind, record.overridden, files) == ("folder", True, ["fork"])


def test_picks_and_reverts(trees, matrix, repo):
    pick = repo.aside({"picked": ""}, branch="one")
    repo.git("update-ref", "refs/pull/12/head", repo.aside({"pulled": ""}, branch="two"))
    bad = repo.commit({"bad": ""})
    changed = tried(
        matrix, trees, sources=[f"lib={repo}"], picks=[f"lib={pick[:9]}", "lib=#12"], reverts=[f"lib={bad}"]
    )
    names = [patch.name for patch in changed.components["lib"].patches]
    assert names == ["carried", f"pick-{pick[:12]}", "pr-12", f"revert-{bad[:12]}"]
    assert built(trees, changed)[1] == ["a", "b", "picked", "pulled"]


def test_a_dry_run_asks_no_one(matrix, server):
    url = f"{server.url}/owner/repo"
    changed = tried(matrix, None, sources=[f"lib={url}#topic"], picks=["lib=abcdef1", f"lib={url}/pull/5/files"])
    component = plan_cells(changed)[1].components["lib"]
    assert (component.source.repository, component.source.commit) == (url, "topic")
    assert [(patch.pick, patch.pull_request) for patch in component.patches[1:]] == [("abcdef1", None), (None, 5)]
    assert (component.patches[2].repository, server.requests) == (url, [])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sources": ["lip=."]}, "did you mean 'lib'"),
        ({"sources": ["lib"]}, "takes NAME=PATH"),
        ({"sources": ["lib=no/such/folder"]}, "neither a folder"),
        ({"sources": ["lib=.", "lib=.."]}, "twice"),
        ({"sources": ["lib=.#--help"]}, "starts with '-'"),
        ({"without_patches": ["caried"]}, "did you mean 'carried'"),
        ({"picks": ["lib=abcdef1"]}, "no branch, tag or commit"),
        ({"reverts": ["lib=#5"]}, "not a commit"),
    ],
)
def test_bad_options(trees, matrix, options, words):
    with pytest.raises(BadInput, match=words):
        tried(matrix, trees, **options)
