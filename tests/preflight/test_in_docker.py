"""Preflight with the HIP toolchain, on the shipped matrix."""

import pytest

from pipeline.store.entries import remove_folder

pytestmark = [pytest.mark.docker, pytest.mark.slow, pytest.mark.timeout(2400)]


def verdicts(result):
    return {cell["id"]: cell["verdict"] for cell in result.json["cells"]}


def test_the_default_matrix_without_its_guard(cli, cache, tmp_path):
    failing = ["linux-gfx90a", "windows-gfx110X-all"]
    cells = [word for cell in (*failing, "linux-gfx94X-dcgpu") for word in ("--cell", cell)]
    cli("build", *cells, "--baseline", "none", "--no-test", "--out", tmp_path / "run")
    real = cli("build", *cells[:4], "--without-patch", "guard-group-gemm-ck", "--baseline", "none", "--no-test",
               "--out", tmp_path / "real", "--json")  # fmt: skip
    for folder in ("work", "ccache"):
        remove_folder(cache / folder)

    def preflight(*words):
        where = ("--inventory", tmp_path / "run", "--out", tmp_path / "preflight", "--budget", "10m")
        return cli("preflight", *where, "--without-patch", "guard-group-gemm-ck", "--json", *words)

    result = preflight(*cells)
    assert verdicts(result) == dict.fromkeys(failing, "will-fail") | {"linux-gfx94X-dcgpu": "no-fault-found"}, (
        result.err
    )
    assert [cell["checked"]["compiled"] for cell in result.json["cells"]] == [1, 1, 1]
    (finding,), (expected,) = result.json["findings"], real.json["findings"]
    assert all(finding[key] == expected[key] for key in ("id", "message", "symbols", "cells", "location"))
    assert set(expected["explanation"][:1]) < set(finding["explanation"])

    alone = preflight("--cell", failing[1]).json["findings"][0]
    assert "linux-gfx94X-dcgpu" in " ".join(alone["explanation"]), "the inventory's run shows where it is compiled"
