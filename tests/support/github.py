"""A fake of GitHub's API on loopback. Import the `github` fixture, fill it in, and call the product."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import pytest


@dataclass
class Reply:
    body: object = b""  # bytes as they are; anything else as JSON
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    query: dict
    headers: object
    method: str = "GET"
    body: object = None


class Server(ThreadingHTTPServer):
    """`routes` maps a path to a Reply, a body, or a function from a Request to either. The rest is 404."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes = {}
        self.requests = []
        self.first = []  # replies to give before any route is consulted


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = urlsplit(self.path)
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        request = Request(unquote(parts.path), dict(parse_qsl(parts.query)), self.headers, self.command, sent)
        self.server.requests.append(request)
        routes = {path.lower(): reply for path, reply in self.server.routes.items()}
        missing = Reply({"message": "Not Found"}, 404)
        reply = self.server.first.pop(0) if self.server.first else routes.get(request.path.lower(), missing)
        reply = reply(request) if callable(reply) else reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(body)} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def do_PATCH(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class FakeGitHub:
    """Repositories are named `owner/name`. Downloads redirect to `storage`, another origin, as GitHub's do."""

    PAGE = 2  # so that every listing of three needs paging

    def __init__(self, api, storage):
        self.api, self.storage = api, storage
        self._runs = {}

    def listing(self, path, items, key=None, keep=lambda item, query: True, **rest):
        def page(request):
            kept, number = [item for item in items if keep(item, request.query)], int(request.query.get("page", 1))
            shown = kept[(number - 1) * self.PAGE : number * self.PAGE]
            link = f'<{self.api.url}{path}?{urlencode(request.query | {"page": number + 1})}>; rel="next"'
            more = {"Link": link} if number * self.PAGE < len(kept) else {}
            return Reply({key: shown, "total_count": len(kept), **rest} if key else shown, headers=more)

        self.api.routes[path] = page

    def download(self, path, content):
        self.storage.routes[path] = content
        self.api.routes[path] = Reply(status=302, headers={"Location": f"{self.storage.url}{path}?sig=signature"})

    def commit(self, repository, sha, message="A change", refs=()):
        for ref in (sha, *refs):
            self.api.routes[f"/repos/{repository}/commits/{ref}"] = _commit(sha, message)

    def file(self, repository, path, ref, content):
        route = f"/repos/{repository}/contents/{path}"
        others = self.api.routes.get(route, lambda _: Reply(status=404))
        self.api.routes[route] = lambda request: content if request.query.get("ref") == ref else others(request)

    def compare(self, repository, base, head, status, commits=()):
        """`commits` are pairs of id and message."""
        listed = [_commit(*commit) for commit in commits]
        self.listing(f"/repos/{repository}/compare/{base}...{head}", listed, "commits", status=status)

    def pull_request(self, repository, number, commits, *, title="A change", state="closed", merged_as=None, events=()):
        """`events` are (kind, commit id, message), each on the branch `main`; see `landing` and `revert`."""
        repo = {"default_branch": "main", "full_name": repository}
        self.api.routes[f"/repos/{repository}/pulls/{number}"] = {
            "number": number,
            "title": title,
            "html_url": f"https://github.com/{repository}/pull/{number}",
            "state": state,
            "merged": bool(merged_as),
            "merge_commit_sha": merged_as or "f" * 40,  # GitHub's trial merge
            "head": {"sha": commits[-1]},
            "base": {"sha": "0" * 40, "ref": "main", "repo": repo},
        }
        self.listing(f"/repos/{repository}/pulls/{number}/commits", [_commit(sha, title) for sha in commits])
        listed = [{"event": "labeled", "commit_id": None, "commit_url": None}]
        for kind, sha, message in events:
            url = f"{self.api.url}/repos/{repository}/commits/{sha}"
            listed.append({"event": kind, "commit_id": sha, "commit_url": url})
            self.commit(repository, sha, message)
            self.compare(repository, sha, "main", "ahead")
        self.listing(f"/repos/{repository}/issues/{number}/events", listed)

    def comments(self, repository, number, *, may_write=True):
        """Returns the live list of a pull request's comments. The token is a workflow's, which is no user's."""
        comments, path = [], f"/repos/{repository}/issues/{number}/comments"
        self.listing(path, comments)
        listing, refusal = self.api.routes[path], Reply({"message": "Resource not accessible by integration"}, 403)

        def write(request, comment=None):
            if not may_write:
                return refusal
            if len(request.body["body"]) > 65_536:
                return Reply({"message": "Validation Failed"}, 422)
            if comment is None:
                url = f"https://github.com/{repository}/pull/{number}#issuecomment-{len(comments)}"
                user = {"login": "github-actions[bot]", "type": "Bot"}
                comments.append(comment := {"id": len(comments), "html_url": url, "user": user})
                self.api.routes[f"/repos/{repository}/issues/comments/{comment['id']}"] = partial(
                    write, comment=comment
                )
            comment["body"] = request.body["body"]
            return comment

        self.api.routes[path] = lambda request: write(request) if request.method == "POST" else listing(request)
        self.api.routes["/user"] = refusal
        return comments

    def run(self, repository, run_id, *, workflow="build.yml", logs=None, artifacts=None, **fields):
        """Later runs are newer. `logs` is a zip's bytes; `artifacts` maps names to zips' bytes. Returns its URL."""
        url, actions = f"https://github.com/{repository}/actions/runs/{run_id}", f"/repos/{repository}/actions"
        run = {"id": run_id, "html_url": url, "head_sha": "0" * 40, "head_branch": "main", "event": "push"}
        runs = self._runs.setdefault((repository, workflow), [])
        runs.insert(0, run | {"conclusion": "success"} | fields)
        self.listing(f"{actions}/workflows/{workflow}/runs", runs, "workflow_runs", _run_matches)
        if logs is not None:
            self.download(f"{actions}/runs/{run_id}/logs", logs)
        kept = {"created_at": fields.get("updated_at", "2026-01-01T00:00:00Z"), "expired": False}
        listed = [{"id": run_id * 100 + index, "name": name, **kept} for index, name in enumerate(artifacts or {})]
        self.listing(f"{actions}/runs/{run_id}/artifacts", listed, "artifacts", _artifact_matches)
        for artifact in listed:
            self.download(f"{actions}/artifacts/{artifact['id']}/zip", artifacts[artifact["name"]])
        return url


def _commit(sha, message):
    return {"sha": sha, "commit": {"message": message}, "parents": [{}]}


def _run_matches(run, query):
    return all(
        query.get(key, run[own]) == run[own] for key, own in (("branch", "head_branch"), ("status", "conclusion"))
    )


def _artifact_matches(artifact, query):
    return query.get("name", artifact["name"]) == artifact["name"]


def landing(repository, number, sha, kind="closed"):
    """The event of PyTorch's bot landing a pull request."""
    return kind, sha, f"A change (#{number})\n\nPull Request resolved: https://github.com/{repository}/pull/{number}\n"


def revert(sha, reverted):
    return "referenced", sha, f'Revert "A change"\n\nThis reverts commit {reverted}.\n'


@pytest.fixture
def github(monkeypatch):
    """Its `pauses` are the waits that the client would have made."""
    with serving() as api, serving() as storage:
        fake = FakeGitHub(api, storage)
        fake.pauses = []
        monkeypatch.setenv("GITHUB_API_URL", api.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("pipeline.sources.github_api.pause", fake.pauses.append)
        yield fake
