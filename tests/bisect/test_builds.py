"""Following a failure to compile, link or patch."""

import json

import pytest

from pipeline.bisect import probing
from pipeline.record.findings import missing_symbol_id
from tests.support.histories import COMPILE_ERROR, CONFIGURE_ERROR, LINK_BREAK, OTHER_LINK_BREAK, PEAK, undo
from tests.support.project import ADD_CLIP
from tests.support.repos import git_server, read_files


def verdicts(answer, by):
    return {step["commit"]: step["verdict"] for step in answer["steps"] if step["by"] == by}


def test_a_link_break_among_64_commits_some_broken_in_other_ways(history, bisect, cli):
    others = {30: COMPILE_ERROR, 34: undo(COMPILE_ERROR), 15: CONFIGURE_ERROR, 18: undo(CONFIGURE_ERROR)}
    ids = history.grow(64, {**others, 35: OTHER_LINK_BREAK, 39: undo(OTHER_LINK_BREAK), 41: LINK_BREAK})
    repository = read_files(history.repo.path)

    result = bisect()

    answer = result.json
    assert (result.status, answer["first_bad"], answer["candidates"]) == (1, ids[41], [ids[41]])
    assert (answer["finding"]["id"], answer["commits"]) == (missing_symbol_id("limiter"), 64)
    assert verdicts(answer, "build") == {ids[64]: "bad", ids[0]: "good", ids[41]: "bad", ids[40]: "good"}
    assert verdicts(answer, "preflight")[ids[32]] == "skip"
    assert len(verdicts(answer, "preflight")) < 14
    assert f"First bad commit: {ids[41]} Change 41" in result.err
    assert "`limiter` is called at level.c:6" in result.err
    assert read_files(history.repo.path) == repository
    kept = json.loads((history.out / "bisect.json").read_text())
    assert (kept["format"], kept["verdict"], kept["first_bad"]) == (1, "failed", ids[41])

    again = cli(*answer["finding"]["reproduce"][1:], "--json", "--out", history.out / "again")
    assert [finding["id"] for finding in again.json["findings"]] == [answer["finding"]["id"]]
    for key, commit in (("run", ids[41]), ("parent_run", ids[40])):
        assert cli("report", answer[key], "--json").json["cells"][0]["components"][0]["source"]["commit"] == commit


def test_a_compile_error_in_a_remote_repository(history, cli):
    ids = history.grow(5, {2: COMPILE_ERROR})
    history.repo.git("tag", "--annotate", "--message", "One", "v1", ids[0])
    with git_server(history.repo.path.parent) as server:
        result = cli(*history.command(good="v1", bad=ids[5][:10], repository=f"{server.url}/meter/.git"))
    assert result.status == 1
    assert f"First bad commit: {ids[2]} Change 2" in result.out
    assert "NOISE_FLOOR" in result.out and "Source: peak.c:2" in result.out


@pytest.mark.slow
def test_the_chosen_finding_is_followed_past_an_earlier_one(history, bisect):
    ids = history.grow(4, {2: LINK_BREAK, 4: OTHER_LINK_BREAK})
    result = bisect("--finding", missing_symbol_id("dither"), "--no-preflight")
    # A link that fails may have stopped before the symbol that is followed.
    assert (result.status, result.json["first_bad"], result.json["candidates"]) == (4, None, ids[2:])
    assert not verdicts(result.json, "preflight")


def test_a_carried_patch_that_conflicts_leaves_candidates(history, bisect):
    history.project.add_patch("clip", ADD_CLIP)
    rewritten = {"peak.c": PEAK.replace("sample", "value")}
    ids = history.grow(4, {2: rewritten, 3: LINK_BREAK, 4: undo(rewritten)})

    result = bisect()
    assert (result.status, result.json["first_bad"], result.json["candidates"]) == (4, None, ids[2:])
    assert "one of these 3" in result.err and "clip" in result.err

    assert bisect("--without-patch", "clip").json["first_bad"] == ids[3]
    conflict = bisect(bad=ids[3]).json
    assert (conflict["finding"]["kind"], conflict["first_bad"]) == ("patch", ids[2])


def test_the_commit_is_found_inside_a_merged_branch(history, bisect):
    repo = history.repo
    history.grow(2, {})
    repo.branch("side", history.ids[0])
    culprit = repo.commit(LINK_BREAK)
    repo.commit({"SIDE": "more\n"})
    repo.switch("main")
    repo.git("merge", "--quiet", "--no-edit", "side")
    answer = bisect(good=history.ids[1]).json
    assert (answer["first_bad"], answer["notes"]) == (culprit, [])


def test_a_merge_that_brings_a_mended_fault_back_is_blamed(history, bisect):
    repo, ids = history.repo, history.grow(2, {1: LINK_BREAK, 2: undo(LINK_BREAK)})
    repo.branch("side", ids[1])
    repo.commit({"SIDE": "more\n"})
    repo.switch("main")
    repo.git("merge", "--quiet", "--no-commit", "side")
    merge = repo.commit(LINK_BREAK)
    answer = bisect(good=ids[2]).json
    assert answer["first_bad"] == merge
    assert ids[1][:12] in answer["notes"][0]


def test_real_builds_overrule_a_preflight_that_is_wrong(history, bisect, monkeypatch):
    ids = history.grow(8, {2: LINK_BREAK})
    real = probing.Prober.preflight
    monkeypatch.setattr(probing.Prober, "preflight", lambda self, commit, *rest: real(self, ids[0], *rest))
    answer = bisect().json
    assert answer["first_bad"] == ids[2]
    assert "builds alone" in answer["notes"][0]


def test_a_commit_whose_submodule_is_lost_is_stepped_over(history, bisect):
    repo, module = history.repo, '[submodule "lost"]\npath = lost\nurl = ./\n'
    repo.commit({".gitmodules": module})
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lost")
    repo.git("commit", "--quiet", "--message", "Add a submodule")
    lost, culprit = repo.head, repo.commit({".gitmodules": None, **LINK_BREAK})
    result = bisect()
    assert result.json["candidates"] == [lost, culprit]
    assert "submodule lost" in result.err
