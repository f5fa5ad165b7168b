"""Preflight of audio against a torch that has changed, on repositories of the forks' shape."""

import sys

import pytest

pytestmark = pytest.mark.slow
HEADER, KERNEL = "aten/src/ATen/Scale.h", "aten/src/ATen/native/cuda/Fill.cu"


@pytest.fixture
def preflight(forks, cli, tmp_path):
    def run(matrix, files, *words):
        source = ("--source", f"torch={forks.torch}#{forks.moved(files)}")
        result = cli("preflight", matrix, *source, "--budget", "30m", "--out", tmp_path / "out", "--json", *words)
        assert "cells" in result.json, result.out
        return {part["name"]: part for part in result.json["cells"][0]["components"]}, result.json["findings"]

    return run


@pytest.mark.docker
def test_a_changed_header_of_torch_breaks_audio(forks, preflight):
    change = forks.edit(HEADER, "int value", "int value, int factor") | forks.edit(KERNEL, "64", "32")

    parts, findings = preflight(forks.matrix(), change)

    assert [(each["component"], each["location"]) for each in findings] == [
        ("audio", {"file": "csrc/gain.cpp", "line": 3})
    ], parts
    assert parts["torch"]["verdict"] == "incomplete"
    assert "all 2 edited files" in parts["torch"]["reasons"][0]  # the hipified kernel, and the patched file


def test_with_an_inventory_audio_passes_only_if_torch_keeps_its_headers_and_symbols(forks, preflight, cli, tmp_path):
    document = forks.document()
    tools = {"executor": "host", "python": sys.executable, "compiler_cache": {"tool": "none"}}
    document |= {"toolchains": {"tools": tools}, "matrix": {"backend": ["cpu"]}, "suites": {}}
    parts = {name: part | {"build_requirements": ["setuptools>=70.1"]} for name, part in document["components"].items()}
    document["components"] = {"torch": parts["torch"] | {"needs": []}, "audio": parts["audio"] | {"expect": {}}}
    matrix, inventory = forks.matrix(document=document), ("--inventory", tmp_path / "good")
    built = cli("build", matrix, "--out", tmp_path / "good")
    assert built.status == 0, built.out

    parts, _ = preflight(matrix, {HEADER: 'extern "C" int torch_scale(int sample);\n'}, *inventory)
    assert {part["verdict"] for part in parts.values()} == {"no-fault-found"}, parts

    parts, findings = preflight(matrix, {HEADER: None, **forks.edit("CMakeLists.txt", f"{HEADER} ", "")}, *inventory)
    lost = "torch had Scale.h before the change, and does not have it after."
    assert [each["explanation"][-1] for each in findings] == [lost], parts

    library = "add_library(torch_cpu"
    left_out = forks.edit("CMakeLists.txt", library, f"list(FILTER cpu_sources EXCLUDE REGEX Scale)\n{library}")
    parts, findings = preflight(matrix, left_out, *inventory)
    assert [(each["component"], each["symbols"]) for each in findings] == [("audio", ["torch_scale"])], parts

    install = "install(TARGETS torch_cpu"
    script = "target_link_options(torch_cpu PRIVATE -Wl,--version-script=${CMAKE_SOURCE_DIR}/hide.map)"
    hidden = forks.edit("CMakeLists.txt", install, f"{script}\n{install}") | {"hide.map": "{ local: torch_scale; };"}
    parts, _ = preflight(matrix, hidden, *inventory)
    assert parts["audio"]["reasons"] == ["it compiles, but needs torch_scale, which torch does not export"], parts
