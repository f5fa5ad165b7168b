"""Two runners with empty caches share the real ccache's remote storage, by the settings that docs/actions.md gives."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.actions.player import Player, commit
from tests.support.project import Project

TOKEN = "token-of-the-store"


class Store(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        allowed = self.headers["Authorization"] == f"Bearer {TOKEN}"
        if allowed and self.command == "PUT":
            self.server.files[self.path] = sent
        body = self.server.files.get(self.path, b"") if allowed and self.command == "GET" else b""
        self.send_response(403 if not allowed else 200 if self.path in self.server.files else 404)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def store():
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.files = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/cache|bearer-token={TOKEN}"
        server.shutdown()


def test_a_second_runner_compiles_nothing_and_the_token_is_kept_out_of_everything(tmp_path, store):
    project = Project(tmp_path / "repository")
    del project.matrix["suites"]
    project.toolchain["compiler_cache"] = {"tool": "ccache", "network": True, "pass_env": ["CCACHE_REMOTE_STORAGE"]}
    project.toolchain["compiler_cache"]["env"] = {"CCACHE_BASEDIR": "${src}"}  # these runners' paths differ
    inputs = {"matrix": project.file.name, "baseline": "none", "reuse": False, "history": False}
    commit(project.root)
    secrets = {"build-env": f"OTHER=a b\r\n\r\nCCACHE_REMOTE_STORAGE={store}\r\n"}
    player = Player(tmp_path, project.root).play("build.yml", inputs, secrets, only=["plan"])

    counts = []
    for _ in range(2):
        job = player.play("build.yml", inputs, secrets, only=["build"]).jobs[-1]
        assert job.result == "success", job.log
        counts.append(player.record("rocm.job.0.0.0")["cells"][0]["components"][0]["compiler_cache"])
        assert not any(TOKEN.encode() in content for content in player.members("rocm.job.0.0.0").values())
    assert counts == [{"hits": 0, "misses": 2}, {"hits": 2, "misses": 0}]

    assert player.play("build.yml", inputs, {"build-env": TOKEN}, only=["build"]).jobs[-1].result == "failure"
    assert "must be NAME=VALUE" in player.log and TOKEN not in player.log
