import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from docker import DockerClient
from docker.types import Mount

from pipeline.errors import MachineError
from pipeline.executors import container
from pipeline.executors.base import Folder
from pipeline.executors.docker import DockerExecutor
from pipeline.executors.engine import OWNER_LABEL, connect, engine_system, owner_labels
from pipeline.executors.engine_checks import check_mounts, check_start
from pipeline.images.ensure import ensure_image
from pipeline.store.entries import empty_folder
from tests.support.engine import ENGINE, relay
from tests.support.images import python_image
from tests.support.steps import closed_port, says, serving, shell, wait_for

pytestmark = pytest.mark.docker

ROOT = Path(__file__).parents[2]
# Runs a step as a build does: in a worker, with the main thread taking the signals.
OWNER = """
import os, signal, sys
import encodings.idna, netrc  # loaded on demand, from a Python that the user below may not be able to read
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pipeline.executors.docker import DockerExecutor
from pipeline.executors.engine import connect
from tests.support.steps import shell

image, folder, script, *group = sys.argv[1:]
for number in signal.SIGINT, signal.SIGTERM:
    signal.signal(number, signal.default_int_handler)
if group and os.getuid() == 0:
    os.environ["HOME"] = folder
    os.setgroups([int(group[0])]), os.setgid(4321), os.setuid(4321)
executor = DockerExecutor(connect(), image)
with ThreadPoolExecutor() as pool:
    try:
        sys.exit(pool.submit(executor.run, shell(script, Path(folder)), Path(folder, "log")).result().exit_code)
    except KeyboardInterrupt:
        executor.cancel()
        sys.exit(130)
"""


def start_owner(*words, **options):
    return subprocess.Popen([sys.executable, "-c", OWNER, python_image().id, *map(str, words)], cwd=ROOT, **options)


@pytest.fixture
def open_folder():
    """One that any user can reach, unlike pytest's."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


def test_folders_have_fixed_places_and_only_some_are_writable(in_docker, client, containers, work, log, tmp_path):
    assert engine_system(client) == "linux" and containers() == []
    step = shell("pwd; ls /needs/torch/logs; touch /needs/torch/x", work, folders={"needs.torch": Folder(tmp_path)})
    assert not in_docker.run(step, log).ok
    assert {"/work", "step.log"} <= set(log.read_text().splitlines())
    assert "Read-only file system" in log.read_text()


def test_files_belong_to_a_caller_who_is_not_root(open_folder):
    script = "touch made ~/own && python3 -c 'import getpass; print(getpass.getuser())'"
    assert start_owner(open_folder, script, Path(ENGINE).stat().st_gid).wait() == 0
    assert (open_folder / "made").stat().st_uid == (os.getuid() or 4321)
    assert (open_folder / "log").read_text() == "builder\n"


def test_no_permission_and_no_engine_each_get_one_message(open_folder, monkeypatch):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(open_folder / "engine"))
        (open_folder / "engine").chmod(0)
        env = os.environ | {"DOCKER_HOST": f"unix://{open_folder}/engine"}
        refused = start_owner(open_folder, "true", 4321, env=env, stderr=subprocess.PIPE, text=True)
        assert "MachineError: This user has no permission" in refused.communicate()[1]
    with closed_port() as port:
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{port}")
        with pytest.raises(MachineError, match=f"No Docker engine answers at tcp://127.0.0.1:{port}"):
            connect()


def test_there_is_no_network_and_no_proxy_from_dockers_own_settings(work, log, tmp_path, monkeypatch):
    image = python_image()
    (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": {"httpProxy": "http://127.0.0.1:1"}}}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with serving(tmp_path) as (port, requests):
        fetch = f"python3 -c \"import socket; socket.create_connection(('127.0.0.1', {port}))\""
        script = f"env | grep -i proxy; tail -n +2 /proc/net/route; {fetch} 2>/dev/null"
        assert not DockerExecutor(connect(), image.id).run(shell(script, work), log).ok
    assert (log.read_text(), requests) == ("", [])


def write_wheel(folder, name):
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")


def test_pip_reaches_the_hosts_index_and_folders(in_docker, work, log, tmp_path, monkeypatch, plain_network):
    write_wheel(tmp_path / "index" / "served", "served")
    write_wheel(tmp_path / "wheels", "lying")
    with serving(tmp_path / "index") as (port, requests):
        (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = http://me:pass%40word@127.0.0.1:{port}/\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path}/wheels {tmp_path}/absent")
        script = "env; grep -q CERTIFICATE $PIP_CERT && python3 -m pip download -q served lying"
        assert in_docker.run(shell(script, work, network=True), log).ok, log.read_text()
    assert sorted(file.name for file in work.iterdir()) == ["lying-1-py3-none-any.whl", "served-1-py3-none-any.whl"]
    assert "Authorization" in requests[0][1]
    assert f"PIP_INDEX_URL=http://***@127.0.0.1:{port}/" in log.read_text()


def test_a_session_shares_a_container_until_a_folder_or_limit_changes(in_docker, containers, work, log):
    def container_after(step):
        assert in_docker.run(step, log).ok
        [only] = containers()
        return only

    with in_docker.session():
        first = container_after(shell("true", work, env={"FIRST": "1"}))
        assert container_after(shell('test -z "$FIRST"', work)) == first
        empty_folder(work)
        second = container_after(shell("touch after-wipe", work))
        assert (work / "after-wipe").exists()
        assert len({first, second, container_after(shell("true", work, memory=1 << 30))}) == 3


def test_running_out_of_memory_is_told_from_other_kills(in_docker, work, log):
    limit = {"memory": 64 << 20}
    with in_docker.session():
        # As with a compiler under Ninja: a child is killed, and its parent exits 1.
        starved = in_docker.run(shell("python3 -c 'b\"x\" * 2**30' || exit 1", work, **limit), log)
        killed = in_docker.run(shell("kill -9 $$", work, **limit), log)
    assert (starved.exit_code, starved.out_of_memory) == (1, True)
    assert (killed.exit_code, killed.out_of_memory) == (137, False)
    assert log.read_text().count("ran out of memory") == 1


def test_a_step_has_limits_by_default(in_docker, client, work, log):
    with in_docker.session():
        assert in_docker.run(shell("cat /etc/hostname >id", work), log).ok
        config = client.api.inspect_container((work / "id").read_text().strip())["HostConfig"]
    assert 0.5 < config["Memory"] / client.info()["MemTotal"] < 1 and config["PidsLimit"] >= 8192


def test_a_step_that_starts_too_many_processes_is_stopped_and_the_next_runs(in_docker, work, log):
    with in_docker.session():
        greedy = in_docker.run(shell("for n in $(seq 80); do sleep 60 >&- 2>&- & done", work, processes=40), log)
        plain = in_docker.run(shell("exit 1", work, processes=40), log)
    assert (greedy.ok, greedy.out_of_processes, plain.exit_code, plain.out_of_processes) == (False, True, 1, False)
    assert log.read_text().count("reached its limit on processes") == 1


def test_a_container_that_dies_at_its_start_gives_its_own_error(client, containers, work, log):
    (work / "Dockerfile").write_text(f"FROM scratch\nCOPY Dockerfile /{uuid.uuid4().hex}\n")
    image = ensure_image(client, dockerfile=work / "Dockerfile", log=work / "image.log")
    try:
        with pytest.raises(MachineError, match=r"step 'try' died at its start: .*/bin/sh.*No such file"):
            DockerExecutor(client, image.id).run(shell("true", work), log)
        assert "No such file" in log.read_text() and containers() == []
    finally:
        client.api.remove_image(image.id, force=True)


def test_doctors_checks_on_a_real_engine(client, containers, cache):
    check_start(client, python_image().id, cache)
    check_mounts(client, cache, [ROOT])
    with pytest.raises(MachineError, match="absent: The Docker engine does not see"):
        check_mounts(client, cache, [cache / "absent"])
    assert containers() == []


def test_a_container_killed_from_outside_is_named(in_docker, client, containers, work, log):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(in_docker.run, shell("echo started; sleep 600", work), log)
        wait_for(says(log, "started"))
        client.api.kill(*containers())
        with pytest.raises(MachineError, match="killed from outside"):
            running.result(30)
    assert in_docker.run(shell("true", work), log).ok


@pytest.mark.parametrize("files", [[], ["main.cpp"]])
def test_a_folder_that_the_engine_sees_differently_is_refused(in_docker, work, log, tmp_path, monkeypatch, files):
    for name in files:
        (work / name).touch()
    other = empty_folder(tmp_path / "what the engine has")
    monkeypatch.setattr(container, "Mount", lambda at, _, kind, **options: Mount(at, str(other), kind, **options))
    with pytest.raises(MachineError, match="does not see this folder") as refusal:
        in_docker.run(shell("true", work), log)
    assert refusal.value.problems[0].file == str(work)
    assert [file.name for file in work.iterdir()] == files


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_container(containers, work, number):
    owner = start_owner(work, "echo started; sleep 600")
    wait_for(says(work / "log", "started"))
    assert len(containers(owner.pid)) == 1
    owner.send_signal(number)
    assert owner.wait(30) == (-9 if number == signal.SIGKILL else 130)
    wait_for(lambda: not containers(owner.pid), 15 if number == signal.SIGKILL else 0)


def test_leftovers_of_the_dead_are_swept_and_the_living_are_left(in_docker, client, work, log):
    def leave(labels):
        return client.api.create_container(python_image().id, ["true"], labels=labels)["Id"]

    dead = {OWNER_LABEL: f"{os.getpid()}:-100"}  # a process id that has been given out again
    elsewhere = dict.fromkeys(owner_labels(), "another machine") | {OWNER_LABEL: "1:-100"}
    kept = [leave(owner_labels()), leave(elsewhere)]
    swept = leave(owner_labels() | dead)
    try:
        assert in_docker.run(shell("true", work), log).ok
        present = {listed["Id"] for listed in client.api.containers(all=True)}
        assert swept not in present and present.issuperset(kept)
    finally:
        for made in kept:
            client.api.remove_container(made)


def test_a_cut_connection_is_never_a_success_and_ends_the_container(containers, work, log, tmp_path_factory):
    path = tmp_path_factory.mktemp("relay") / "s"
    with relay(path) as cut, ThreadPoolExecutor() as pool:
        executor = DockerExecutor(DockerClient(f"unix://{path}"), python_image().id)
        running = pool.submit(executor.run, shell("echo started; sleep 600", work), log)
        wait_for(says(log, "started"))
        cut()
        with pytest.raises(MachineError, match="connection to the Docker engine was lost while running step 'try'"):
            running.result(30)
    wait_for(lambda: not containers(), 15)


def test_amds_devices_reach_only_steps_that_ask(in_docker, work, log, monkeypatch):
    stand_in = Path("/dev/zero")  # any device shows how they are handed on
    monkeypatch.setattr("pipeline.executors.docker.amd_devices", lambda: [stand_in])
    client = connect()
    with in_docker.session():
        for gpus, expected in (None, []), ("amd", [str(stand_in)]):
            assert in_docker.run(shell("cat /etc/hostname >id", work, gpus=gpus), log).ok
            devices = client.api.inspect_container((work / "id").read_text().strip())["HostConfig"]["Devices"]
            assert [device["PathOnHost"] for device in devices or ()] == expected
