"""The small project, built by a whole `rocm-pipeline build` in a process of its own, with a step that can be held."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from pipeline.executors.engine import OWNER_LABEL, connect
from pipeline.paths import CACHE_VARIABLE, shipped
from tests.conftest import Result
from tests.support.project import Project
from tests.support.repos import write_files
from tests.support.runs import outcome
from tests.support.steps import wait_for

EXECUTORS = ["host", pytest.param("docker", marks=pytest.mark.docker)]
HOST_OR_SLOW = ["host", pytest.param("docker", marks=[pytest.mark.docker, pytest.mark.slow])]

# Runs after the link. Its orders are in the compiler cache's folder, which every build sees and no cache key covers.
_GATE = """\
[ -e "$CCACHE_DIR/order" ] || exit 0
touch "$CCACHE_DIR/held"
for _ in $(seq 20000); do # not for ever, in case the test dies
  case $(cat "$CCACHE_DIR/order" 2>/dev/null) in
    wait) ;;
    litter) for _ in $(seq 20000); do touch "$1/litter"; echo >libmeter.so; sleep 0.02; done 2>/dev/null ;;
    eat) exec python3 -c 'b"x" * 2**30' ;;
    fill) exec dd if=/dev/zero of=filler bs=1M count=64 ;;
    *) exit 0 ;;
  esac
  sleep 0.05
done
"""
_CMAKE = """\
option(GATED "" ON)
if(GATED)
  add_custom_target(gate ALL sh ${CMAKE_SOURCE_DIR}/gate.sh ${CMAKE_INSTALL_PREFIX} DEPENDS meter VERBATIM)
endif()
"""
# Stands in for the hipify of a torch wheel.
_HIPIFY = """\
from pathlib import Path
def matched_files_iter(*_, **__): return []
def hipify(project_directory, is_pytorch_extension, **_):
    if is_pytorch_extension:
        Path(project_directory, "first/offset.h").write_text("#define OFFSET 1\\n")
        {then}
    else:
        Path(project_directory, "translated.h").write_text("#define HIP 1\\n")
    return dict()
"""


class Rig:
    def __init__(self, root, executor="host"):
        self.root, self.executor = root, executor
        self.cache, self.out = root / "cache", root / "run"
        self.project = Project(root / "checkout")
        self.project.write("gate.sh", _GATE)
        self.project.edit("CMakeLists.txt", "install(", _CMAKE + "install(")
        self.project.toolchain["compiler_cache"] = {"tool": "ccache"}
        if executor == "docker":
            self.project.toolchain.clear()
            self.project.toolchain["dockerfile"] = str(shipped("docker") / "hip.Dockerfile")
        self.env, self.prefix, self.cwd, self.matrix = {}, [], root, None
        self.started = []

    def add_a_cell_before(self):
        """One that is finished by the time the other is held."""
        self.project.matrix["matrix"]["flavour"] = ["first", "second"]
        self.project.matrix["cells"] = [{"when": {"flavour": "first"}, "options": {"GATED": "OFF"}}]

    def add_hipify(self, then="pass"):
        """`then` is a line of Python that ends the project's translation."""
        translator = _HIPIFY.format(then=then)
        files = {"torch/include/c10/cuda/stream.h": "", "torch/utils/hipify/hipify_python.py": translator}
        write_files(self.project.root / "torch", files)
        matrix, headers = self.project.matrix, {"recipe": "torch-headers", "source": {"path": "torch"}}
        matrix["matrix"] = {"gpu": ["gfx942"]}
        matrix["components"] = {"torch": headers, **matrix["components"]}
        self.project.component |= {"needs": ["torch"], "expect": {"targets": False}}

    def start(self, *words):
        """Without `words`, the build."""
        self.matrix = self.matrix or self.project.file
        words = words or ("build", self.matrix, "--jobs", "1", *(("--out", self.out) if self.out else ()))
        streams = [tempfile.TemporaryFile("w+", encoding="utf-8") for _ in range(2)]  # noqa: SIM115
        process = subprocess.Popen(
            [*self.prefix, sys.executable, "-m", "pipeline", *map(str, words), "--json"],
            cwd=self.cwd,
            env={**os.environ, CACHE_VARIABLE: str(self.cache), "no_proxy": "127.0.0.1", **self.env},
            stdout=streams[0],
            stderr=streams[1],
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's `&` has it ignored
        )
        process.streams = streams
        self.started.append(process)
        return process

    def finish(self, process, seconds=600):
        """Also checks that it left no traceback, container or process."""
        status = process.wait(seconds)
        for stream in process.streams:
            stream.seek(0)
        result = Result(status, *(stream.read() for stream in process.streams))
        assert "Traceback" not in result.err, result.err
        # What `kill -9` or a cut line leaves takes a moment to notice it.
        wait_for(lambda: not self.containers(process) and not self.strays(), 30)
        return result

    def run(self, *words):
        return self.finish(self.start(*words))

    def passes(self):
        result = self.run()
        assert result.status == 0, result.err
        return result.json

    def outcome(self):
        return outcome(self.passes())

    @property
    def record(self):
        return json.loads((self.out / "run.json").read_text())

    def order(self, word):
        (self.cache / "ccache").mkdir(parents=True, exist_ok=True)
        (self.cache / "ccache" / "draft").write_text(word)
        (self.cache / "ccache" / "draft").replace(self.cache / "ccache" / "order")

    def held(self, order="wait"):
        """Starts the build, and returns when it has linked and is in the gate."""
        self.order(order)
        process, mark = self.start(), self.cache / "ccache" / "held"
        wait_for(lambda: mark.exists() or process.poll() is not None, 600)
        assert mark.exists(), self.finish(process).err
        mark.unlink()
        return process

    def release(self):
        (self.cache / "ccache" / "order").unlink()

    def containers(self, process):
        if self.executor == "host":
            return []
        listed = connect().api.containers(all=True, filters={"label": OWNER_LABEL})
        return [found["Id"] for found in listed if found["Labels"][OWNER_LABEL].startswith(f"{process.pid}:")]

    def strays(self):
        """The processes that work in the cache while none of our commands runs."""
        if any(process.poll() is None for process in self.started):
            return []
        running = psutil.process_iter(["cwd"])
        return [process for process in running if Path(process.info["cwd"] or "/").is_relative_to(self.cache)]

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
            for stream in process.streams:
                stream.close()
        for process in self.strays():
            with suppress(psutil.Error):
                process.kill()
