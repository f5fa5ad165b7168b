"""Preflight of audio against a torch that has changed, on repositories of the forks' shape."""

import pytest

pytestmark = pytest.mark.docker
HEADER, KERNEL = "aten/src/ATen/Scale.h", "aten/src/ATen/native/cuda/Fill.cu"


@pytest.fixture
def preflight(forks, cli, tmp_path):
    def run(files, *words):
        source = f"torch={forks.torch}#{forks.moved(files)}"
        result = cli("preflight", forks.matrix(), "--source", source, "--out", tmp_path / "out", "--json", *words)
        assert "cells" in result.json, result.out
        return {part["name"]: part for part in result.json["cells"][0]["components"]}, result.json["findings"]

    return run


def test_a_changed_header_of_torch_breaks_audio(forks, preflight):
    parts, findings = preflight(
        forks.edit(HEADER, "int value", "int value, int factor") | forks.edit(KERNEL, "64", "32")
    )

    assert parts["audio"]["verdict"] == "will-fail", parts
    assert [(each["component"], each["location"]) for each in findings] == [
        ("audio", {"file": "csrc/gain.cpp", "line": 3})
    ]
    assert parts["torch"]["verdict"] == "incomplete"
    assert "all 2 edited files" in parts["torch"]["reasons"][0]  # the hipified kernel, and the patched file


@pytest.mark.slow
def test_with_an_inventory_audio_passes_only_if_torch_keeps_its_headers_and_symbols(forks, preflight, cli, tmp_path):
    assert cli("build", forks.matrix(), "--no-test", "--out", tmp_path / "good").status == 4
    inventory = ("--inventory", tmp_path / "good", "--budget", "10m")

    parts, _ = preflight(forks.edit(KERNEL, "64", "32"), *inventory)
    assert {part["verdict"] for part in parts.values()} == {"no-fault-found"}, parts

    _, findings = preflight({HEADER: None, **forks.edit("CMakeLists.txt", f"{HEADER} ", "")}, *inventory)
    assert [each["explanation"][-1] for each in findings] == [
        "torch had Scale.h before the change, and does not have it after."
    ]

    hidden = forks.edit(
        "CMakeLists.txt", "add_library(torch_cpu", "list(FILTER cpu_sources EXCLUDE REGEX Scale)\nadd_library(torch_cpu"
    )
    _, findings = preflight(hidden, *inventory)
    assert [(each["component"], each["symbols"]) for each in findings] == [("audio", ["torch_scale"])]
