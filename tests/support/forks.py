"""Small repositories in the shape of the forks, a package index in place of AMD's, and a matrix of them.

They follow the real projects' contracts (variables, folders, commands), and compile real HIP kernels in the image of
docker/hip.Dockerfile. None of their code is the real projects'.
"""

import functools
import json
import threading
import zipfile
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from pipeline.paths import shipped
from pipeline.store.digests import file_digest
from tests.support.fork_sources import AUDIO, GLOO, ROCM_SDK, TORCH, TRITON
from tests.support.repos import Repo

ROCM = "7.14.0"


def write_wheel(folder, name, version, files=None, metadata=()):
    """A pure wheel. `metadata` are further lines of its METADATA."""
    stem = f"{name.replace('-', '_')}-{version}"
    files = {
        **(files or {}),
        f"{stem}.dist-info/METADATA": "\n".join(
            ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *metadata, ""]
        ),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{stem}.dist-info/RECORD"])
    Path(folder).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel := Path(folder, f"{stem}-py3-none-any.whl"), "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return wheel


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def publish_rocm(folder, version, files=ROCM_SDK):
    extras, metadata = ("libraries", "devel", "device-gfx942"), []
    for extra in extras:
        write_wheel(folder / f"rocm-sdk-{extra}", f"rocm-sdk-{extra}", version)
        metadata += [f"Provides-Extra: {extra}", f'Requires-Dist: rocm-sdk-{extra}=={version}; extra == "{extra}"']
    write_wheel(folder / "rocm", "rocm", version, files, metadata)


@contextmanager
def rocm_index(folder):
    """Serves `rocm` and its extras on loopback, and gives the index's address."""
    publish_rocm(folder, ROCM)
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


class Forks:
    """The repositories, and one patch for torch: `scale-by-three`, of the commit `fix` on a side branch."""

    SCALE = "aten/src/ATen/native/Scale.cpp"

    def __init__(self, folder, index):
        self.folder, self.index = Path(folder), index
        self.torch = Repo(self.folder / "pytorch", TORCH)
        self.torch.add_submodule("third_party/gloo", Repo(self.folder / "gloo", GLOO), url="../gloo")
        self.audio = Repo(self.folder / "audio", AUDIO)
        self.triton = Repo(self.folder / "triton", TRITON)
        self.pin = self.torch.head
        self.fix = self.torch.aside(self.edit(self.SCALE, "* 2", "* 3"), "Scale by three")
        self.patch = self.torch.patch(self.fix, self.folder / "scale-by-three.patch")

    @staticmethod
    def edit(path, old, new):
        """For `Repo.commit`: one of torch's files with a change."""
        assert old in TORCH[path]
        return {path: TORCH[path].replace(old, new)}

    def moved(self, files, message="Change"):
        """A commit of torch, one past the pin."""
        return self.torch.aside(files, message, branch=f"moved-{len(self.torch.git('branch').splitlines())}")

    def document(self, torch=None):
        patch = {"name": "scale-by-three", "file": str(self.patch), "sha256": file_digest(self.patch)}
        return {
            "toolchains": {
                "hip": {
                    "dockerfile": str(shipped("docker") / "hip.Dockerfile"),
                    "rocm": {"index": self.index, "version": ROCM},
                }
            },
            "matrix": {"gpu": ["gfx94X-dcgpu"]},
            "components": {
                "triton": {"recipe": "triton", "source": _pinned(self.triton)},
                "torch": {
                    "recipe": "pytorch",
                    "source": _pinned(self.torch, torch or self.pin),
                    "needs": ["triton"],
                    "patches": [patch],
                },
                "audio": {
                    "recipe": "torch-extension",
                    "source": _pinned(self.audio),
                    "needs": ["torch"],
                    "expect": {"kernels": ["iir_kernel"]},
                },
            },
            "suites": {"gain": {"component": "audio", "files": ["test/**"], "tests": ["test"], "expect": 3}},
        }

    def matrix(self, torch=None, document=None):
        """Writes `document`, or the usual one with torch at that commit. Its name, and so its workspaces, stay."""
        path = self.folder / "small-forks.yaml"
        path.write_text(json.dumps(document or self.document(torch), indent=1))
        return path


def _pinned(repository, commit=None):
    return {"repository": str(repository), "commit": commit or repository.head}


@contextmanager
def small_forks(folder):
    with rocm_index(Path(folder, "index")) as index:
        yield Forks(folder, index)
