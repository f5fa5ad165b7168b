"""The supervisor kills only inside its own container. These tests replace its kill with an echo."""

import subprocess

import pytest

from pipeline.executors.container import SUPERVISOR

NAME = "rocm-pipeline-0123456789ab"


def harmless():
    script = SUPERVISOR.replace("kill -9 -1", "echo would-signal").replace("mkdir", ":")
    assert "kill -" not in script and "would-signal" in script
    return script


@pytest.mark.parametrize("name", [NAME, "", "sh", "/", "*"])
def test_outside_a_container_it_refuses(name):
    done = subprocess.run(["/bin/sh", "-c", harmless(), name], input="\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "no PID namespace of its own" in done.stderr
