"""A small real image for tests that need the engine. The engine keeps it between runs."""

import functools
import tempfile
from pathlib import Path

from pipeline.executors.engine import connect
from pipeline.images.ensure import ensure_image

DOCKERFILE = """\
ARG BASE=debian:forky-slim
FROM ${{BASE}}
RUN apt-get update && apt-get install -y --no-install-recommends {packages} && rm -rf /var/lib/apt/lists/*
"""


def write_dockerfile(folder, *packages):
    """The image's Dockerfile, for a test's own matrix. With the same `packages` it names the same image."""
    path = Path(folder, "test.Dockerfile")
    path.write_text(DOCKERFILE.format(packages=" ".join(["python3", "python3-pip", *packages])))
    return path


@functools.cache
def python_image(*packages):
    """Debian forky with python3, pip and any further Debian `packages`."""
    with tempfile.TemporaryDirectory() as folder:
        return ensure_image(connect(), dockerfile=write_dockerfile(folder, *packages), log=Path(folder, "image.log"))
