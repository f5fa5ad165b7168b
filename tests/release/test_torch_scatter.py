"""A real extension's release, installed beside Debian's torch."""

import shlex
import subprocess
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from uv import find_uv_bin

from tests.support.forks import write_wheel

# Both indexes are served on the container's own loopback, so it needs no network.
INSTALL = """
python3 -m http.server --bind 127.0.0.1 --directory /served 8000 2>/dev/null >&2 &
python3 -m venv --system-site-packages /tmp/venv
. /tmp/venv/bin/activate
until python -c 'import socket; socket.create_connection(("127.0.0.1", 8000))' 2>/dev/null; do sleep 0.2; done
export PIP_EXTRA_INDEX_URL=http://127.0.0.1:8000/other UV_DEFAULT_INDEX=http://127.0.0.1:8000/other
"$@" >&2
python -c '
import importlib.metadata, torch, torch_scatter
print(importlib.metadata.version("torch-scatter"), torch.__file__, torch_scatter.__file__[:9])
print(torch_scatter.segment_csr(torch.tensor([1, 2, 3, 4]), torch.tensor([0, 3, 4])).tolist())'
"""


@pytest.mark.slow
@pytest.mark.docker
@pytest.mark.timeout(7200)
def test_pip_and_uv_install_torch_scatter_from_its_release(cli, tmp_path):
    built = cli("build", "torch-scatter", "--out", tmp_path / "run", "--json")
    assert built.status == 0, built.out
    image, served = built.json["cells"][0]["suites"][0]["image"], tmp_path / "served"
    write_wheel(served / "other/torch-scatter", "torch_scatter", "99.0", {"torch_scatter.py": ""})
    url = "http://127.0.0.1:8000/release"

    made = cli("release", tmp_path / "run", "--out", served / "release", "--url", url, "--json").json

    (index,), (wheel,) = made["indexes"], made["files"]
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(Path(made["folder"], wheel["sbom"]).read_text()) is None
    mounts = [f"--volume={served}:/served:ro", f"--volume={find_uv_bin()}:/usr/local/bin/uv:ro"]
    for command in (index["install"], index["install_with_uv"]):
        argv = ["docker", "run", "--rm", "--network=none", *mounts, image, "bash", "-ec", INSTALL, "install"]
        assert subprocess.check_output([*argv, *shlex.split(command)], text=True).splitlines() == [
            "2.1.2+cpu /usr/lib/python3/dist-packages/torch/__init__.py /tmp/venv",
            "[6, 4]",
        ]
