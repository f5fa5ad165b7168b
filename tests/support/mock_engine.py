"""A mock Docker engine on loopback. It records what it is asked, and refuses what moby would, but starts nothing."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

NOT_STARTED = "the mock engine starts no container"
_USERNS = "cannot share the host's network namespace when user namespaces are enabled"


class MockEngine(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"tcp://127.0.0.1:{self.server_port}"
        self.version = {"Version": "28.2.2", "ApiVersion": "1.50", "Os": "linux", "Arch": "amd64"}
        self.info = {
            "OperatingSystem": "Ubuntu 24.04.2 LTS",
            "KernelVersion": "6.8.0-60-generic",
            "DockerRootDir": "/var/lib/docker",
            "SecurityOptions": ["name=apparmor", "name=seccomp,profile=builtin", "name=cgroupns"],
            "NCPU": 64,
            "MemTotal": 100 * 2**30,
            "MemoryLimit": True,
            "PidsLimit": True,
        }
        self.visible = [Path("/")]  # the folders that it shares with the caller
        self.images, self.registry = set(), set()
        self.created, self.builds, self.pushes = [], [], []

    def answer(self, method, path, query, body):
        match method, path.strip("/").split("/"):
            case "GET", ["version"]:
                return 200, self.version
            case "GET", ["info"]:
                return 200, self.info
            case "POST", ["auth"]:
                return 200, {"Status": "Login Succeeded"}
            case "GET", ["containers", "json"]:
                return 200, []
            case "GET", ["images", *name, "json"] if (name := "/".join(name)) in self.images:
                return 200, {"Id": name, "Config": {}}
            case "GET", ["distribution", *name, "json"] if "/".join(name) in self.registry:
                return 200, {"Descriptor": {}}
            case "POST", ["images", "create"]:
                name = f"{query.get('fromImage') or query['repo']}:{query['tag']}"
                if "fromImage" in query and name not in self.registry:
                    return 404, {"message": "manifest unknown"}
                self.images.add(name)
                return 200, {"status": "done"}
            case "POST", ["images", *_, "tag"]:
                self.images.add(f"{query['repo']}:{query['tag']}")
                return 201, {}
            case "POST", ["images", *name, "push"]:
                self.pushes.append("/".join(name))
                return 200, {"error": "denied: requested access to the resource is denied"}
            case "DELETE", ["images", *name]:
                self.images.discard("/".join(name))
                return 200, []
            case "POST", ["build"]:
                self.builds.append(query)
                if self._remaps and query.get("networkmode") == "host":
                    return 200, {"error": _USERNS}
                self.images.add(query["t"])
                return 200, {"stream": "Successfully built\n"}
            case "POST", ["containers", "create"]:
                return self._create(json.loads(body))
            case "POST", ["containers", *_]:
                return 500, {"message": NOT_STARTED}
        return 404, {"message": "no such object"}

    @property
    def _remaps(self):
        return "name=userns" in self.info["SecurityOptions"]

    def _create(self, request):
        config = request["HostConfig"]
        if self._remaps and config["NetworkMode"] == "host" and config.get("UsernsMode") != "host":
            return 400, {"message": _USERNS}
        for source in (mount["Source"] for mount in config["Mounts"]):
            if not any(map(Path(source).is_relative_to, self.visible)):
                reason = f"bind source path does not exist: {source}"
                return 400, {"message": f'invalid mount config for type "bind": {reason}'}
        self.created.append(request)
        return 201, {"Id": "0" * 64}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = re.sub(r"^/v[\d.]+", "", unquote(url.path))
        status, answer = self.server.answer(self.command, path, dict(parse_qsl(url.query)), body)
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data))

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def mock_engine():
    with MockEngine() as engine:
        threading.Thread(target=engine.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield engine
        finally:
            engine.shutdown()
