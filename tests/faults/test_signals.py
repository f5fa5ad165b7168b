"""Ctrl-C, SIGTERM and `kill -9`."""

import os
import random
import signal
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.faults.rig import EXECUTORS, HOST_OR_SLOW
from tests.support.runs import artifacts, stages, verdicts
from tests.support.steps import wait_for

MOMENTS = ("", "configure meter", "build meter", "install meter", "audit meter", "test unit")


def said(process):
    return os.pread(process.streams[1].fileno(), 1 << 20, 0).decode()


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_kill_9_at_random_moments(rig, undisturbed, seed):
    """Each moment counts from a line of progress, so that a slow machine spreads them as a quick one does."""
    chance = random.Random(f"{rig.executor} {seed}")
    for moment in sorted(chance.sample(MOMENTS, 3), key=MOMENTS.index):
        process = rig.start()
        wait_for(lambda: rig.cache.exists() and (moment in said(process) or process.poll() is not None), 600)  # noqa: B023
        time.sleep(chance.uniform(0, 0.2))
        process.kill()
        assert rig.finish(process).status in (0, -signal.SIGKILL)
        if (rig.out / "run.json").exists() and rig.record["verdict"] != "incomplete":
            assert (rig.record["verdict"], artifacts(rig.record)) == ("passed", undisturbed[1])
    assert rig.outcome() == undisturbed


@pytest.mark.parametrize("executor", HOST_OR_SLOW)
def test_a_silent_step_does_not_outlive_kill_9_to_spoil_the_next_run(rig, undisturbed):
    process = rig.held("litter")
    wait_for(lambda: any(rig.cache.glob("work/*/out/litter")))
    process.kill()
    process.wait()
    assert (rig.record["verdict"], verdicts(rig.record)) == ("incomplete", {"linux-cpu": "incomplete"})
    rig.release()
    assert rig.outcome() == undisturbed
    rig.finish(process)
    assert rig.record["cells"][0]["components"][0]["compiler_cache"] == {"hits": 2, "misses": 0}


@pytest.mark.parametrize(
    ("executor", "number"),
    [
        ("host", signal.SIGINT),
        pytest.param("docker", signal.SIGTERM, marks=pytest.mark.docker),
        pytest.param("host", signal.SIGTERM, marks=pytest.mark.slow),
        pytest.param("docker", signal.SIGINT, marks=[pytest.mark.docker, pytest.mark.slow]),
    ],
)
def test_an_interrupt_keeps_finished_cells_and_compiled_files(rig, undisturbed, number):
    rig.add_a_cell_before()
    process = rig.held()
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # a terminal tells the whole group
    process.wait(60)
    assert rig.containers(process) == []
    result = rig.finish(process)
    assert (result.status, "interrupted" in result.err) == (130, True)
    assert result.json["error"]["message"].startswith("interrupted")
    assert (rig.record["verdict"], list(verdicts(rig.record).values())) == ("incomplete", ["passed", "incomplete"])
    assert rig.run("report", rig.out).status == 4

    rig.release()
    record = rig.passes()
    assert list(artifacts(record).values()) == [*undisturbed[1].values()] * 2
    assert (stages(record, 0)["build"]["reused"], record["cells"][0]["suites"][0]["reused"]) == (True, True)
    assert "level.c" not in (rig.out / "cells/linux-cpu-flavoursecond/meter/logs/build.log").read_text()


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_a_test_that_is_broken_off_does_not_leave_the_old_pass_standing(rig, number):
    hold, held = rig.root / "hold", rig.root / "held"
    script = f"import os, time\nwhile os.path.exists({str(hold)!r}): open({str(held)!r}, 'w'); time.sleep(0.05)\n"
    rig.project.write("tests/conftest.py", script)
    rig.passes()
    hold.touch()
    process = rig.start("test", rig.out)
    wait_for(held.exists, 600)
    process.send_signal(number)
    rig.finish(process)
    assert (rig.record["verdict"], rig.record["cells"][0]["not_run"][0]["reason"]) == (
        "incomplete",
        "the run was interrupted",
    )
    hold.unlink()
    assert rig.run("test", rig.out).status == 0


def test_an_interrupt_does_not_wait_for_a_download(rig):
    def endless(handler):
        handler.send_response(200)
        handler.end_headers()
        with suppress(OSError):
            while True:
                handler.wfile.write(bytes(1 << 16))
                time.sleep(0.05)

    class Handler(BaseHTTPRequestHandler):
        do_GET = endless

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rig.project.component["source"] = {"url": f"http://127.0.0.1:{server.server_port}/a.tar", "sha256": "1" * 64}
        process = rig.start()
        wait_for(lambda: any(rig.cache.glob("entries/*.draft/files/a.tar")), 120)
        process.terminate()
        assert rig.finish(process, 60).status == 130
        server.shutdown()
    assert list(rig.cache.glob("entries/*")) == []


@pytest.mark.parametrize("executor", ["host", pytest.param("docker", marks=[pytest.mark.docker, pytest.mark.slow])])
def test_after_a_step_that_hung_the_same_command_ends_as_undisturbed(rig, undisturbed):
    rig.project.component["timeout"] = "8s"
    result = rig.finish(rig.held())
    assert (result.status, result.json["findings"][0]["rule"]) == (1, "time-limit")
    rig.release()
    assert rig.outcome() == undisturbed
