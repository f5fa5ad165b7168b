import socket
import time
import zipfile

import pytest

from pipeline.errors import BadInput, MachineError
from pipeline.sources import github as client
from pipeline.sources.addresses import Address
from tests.support.github import Reply, Request, landing, revert

SLUG = "pytorch/pytorch"
URL = f"https://github.com/{SLUG}"
A, B, C, D, E = (letter * 40 for letter in "abcde")
TOKEN = "made-up-token"


@pytest.fixture
def token(monkeypatch):
    monkeypatch.setenv("GH_TOKEN", TOKEN + "\n")


@pytest.mark.parametrize(
    "url",
    [URL, URL + ".git/", "git@github.com:PyTorch/pytorch.git", "ssh://git@github.com/pytorch/pytorch", SLUG],
)
def test_any_spelling_of_a_repository_resolves(github, url):
    github.commit(SLUG, A, refs=["release/2.11"])
    assert client.resolve_ref(url, "release/2.11") == A
    assert "Authorization" not in github.api.requests[0].headers


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("https://me:secret@git.example/a/b/c.git", ("git.example", "a/b", "c")),
        ("https://github.com/ROCm/../someone/audio", ("github.com", "someone", "audio")),
        ("C:\\src\\audio", ("", "c:/src", "audio")),
        ("https://index.example/", ("index.example", "", "")),
        ("file:///src/audio/.git", ("", "src", "audio")),
    ],
)
def test_addresses(url, parts):
    assert Address.of(url) == Address(*parts)


def test_what_is_missing_or_elsewhere_is_bad_input(github):
    with pytest.raises(BadInput, match=r"'nope' of pytorch/pytorch is not on"):
        client.resolve_ref(URL, "nope")
    with pytest.raises(BadInput, match=r"^git\.example/a/b is not a GitHub repository"):
        client.resolve_ref("https://me:secret@git.example/a/b", "main")


def test_files_and_paged_comparisons(github):
    github.file(SLUG, "a b/pin.txt", A, b"old")
    github.file(SLUG, "a b/pin.txt", B, b"new")
    github.compare(SLUG, A, D, "ahead", [(B, "one\n\nbody"), (C, "two"), (D, "three")])
    assert client.file_contents(URL, "a b/pin.txt", A) == b"old"
    assert [commit.subject for commit in client.compare(URL, A, D).commits] == ["one", "two", "three"]


@pytest.mark.parametrize(
    ("given", "state", "landed_as"),
    [
        ({"state": "open"}, "open", None),
        ({}, "closed", None),
        ({"events": [("closed", A, "Another way\n\nCloses #7")]}, "closed", None),
        ({"events": [landing(SLUG, 70, A, "referenced")]}, "closed", None),
        ({"merged_as": A}, "landed", A),
        ({"merged_as": A, "events": [revert(B, A)]}, "reverted", None),
        ({"merged_as": A, "events": [revert(B, A), revert(C, B)]}, "landed", C),
        ({"events": [landing(SLUG, 7, A, "referenced"), landing(SLUG, 7, A)]}, "landed", A),
        ({"state": "open", "events": [landing(SLUG, 7, A), revert(B, A)]}, "reverted", None),
        ({"events": [landing(SLUG, 7, A), revert(B, A), landing(SLUG, 7, C)]}, "landed", C),
    ],
)
def test_how_a_pull_request_landed(github, given, state, landed_as):
    github.pull_request(SLUG, 7, [C, D, E], **given)
    pull = client.pull_request(URL, 7)
    assert (pull.state, pull.landed_as, pull.commits, pull.url) == (state, landed_as, (C, D, E), f"{URL}/pull/7")


def test_picks_and_reverts_on_other_branches_do_not_count(github):
    github.pull_request(SLUG, 7, [E], events=[landing(SLUG, 7, D, "referenced"), landing(SLUG, 7, A), revert(B, A)])
    for commit in (D, B):
        github.compare(SLUG, commit, "main", "diverged")
    pull = client.pull_request(URL, 7)
    assert (pull.landed_as, pull.landings, pull.reverts) == (A, (A,), ())


def test_the_token_stays_with_the_api(github, token, tmp_path):
    url = github.run(SLUG, 5, logs=b"zip")
    assert client.download_run_logs(url + "?pr=3", tmp_path).read_bytes() == b"zip"
    github.storage.routes["/more"] = {"workflow_runs": []}
    github.api.first = [Reply({"workflow_runs": []}, headers={"Link": f'<{github.storage.url}/more>; rel="next"'})]
    assert client.last_successful_run(URL, "build.yml", "main") is None
    assert [r.headers["Authorization"] for r in github.api.requests] == [f"Bearer {TOKEN}"] * 2
    assert [r.headers["Authorization"] for r in github.storage.requests] == [None] * 2


def test_a_jobs_log_comes_as_a_zip(github, tmp_path):
    github.download(f"/repos/{SLUG}/actions/jobs/9/logs", b"error: x\n")
    with zipfile.ZipFile(client.download_run_logs(f"{URL}/actions/runs/5/job/9#step:1", tmp_path / "l.zip")) as logs:
        assert logs.read("job-9.txt") == b"error: x\n"


def test_the_last_successful_run_and_its_artifact(github, tmp_path):
    github.run(SLUG, 1)
    github.run(SLUG, 2, artifacts={"other": b"no", "run": b"yes"})
    github.run(SLUG, 3, conclusion="failure")
    github.run(SLUG, 4, head_branch="topic")
    github.run(SLUG, 5, event="pull_request")
    run = client.last_successful_run(URL, "build.yml", "main")
    assert client.download_artifact(URL, run.id, "run", tmp_path / "a.zip").read_bytes() == b"yes"
    with pytest.raises(BadInput, match="no artifact 'wheels'"):
        client.download_artifact(URL, run.id, "wheels", tmp_path / "b.zip")


def test_faults_and_short_limits_are_waited_out(github):
    github.commit(SLUG, A, refs=["main"])
    github.api.first = [
        Reply(status=502),
        Reply(status=403, headers={"Retry-After": 7}),
        Reply({"message": "You have exceeded a secondary rate limit"}, 403),
    ]
    assert client.resolve_ref(URL, "main") == A
    assert github.pauses == [0.5, 7, 60]


def test_waits_are_bounded(github):
    github.api.first = [
        Reply(status=403, headers={"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 900})
    ]
    with pytest.raises(MachineError, match=r"rate limit.*set GITHUB_TOKEN"):
        client.resolve_ref(URL, "main")
    github.api.first = [Reply(status=429)] * 5
    with pytest.raises(MachineError, match="rate limit"):
        client.resolve_ref(URL, "main")
    assert github.pauses == [60, 60]


def test_a_download_cut_short_leaves_nothing_and_shows_no_secret(github, token, tmp_path):
    url = github.run(SLUG, 5, logs=Reply(b"half", headers={"Content-Length": 8}))
    with pytest.raises(MachineError, match="could not get the log of run 5") as raised:
        client.download_run_logs(url, tmp_path)
    assert not list(tmp_path.iterdir())
    assert TOKEN not in str(raised.value) and "signature" not in str(raised.value)


@pytest.mark.parametrize(
    ("status", "kind", "words"), [(401, MachineError, "token is valid"), (410, BadInput, "expired")]
)
def test_refusals_name_their_cause(github, token, tmp_path, status, kind, words):
    github.api.first = [Reply(status=status)]
    with pytest.raises(kind, match=words):
        client.download_run_logs(f"{URL}/actions/runs/5", tmp_path)


def test_an_api_out_of_reach(github, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(MachineError, match=r"from 127\.0\.0\.1:\d+ \(ConnectionError\)"):
            client.resolve_ref(URL, "main")


def test_a_server_that_asks_for_a_wait_gets_it(github):
    github.commit(SLUG, A, refs=["main"])
    github.api.first = [Reply(status=503, headers={"Retry-After": 30}), *[Reply(status=502)] * 5]
    assert client.resolve_ref(URL, "main") == A
    assert (github.pauses[0], sum(github.pauses[1:])) == (30, 20)


def test_a_landing_is_checked_without_a_diff_of_all_that_came_since(github):
    github.pull_request(SLUG, 7, [E], events=[landing(SLUG, 7, A)])
    github.api.routes[f"/repos/{SLUG}/compare/{A}...main"] = Reply(status=500)
    github.compare(SLUG, "main", A, "behind")
    assert client.pull_request(URL, 7).landed_as == A


def test_upstreams_commit_with_the_same_number_is_no_landing(github):
    github.pull_request(SLUG, 7, [E], state="open", events=[landing("up/stream", 7, A, "referenced")])
    assert client.pull_request(URL, 7).state == "open"


@pytest.mark.parametrize("recent", [200, 1])
def test_a_stale_filtered_list_hides_no_good_run(github, monkeypatch, recent):
    monkeypatch.setattr(client, "RECENT_RUNS", recent)
    github.run(SLUG, 1)
    stale = github.api.routes[path := f"/repos/{SLUG}/actions/workflows/build.yml/runs"]
    old = stale(Request(path, {}, {}))
    github.run(SLUG, 3)
    fresh = github.api.routes[path]
    github.api.routes[path] = lambda request: old if "status" in request.query else fresh(request)
    assert [run.id for run in client.successful_runs(URL, "build.yml", "main")] == [3, 1]
