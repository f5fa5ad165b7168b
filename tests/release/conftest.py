import functools
import threading
from contextlib import ExitStack
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def serve():
    """Serves a folder on loopback, as any static host would. `serve.asked` has the paths that were asked for."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            start.asked.append(self.path)

    def start(folder):
        handler = functools.partial(Handler, directory=folder)
        server = servers.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    start.asked = []
    with ExitStack() as servers:
        yield start
