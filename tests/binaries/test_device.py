"""Real code objects, in every kind of container. test_real_files.py has the containers as hipcc writes them."""

import random
import struct
import zlib

import pytest

from pipeline.binaries.audit import audit, findings
from pipeline.binaries.changes import kernel_changes
from pipeline.binaries.compression import zstd
from pipeline.config.matrix import KernelLimits
from pipeline.errors import BadInput
from pipeline.record.audit import FileAudit, Kernel
from tests.binaries.tools import coff, compiled, dll, reported_by_llvm, run, shared

KERNELS = """
kernel void light(global float* p) { p[0] += 1; }
kernel void heavy(global float* p, int n) {
  volatile float stack[100];
  local volatile float tile[64];
  stack[n] = tile[n];
  __asm volatile("" ::: "v99");
  p[0] = stack[n + 1];
}
"""
TARGETS = ["gfx1030", "gfx90a"]


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    for target in TARGETS:
        flags = ["--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-O2"]
        compiled(folder / target, KERNELS, *flags, compiler="clang", suffix=".cl")
        compiled(folder / f"{target}.s", KERNELS, *flags, "-S", compiler="clang", suffix=".cl")
    return folder


def bundle(code, target):
    entries = {
        b"host-x86_64-unknown-linux": b"",
        f"hipv4-amdgcn-amd-amdhsa--{target}:xnack-".encode(): code.read_bytes(),
    }
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    header += b"".join(struct.pack("<QQQ", 256, len(body), len(name)) + name for name, body in entries.items())
    return header.ljust(256, b"\0") + b"".join(entries.values())


def compressed(data, version, size=None):
    method, packed = (0, zlib.compress(data)) if version == 2 else (1, zstd.compress(data))
    layout = {1: "<I8x", 2: "<II8x", 3: "<QQ8x"}[version]
    total = [8 + struct.calcsize(layout) + len(packed)] * (version > 1)
    return b"CCOB" + struct.pack("<HH", version, method) + struct.pack(layout, *total, size or len(data)) + packed


@pytest.mark.parametrize("target", TARGETS)
def test_a_code_object_agrees_with_the_compiler(code, target):
    [file] = audit([code / target])
    said = reported_by_llvm((code / f"{target}.s").read_text())
    assert (file.targets, [kernel.name for kernel in file.kernels]) == ([target], ["heavy", "light"])
    for kernel in file.kernels:
        figures = said[kernel.name]
        assert (kernel.vgprs, kernel.scratch_bytes, kernel.lds_bytes, kernel.occupancy) == tuple(
            figures[key] for key in ("NumVgprs", "ScratchSize", "LDSByteSize", "Occupancy")
        )
        assert f"{kernel.code_bytes:016x} T {kernel.name}\n" in run("llvm-nm", "--print-size", code / target)
        assert kernel.sgprs == figures.get("NumSgprs", figures.get("TotalNumSgprs"))


def test_concatenated_bundles_in_every_container(code, tmp_path):
    first, second = (bundle(code / target, target) for target in TARGETS)
    third = bundle(code / "gfx90a", "gfx9-4-generic")
    parts = [compressed(first, 1), compressed(second, 2), second, compressed(third, 3)]
    (tmp_path / "a.co").write_bytes(bytes(37).join(parts))
    source = r'asm(".section .hip_fatbin,\"FLAGS\"\n.incbin \"a.co\"");'
    compiled(tmp_path / "a.o", source.replace("FLAGS", "a"), "-c")
    shared(tmp_path / "a.so", source.replace("FLAGS", "a"))
    dll(tmp_path / "a.dll", source.replace("FLAGS", "dr"))
    run("ar", "rcT", "thin.a", coff(tmp_path / "b.obj", source.replace("FLAGS", "dr")).name, cwd=tmp_path)
    files = audit([tmp_path / name for name in ("a.co", "a.o", "a.so", "a.obj", "a.dll", "thin.a")])
    assert len(files) == 6
    for file in files:
        assert (file.targets, len(file.kernels)) == (["gfx1030", "gfx9-4-generic", "gfx90a"], 6)
    assert findings(files, targets=["gfx942", "GFX90A:xnack-"], kernels=["hea*"]) == []
    [finding] = findings(files, targets=["gfx90a:xnack+"])
    assert finding.message.startswith("no file has device code for gfx90a:xnack+, only for gfx1030:xnack-, ")


def test_damaged_bundles(code, tmp_path):
    data, path = bundle(code / "gfx90a", "gfx90a"), tmp_path / "a.co"
    for content, said in [
        (data[:-9], "its headers describe"),
        (data + b"junk", "no offload bundle"),
        (compressed(data, 3)[:-9], "its headers describe"),
        (compressed(data, 1)[:-9], "does not have"),
        (compressed(data, 2, size=100), "does not have the 100 bytes"),
        (compressed(data, 3, size=1 << 40), "past the limit"),
        (b"CCOB\x09\0\0\0", "version 9"),
    ]:
        path.write_bytes(content)
        with pytest.raises(BadInput, match=said):
            audit([path])
    chance, refused = random.Random(1), 0
    for _ in range(300):
        content = bytearray(data)
        for _ in range(8):
            content[chance.randrange(len(content))] = chance.randrange(256)
        path.write_bytes(content)
        try:
            audit([path])
        except BadInput:
            refused += 1
    assert refused


def test_expected_targets_and_kernels(code, cli):
    assert cli("audit", code / "gfx90a", "--target", "gfx90a", "--kernel", "light").status == 0
    result = cli("audit", code / "gfx90a", "--target", "gfx90a;gfx942", "--kernel", "iir*", "--json")
    assert result.status == 1
    assert [finding["message"] for finding in result.json["findings"]] == [
        "no file has device code for gfx942, only for gfx90a",
        "no kernel matches 'iir*' for gfx90a",
    ]


def test_a_family_stands_for_its_targets(code, cli):
    [finding] = cli("audit", code / "gfx90a", "--target", "GFX94X-dcgpu", "--json").json["findings"]
    assert finding["message"] == "no file has device code for gfx942, only for gfx90a"


def kernel(name="void ns::add<float>(float*)", target="gfx942", **figures):
    usual = {"vgprs": 10, "sgprs": 20, "scratch_bytes": 0, "code_bytes": 1000, "occupancy": 8}
    return Kernel(name=name, target=target, **usual | figures)


@pytest.mark.parametrize("glob", ["add", "ns::add", "ns::add<float>", "*add*"])
def test_a_kernel_left_out_for_one_target(glob):
    files = [FileAudit(path="a", targets=["gfx1100", "gfx942"], kernels=[kernel()])]
    assert [f.message for f in findings(files, kernels=[glob])] == [
        f"no kernel matches '{glob}' for gfx1100; it is there for gfx942"
    ]
    assert len(findings([FileAudit(path="host-only")], kernels=[glob])) == 1


def changes(before, after, **limit):
    files = [FileAudit(path="old", kernels=before)], [FileAudit(path="new", kernels=after)]
    return kernel_changes(*files, [KernelLimits(**limit)])


def test_kernels_that_came_went_or_stayed():
    found = changes([kernel(), kernel("old")], [kernel(), kernel("new")], removed=False)
    assert [(c.name, bool(c.before), bool(c.after), bool(c.over_limit)) for c in found] == [
        ("old", True, False, True),
        ("new", False, True, False),
    ]


@pytest.mark.parametrize(
    ("limit", "figure", "at_limit", "past"),
    [
        ("vgprs_increase", "vgprs", 12, 13),
        ("sgprs_increase", "sgprs", 22, 23),
        ("scratch_bytes_increase", "scratch_bytes", 2, 3),
        ("spills_increase", "sgpr_spills", 2, 3),
        ("code_percent_increase", "code_bytes", 1020, 1021),
        ("occupancy_decrease", "occupancy", 6, 5),
    ],
)
def test_limits(limit, figure, at_limit, past):
    def faults(value, glob):
        [change] = changes([kernel()], [kernel(**{figure: value})], kernels=[glob], **{limit: 2})
        return len(change.over_limit)

    assert (faults(at_limit, "add"), faults(past, "add"), faults(past, "other")) == (0, 1, 0)
