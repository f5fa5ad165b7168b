"""What befalls a container, or the line to the engine, in the middle of a build."""

import pytest

from pipeline.executors.engine import connect
from tests.support.engine import relay
from tests.support.runs import outcome, stages

pytestmark = [pytest.mark.docker, pytest.mark.parametrize("executor", ["docker"])]


def reasons(record):
    return " ".join(entry["reason"] for entry in record["cells"][-1]["not_run"])


def test_a_container_is_killed(rig, undisturbed):
    process = rig.held()
    connect().api.kill(*rig.containers(process))
    result = rig.finish(process)
    assert (result.status, result.json["verdict"], result.json["findings"]) == (3, "incomplete", [])
    assert "step 'build' was killed from outside" in reasons(result.json)
    rig.release()
    assert rig.outcome() == undisturbed


def test_a_step_runs_out_of_memory(rig, undisturbed):
    process = rig.held()
    connect().api.update_container(*rig.containers(process), mem_limit="128m", memswap_limit="128m")
    rig.order("eat")
    result = rig.finish(process)
    assert (result.status, result.json["verdict"], result.json["findings"]) == (3, "incomplete", [])
    assert "ran out of memory; raise the component's 'memory_per_job'" in reasons(result.json)
    starved = rig.out.rename(rig.root / "starved")

    rig.release()
    record = rig.run("build", rig.matrix, "--out", rig.out, "--baseline", starved).json
    assert (outcome(record), stages(record)["build"]["reused"]) == (undisturbed, False)
    assert record["comparison"]["fixed"] == []  # nothing in the inputs mended the machine


def test_the_connection_is_cut(rig, undisturbed, tmp_path_factory):
    line = tmp_path_factory.mktemp("relay") / "s"
    rig.env["DOCKER_HOST"] = f"unix://{line}"
    with relay(line) as cut:
        process = rig.held()
        cut()
        result = rig.finish(process)
    assert (result.status, result.json["verdict"]) == (3, "incomplete")
    assert "connection to the Docker engine was lost" in reasons(result.json)
    rig.release()
    line.unlink()
    with relay(line):
        assert rig.outcome() == undisturbed
