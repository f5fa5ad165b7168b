"""Engines that are set up in other ways than this machine's, against a mock."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from pipeline.errors import MachineError
from pipeline.executors.docker import DockerExecutor
from pipeline.executors.engine import connect
from pipeline.images.ensure import ensure_image, image_tag
from pipeline.images.mirrors import MIRROR_VARIABLE
from pipeline.paths import CACHE_VARIABLE
from pipeline.recipes.job import SCRIPTS
from tests.support.mock_engine import NOT_STARTED, mock_engine
from tests.support.project import Project
from tests.support.steps import closed_port, shell

USERNS = {"SecurityOptions": ["name=seccomp,profile=builtin", "name=userns"]}
ROOTLESS = {"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}
SNAP = {"OperatingSystem": "Ubuntu Core 24", "DockerRootDir": "/var/snap/docker/common/var-lib-docker"}
DESKTOP = {"OperatingSystem": "Docker Desktop", "KernelVersion": "6.10.14-linuxkit"}
WSL = {"OperatingSystem": "Docker Desktop", "KernelVersion": "5.15.167.4-microsoft-standard-WSL2"}


@pytest.fixture
def engine(monkeypatch, tmp_path, plain_network):
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv(MIRROR_VARIABLE, "https://mirror.invalid/debian")
    monkeypatch.setattr("pipeline.images.host_layer.security_mirror", lambda: None)
    monkeypatch.setattr("pipeline.images.host_layer.package_proxies", dict)
    with mock_engine() as made:
        monkeypatch.setenv("DOCKER_HOST", made.address)
        yield made


@pytest.fixture
def container(engine, work, log):
    """What the executor asks the engine to create for a step."""

    def created(**options):
        engine.images.add("tools:1")
        with pytest.raises(MachineError, match=NOT_STARTED):
            DockerExecutor(connect(), "tools:1").run(shell("true", work, **options), log)
        return engine.created[-1] | engine.created[-1]["HostConfig"]

    return created


@pytest.fixture
def dockerfile(work):
    (work / "Dockerfile").write_text("FROM scratch\nLABEL a=b\n")
    return work / "Dockerfile"


@pytest.fixture
def doctor(cli, tmp_path, dockerfile):
    project = Project(tmp_path / "checkout")
    project.toolchain |= {"executor": "docker", "dockerfile": str(dockerfile)}

    def run():
        result = cli("doctor", project.file, "--json")
        [check] = [check for check in result.json["checks"] if check["name"] == "engine"]
        assert check["ok"] == (result.json["cells"][0]["cannot_build"] is None)
        assert check["ok"] or result.status == 3
        return check["ok"], check["detail"]

    return run


def test_limits_follow_the_engines_size_unless_the_step_has_its_own(engine, container, doctor):
    def limits(**options):
        made = container(**options)
        return made.get("Memory"), made.get("MemorySwap"), made.get("PidsLimit")

    assert limits() == (90 * 2**30, 90 * 2**30, 16384)
    assert limits(memory=2**30, processes=100) == (2**30, 2**30, 100)
    engine.info |= {"MemoryLimit": False, "PidsLimit": False}
    assert limits() == (None, None, None)
    assert "cannot limit" in doctor()[1]


def test_a_toolchains_limits_reach_its_containers_and_absurd_ones_are_refused(engine, cli, tmp_path):
    project = Project(tmp_path / "checkout")
    project.toolchain |= {"executor": "docker", "image": "tools:1", "limits": {"memory": "2G", "processes": 500}}
    engine.images.add("tools:1")
    assert cli("build", project.file, "--out", tmp_path / "run").status == 3
    assert {(made["HostConfig"]["Memory"], made["HostConfig"]["PidsLimit"]) for made in engine.created} == {
        (2**31, 500)
    }
    for limits in {"memory": 48}, {"memory": "much"}, {"processes": 0}:
        project.toolchain["limits"] = limits
        result = cli("plan", project.file)
        assert result.status == 2 and f"limits.{next(iter(limits))}" in result.err


def test_under_userns_remap_images_build_and_steps_get_the_hosts_network(engine, container, dockerfile, log):
    engine.info |= USERNS
    ensure_image(connect(), dockerfile=dockerfile, log=log)
    assert int(engine.builds[0]["memory"]) == 90 * 2**30
    assert container(network=True)["NetworkMode"] == "host"


def test_only_the_snap_goes_without_no_new_privileges(engine, container):
    assert container()["SecurityOpt"] == ["no-new-privileges"]
    engine.info |= SNAP
    assert not container().get("SecurityOpt")


@pytest.mark.parametrize(("info", "user"), [({}, "1234:99"), (WSL, "1234:99"), (DESKTOP, "0:0"), (ROOTLESS, "0:0")])
def test_the_user_is_the_one_whose_files_belong_to_the_caller(engine, container, monkeypatch, info, user):
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    monkeypatch.setattr(os, "getgid", lambda: 99)
    engine.info |= info
    assert container()["User"] == user


def test_an_image_that_the_registry_has_is_not_pushed(engine, dockerfile, log):
    remote = "registry.invalid/tools:" + image_tag(dockerfile, {}).partition(":")[2]
    options = {"dockerfile": dockerfile, "registry": "registry.invalid/tools", "push": True, "log": log}
    engine.registry.add(remote)
    for _ in "pulled", "already here":
        ensure_image(connect(), **options)
    assert engine.builds == engine.pushes == []
    engine.registry.clear()
    with pytest.raises(MachineError, match=r"could not be pushed.*denied"):
        ensure_image(connect(), **options)


def test_under_actions_runner_controller_the_cache_is_in_the_work_folder(engine, doctor, tmp_path, monkeypatch):
    monkeypatch.delenv(CACHE_VARIABLE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path / "_work/_temp"))
    engine.visible = [tmp_path / "_work", SCRIPTS]
    ok, detail = doctor()
    assert not ok and str(tmp_path / "home") in detail and CACHE_VARIABLE in detail
    monkeypatch.setenv("GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT", "actions-runner-controller/0.14.2")
    assert doctor()[0]
    assert engine.images == set()


def test_a_step_names_a_folder_that_the_engine_lacks(engine, work, log):
    engine.images.add("tools:1")
    engine.visible = []
    with pytest.raises(MachineError, match="does not see this folder") as refusal:
        DockerExecutor(connect(), "tools:1").run(shell("true", work), log)
    assert refusal.value.problems[0].file == str(work)


@pytest.mark.parametrize(("info", "name"), [(USERNS, "userns-remap"), (ROOTLESS, "rootless"), (DESKTOP, "Desktop")])
def test_doctor_names_an_engine_whose_builds_cannot_reach_the_mirror(engine, doctor, monkeypatch, info, name):
    engine.info |= info
    ok, detail = doctor()
    assert ok and name in detail
    monkeypatch.setenv(MIRROR_VARIABLE, f"http://me:madeUpPassword@127.0.0.1:{engine.server_port}/debian")
    ok, detail = doctor()
    assert not ok and name in detail and "loopback" in detail and "madeUpPassword" not in detail


def test_doctor_names_an_old_engine_and_one_that_starts_no_container(engine, doctor, dockerfile):
    engine.images.add(image_tag(dockerfile, {}))
    assert NOT_STARTED in doctor()[1]
    engine.version["ApiVersion"] = "1.26"
    assert "API is 1.26" in doctor()[1]


def test_the_docker_context_is_followed_and_a_missing_one_is_refused(engine, tmp_path, monkeypatch):
    def add_context(name, address):
        folder = tmp_path / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest()
        folder.mkdir(parents=True)
        endpoints = {"docker": {"Host": address, "SkipTLSVerify": False}}
        (folder / "meta.json").write_text(json.dumps({"Name": name, "Metadata": {}, "Endpoints": endpoints}))

    monkeypatch.delenv("DOCKER_HOST")
    add_context("mock", engine.address)
    (tmp_path / "config.json").write_text('{"currentContext": "mock"}')
    assert connect().info() == engine.info
    monkeypatch.setenv("DOCKER_CONTEXT", "stopped")
    with pytest.raises(MachineError, match="context 'stopped' does not exist"):
        connect()
    with closed_port() as port, pytest.raises(MachineError, match=rf":{port} \(Docker context 'stopped'\)"):
        add_context("stopped", f"tcp://127.0.0.1:{port}")
        connect()


def test_the_workflows_login_keeps_the_context(engine, tmp_path, monkeypatch):
    def docker(*words):
        subprocess.run(["docker", *words], check=True, capture_output=True)

    if not shutil.which("docker"):
        pytest.skip("needs Docker's client")
    monkeypatch.delenv("DOCKER_HOST")
    docker("context", "create", "mock", "--docker", f"host={engine.address}")
    docker("context", "use", "mock")
    steps = yaml.safe_load((Path(__file__).parents[2] / ".github/workflows/build.yml").read_text())["jobs"]["build"]
    [login] = [step["run"] for step in steps["steps"] if step.get("name") == "Log in to the registry"]
    given = {"RUNNER_TEMP": str(tmp_path), "REGISTRY": engine.address[6:], "REGISTRY_USER": "me", "PASSWORD": "madeUp"}
    subprocess.run(["bash", "-e", "-c", login], env=os.environ | given, check=True)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    assert connect().info() == engine.info


def test_doctor_tries_the_test_image_too(engine, cli, tmp_path):
    project = Project(tmp_path / "checkout")
    project.toolchain |= {"executor": "docker", "image": "tools:1", "test_image": {"image": "runtime:1"}}
    assert cli("doctor", project.file).status == 0
    engine.images.add("runtime:1")
    done = cli("doctor", project.file)
    assert (done.status, NOT_STARTED in done.out) == (3, True)
