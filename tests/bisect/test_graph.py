"""`git bisect` on the shape of a history, with verdicts that need no build."""

import random

import pytest

from pipeline.bisect.graph import CommitGraph, narrow


def random_graph(rng, size):
    parents = {}
    for number in range(1, size + 1):
        merged = [f"c{rng.randrange(number - 1)}"] if number > 1 and rng.random() < 0.4 else []
        parents[f"c{number}"] = rng.sample([f"c{number - 1}", *merged], 1 + len(merged))
        if rng.random() < 0.3:  # a branch that forked earlier, perhaps before the good end
            parents[f"s{number}"] = [rng.choice(["older", f"c{rng.randrange(number)}"])]
            parents[f"c{number}"] = [*parents.pop(f"c{number}"), f"s{number}"]
    return CommitGraph("c0", f"c{size}", parents, {})


def with_descendants(graph, commit):
    found = {commit}
    for other, parents in graph.parents.items():
        if found.intersection(parents):
            found.add(other)
    return found


@pytest.mark.parametrize("seed", range(8))
def test_the_culprit_is_always_a_candidate(tmp_path, seed):
    rng = random.Random(seed)
    graph = random_graph(rng, rng.randrange(1, 30))
    culprit = rng.choice(list(graph.parents))
    bad = with_descendants(graph, culprit)
    broken = {commit for commit in graph.parents if seed % 2 and rng.random() < 0.3} - {graph.bad}

    candidates = narrow(graph, tmp_path, lambda c, _: "skip" if c in broken else "bad" if c in bad else "good")

    assert culprit in candidates
    assert set(candidates[:-1]) <= broken
    assert candidates[-1] in bad - broken


def test_twenty_thousand_commits_take_fifteen_questions(tmp_path):
    graph = CommitGraph("0", "20000", {str(number): [str(number - 1)] for number in range(1, 20001)}, {})
    asked = []

    def judge(commit, left):
        asked.append(commit)
        return "bad" if int(commit) >= 12345 else "good"

    assert narrow(graph, tmp_path, judge) == ["12345"]
    assert len(asked) <= 15


def test_one_line_takes_a_second_parent_where_only_that_leads_to_good():
    parents = {"theirs": ["older"], "ours": ["good"], "merge": ["theirs", "ours"], "bad": ["merge"]}
    line = CommitGraph("good", "bad", parents, {}).one_line()
    assert line.parents == {"ours": ["good"], "merge": ["ours"], "bad": ["merge"]}
