import base64
import os
import shutil
import signal
import socket
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from docker.errors import NotFound

from pipeline.errors import BadInput, MachineError
from pipeline.executors.base import Cancelled
from pipeline.executors.docker import DockerExecutor
from pipeline.executors.engine import connect
from pipeline.images.builder import Builder
from pipeline.images.ensure import ensure_image, image_tag
from pipeline.images.mirrors import MIRROR_VARIABLE
from pipeline.store.entries import remove_folder
from tests.support.images import python_image
from tests.support.steps import closed_port, says, serving, shell, wait_for

pytestmark = pytest.mark.docker


@pytest.fixture
def built(client, monkeypatch):
    """The tags that the test builds, which are removed after it."""
    python_image()
    tags, build = [], Builder.build
    monkeypatch.setattr(Builder, "build", lambda self, tag, *rest: (tags.append(tag), build(self, tag, *rest)))
    yield tags
    for tag in reversed(tags):
        if ":host-" not in tag or MIRROR_VARIABLE in os.environ or ":debian-" in tags[0]:  # else every test uses it
            with suppress(NotFound):
                client.api.remove_image(tag)


@pytest.fixture
def dockerfile(work, built):
    def write(*lines, base=None):
        start = [f"ARG UNIQUE={uuid.uuid4()}", f"ARG BASE={base or python_image().tag}", "FROM ${BASE}"]
        (work / "Dockerfile").write_text("\n".join([*start, *lines]))
        return work / "Dockerfile"

    return write


def build_containers(client, log):
    present = {container["Id"][:12] for container in client.api.containers(all=True)}
    return present & {line.split()[-1] for line in log.read_text().splitlines() if "Running in" in line}


def test_an_image_is_built_once_from_what_it_copies(client, dockerfile, built, work, log):
    (work / "tool é.sh").write_text('#!/bin/sh\necho "$GREETING"\n')
    (work / "tool é.sh").chmod(0o755)
    lines = ["ARG WORD", "ENV GREETING=$WORD", 'COPY ["tool é.sh", "/usr/bin/tool"]', 'ENTRYPOINT ["false"]']
    options = {"dockerfile": dockerfile(*lines), "args": {"WORD": "hello"}, "log": log}
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: ensure_image(client, **options), range(2))
    assert first == second and built.count(first.tag) == 1
    assert first.notes == python_image().notes

    calls = []
    client.api.hooks["response"].append(lambda response, **_: calls.append(response.url))
    assert ensure_image(client, **options) == first and len(calls) == 1
    assert DockerExecutor(client, first.id).run(shell("tool >said", work), log).ok
    assert (work / "said").read_text() == "hello\n"


def test_a_failed_build_shows_its_last_lines(client, dockerfile, log):
    with pytest.raises(MachineError, match=r"(?s)failed to build.*no such package 42"):
        ensure_image(client, dockerfile=dockerfile("RUN echo no such package $((6 * 7)); false"), log=log)
    assert not build_containers(client, log)


def test_a_misspelt_instruction_is_bad_input(client, dockerfile, log):
    with pytest.raises(BadInput, match=r"Dockerfile:4: unknown instruction: RNU"):
        ensure_image(client, dockerfile=dockerfile("RNU true"), log=log)


@pytest.mark.parametrize("fault", [Cancelled, KeyboardInterrupt])
def test_an_interrupted_build_leaves_no_container(client, dockerfile, log, fault):
    file, stop = dockerfile("RUN echo sleeping $((6 * 7)); sleep 600"), threading.Event()

    def interrupt():
        wait_for(says(log, "sleeping 42"))
        stop.set() if fault is Cancelled else signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(fault):
        ensure_image(client, dockerfile=file, log=log, cancelled=stop.is_set)
    signal.signal(signal.SIGINT, previous)
    assert not build_containers(client, log)
    assert not client.api.images(image_tag(file, {}))


def test_a_build_has_a_time_limit(client, work, log):
    (work / "Dockerfile").write_text(f"FROM {python_image().tag}\nRUN sleep 600")
    with pytest.raises(MachineError, match="time limit of 2 s"):
        ensure_image(client, dockerfile=work / "Dockerfile", log=log, timeout=2)
    assert not build_containers(client, log)


def test_an_image_out_of_reach_is_named(client, dockerfile, log):
    with closed_port() as port:
        name = f"127.0.0.1:{port}/rocm:7"
        for options in {"reference": name}, {"dockerfile": dockerfile(base=name)}:
            with pytest.raises(MachineError, match=f"The image {name} could not be pulled"):
                ensure_image(client, log=log, **options)


def test_faults_on_this_side_are_not_blamed_on_the_engine(work, log, cache, monkeypatch):
    (work / "config.json").write_text('{"credsStore": "not-installed"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(work))
    with closed_port() as port:
        with pytest.raises(MachineError, match="docker-credential-not-installed"):
            ensure_image(connect(), reference=f"127.0.0.1:{port}/rocm", log=log)
        remove_folder(cache / "locks")
        (cache / "locks").touch()
        with pytest.raises(MachineError, match="locks: File exists"):
            ensure_image(connect(), reference=f"127.0.0.1:{port}/rocm", log=log)


def test_a_build_uses_the_hosts_logins_and_keeps_none(client, dockerfile, work, log, monkeypatch, plain_network):
    secret = uuid.uuid4().hex
    with serving(work) as (port, requests):
        monkeypatch.setenv(MIRROR_VARIABLE, f"http://apt:{secret}@127.0.0.1:{port}/mirror/")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://pip:{secret}@127.0.0.1:{port}/index")
        monkeypatch.setenv("https_proxy", f"http://proxy:{secret}@127.0.0.1:{port}")
        file = dockerfile("RUN env; apt-get update; pip download --no-cache-dir absent; true")
        image = ensure_image(client, dockerfile=file, log=log)

    logins = {(path.split("/")[1], base64.b64decode(h["Authorization"][6:]).decode()) for path, h in requests}
    assert logins == {("mirror", f"apt:{secret}"), ("index", f"pip:{secret}")}
    assert f"https_proxy=http://***@127.0.0.1:{port}" in log.read_text()
    assert secret not in log.read_text()
    history = client.api.history(image.id)
    layers = [client.api.inspect_image(layer["Id"]) for layer in history if layer["Id"] != "<missing>"]
    assert secret not in repr([history, layers])
    search = client.containers.run(
        image.id, ["sh", "-c", f"grep -rl {secret} /etc /root /tmp /var /run /dev/shm; echo $?"], remove=True
    )
    assert search == b"1\n"


@pytest.fixture
def registry(tmp_path):
    if not shutil.which("docker-registry"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Debian's docker-registry")
    with closed_port() as port:
        address = f"127.0.0.1:{port}"
    settings = tmp_path / "registry.yaml"
    settings.write_text(
        f"version: 0.1\nstorage:\n  filesystem:\n    rootdirectory: {tmp_path}\nhttp:\n  addr: {address}"
    )

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["docker-registry", "serve", settings], stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(listening)
            yield f"{address}/team/toolchains"
        finally:
            server.kill()


def test_a_pushed_image_is_pulled_and_not_built_again(client, built, registry, work, log):
    (work / "file").write_text(str(uuid.uuid4()))
    (work / "Dockerfile").write_text("FROM scratch\nCOPY file /")
    options = {"dockerfile": work / "Dockerfile", "registry": registry, "log": log}
    pushed = ensure_image(client, push=True, **options)
    client.api.remove_image(pushed.id, force=True)

    said = []
    for _ in "pulled", "already here":
        assert ensure_image(client, push=True, notify=said.append, **options) == pushed
    assert not [text for text in said if text.startswith("Pushing")]
    assert built == [pushed.tag]
    with closed_port() as port, pytest.raises(MachineError, match="is built, but could not be pushed"):
        ensure_image(client, push=True, **options | {"registry": f"127.0.0.1:{port}/gone"})
    client.api.remove_image(pushed.id, force=True)


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_other_suites_can_be_made_from_packages(client, dockerfile, work, log, monkeypatch, suite):
    monkeypatch.setattr("pipeline.images.ensure._Maker._pull", lambda *_: "no registry")
    said = []
    image = ensure_image(client, dockerfile=dockerfile(base=f"debian:{suite}-slim"), log=log, notify=said.append)
    assert "made from Debian's packages" in said[0] and f"packages of Debian {suite}" in image.notes[0]
    check = f'grep -q {suite} /etc/os-release && test -z "$(dpkg --audit)" -a -u /usr/bin/passwd -a -k /tmp'
    assert DockerExecutor(client, image.id).run(shell(check, work), log).ok
