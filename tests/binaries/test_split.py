"""Split libraries and offload packages, laid out as kpack's and LLVM's sources describe, around real code objects."""

import struct
import sys

import msgspec
import pytest

from pipeline.binaries import gfx
from pipeline.binaries.audit import audit, findings
from pipeline.binaries.compression import decompress, zstd
from pipeline.errors import BadInput, MachineError
from tests.binaries.tools import compiled, dll, shared, wheel

REFERENCE = {"kernel_name": "w/lib/a", "kpack_search_paths": ["../.kpack/w_@GFXARCH@.kpack"]}


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    flags = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a:xnack+", "-nogpulib"]
    path = tmp_path_factory.mktemp("code") / "a.co"
    return compiled(path, "kernel void add(global int* p) { ++*p; }", *flags, compiler="clang", suffix=".cl")


def kpack(entries, compressed=True):
    toc = {key: {target: {"type": "hsaco", "ordinal": n}} for n, (key, target, _) in enumerate(entries)}
    body, blobs = struct.pack("<I", len(entries)) if compressed else b"", []
    for *_, content in entries:
        blobs.append({"offset": 64 + len(body), "size": len(content)})
        body += struct.pack("<I", len(frame := zstd.compress(content))) + frame if compressed else content
    layout = {"compression_scheme": "zstd-per-kernel", "zstd_offset": 64} if compressed else {"blobs": blobs}
    header = struct.pack("<4sIQ", b"KPAK", 1, 64 + len(body)).ljust(64, b"\0")
    return header + body + msgspec.msgpack.encode({"toc": toc, **layout})


@pytest.mark.parametrize(
    ("link", "marker", "flags", "compressed"), [(shared, ".rocm_kpack_ref", "a", True), (dll, ".kpackrf", "dr", False)]
)
def test_a_split_library(tmp_path, code, cli, link, marker, flags, compressed):
    (tmp_path / "ref").write_bytes(msgspec.msgpack.encode(REFERENCE))
    source = (
        rf'asm(".section .hip_fatbin,\"{flags}\"\n.ascii \"rest\"\n.section {marker},\"{flags}\"\n.incbin \"ref\"");'
    )
    host = wheel(tmp_path / "w-1.whl", {"w/lib/a": link(tmp_path / "a.lib0", source)})
    content = kpack([("w/lib/a#0", "gfx90a", code.read_bytes()), ("other#0", "gfx942", code.read_bytes())], compressed)
    device = wheel(tmp_path / "w_gfx90a-1.whl", {"w/.kpack/w_gfx90a.kpack": content})
    misplaced = wheel(tmp_path / "w_gfx90a-2.whl", {"w/w_gfx90a.kpack": content})
    assert cli("audit", host).status == 0
    assert "is split, so give its archive ../.kpack/w_@GFXARCH@.kpack" in cli("audit", host, "--target=gfx90a").out
    for [file] in (audit([host, device]), audit([host], provided_by=[device])):
        assert (file.targets, [kernel.name for kernel in file.kernels]) == (["gfx90a"], ["add"])
    assert len(findings(audit([host, misplaced]), targets=["gfx90a"])) == 1
    assert audit([device])[0].targets == ["gfx90a", "gfx942"]
    assert audit([device], provided_by=[host])[0].targets == ["gfx90a"]
    stray = kpack([("other#0", "gfx90a", code.read_bytes())], compressed)
    stray = wheel(tmp_path / "w_gfx90a-3.whl", {"w/.kpack/w_gfx90a.kpack": stray})
    result = cli("audit", host, stray, "--target=gfx90a")
    assert result.status == 1 and "no library here loads this archive" in result.out
    assert [finding.rule for finding in findings(audit([host, code]), targets=["gfx90a"])] == ["audit-archive"]


def test_damaged_kpack_archives(tmp_path, code):
    data, path = kpack([("a#0", "gfx90a", code.read_bytes())]), tmp_path / "a.kpack"
    deep = struct.pack("<4sIQ", b"KPAK", 1, 16) + b"\x81\xa1x" + b"\x91" * 100000
    for content in (data[:-3], data[:100], data[:80] + bytes(40) + data[120:], b"KPAK\x02" + data[5:], deep):
        path.write_bytes(content)
        with pytest.raises(BadInput, match="cannot read this binary"):
            audit([path])


def package(version, images):
    row, start = (24 if version == 2 else 16), 32 + 40 * len(images)
    entries = body = b""
    for arch, image in images.items():
        at = start + len(body)
        text = at + 2 * row
        strings = b"triple\0arch\0amdgcn-amd-amdhsa\0" + arch.encode() + (b"7" if version == 2 else b"\0")
        entries += struct.pack("<HHIQQQQ", 1, 4, 0, at, 2, text + len(strings), len(image))
        body += (
            struct.pack("<QQQ", text, text + 12, 17)[:row] + struct.pack("<QQQ", text + 7, text + 30, len(arch))[:row]
        )
        body += strings + image
    count = len(images) if version == 2 else 40
    return b"\x10\xff\x10\xad" + struct.pack("<IQQQ", version, start + len(body), 32, count) + entries + body


def test_offload_packages(tmp_path, code):
    images = {"gfx90a:xnack+": code.read_bytes(), "gfx12-5-generic": b"BC\xc0\xde"}
    (path := tmp_path / "a.bin").write_bytes(package(2, images) + package(1, {"gfx942": b"BC\xc0\xde"}))
    [file] = audit([path])
    assert (file.target_ids, len(file.kernels)) == (["gfx12-5-generic", "gfx90a:xnack+", "gfx942"], 1)
    path.write_bytes(package(3, images))
    with pytest.raises(BadInput, match="version 3"):
        audit([path])


@pytest.mark.parametrize(
    ("built", "wanted", "serves"),
    [
        ("gfx12-5-generic", "gfx1250", True),
        ("gfx12-generic", "gfx1250", False),
        ("gfx11-7-generic", "gfx1171", True),
        ("gfx11-generic", "gfx1171", False),
        ("gfx942", "gfx942:xnack-", True),
        ("gfx942:xnack-", "gfx942:xnack-:sramecc+", True),
        ("gfx9-4-generic:sramecc-:xnack-", "gfx942:sramecc+", False),
    ],
)
def test_which_code_serves_a_target(built, wanted, serves):
    assert gfx.serves(built, wanted) == serves


def test_a_code_object_has_its_features(code, cli):
    targets = ("gfx90a", "gfx90a:xnack+", "gfx90a:xnack-", "gfx90a:xnack", "gfx90a:xnack+:xnack-")
    assert [cli("audit", code, "--target", target, "--kernel", "add").status for target in targets] == [0, 0, 1, 2, 2]


def test_without_lz4(monkeypatch):
    monkeypatch.setitem(sys.modules, "lz4.block", None)
    with pytest.raises(MachineError, match="pip install lz4"):
        decompress("lz4", b"", 0)
