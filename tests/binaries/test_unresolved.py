"""Which missing symbols fail an audit. The stand-in libraries have real libraries' names."""

import zipfile

import pytest

from pipeline.binaries.audit import audit, findings
from pipeline.record.findings import missing_symbol_id
from tests.binaries.tools import compiled, dll, run, shared

CK = "at::hip::detail::group_gemm_ck"


def declared(name):
    *namespace, word = name.split("::")
    return f"namespace {'::'.join(namespace)} {{ int {word}(); }}" if namespace else f'extern "C" int {name}();'


def library(path, *, calls=(), defines=(), links=(), flags=()):
    source = "\n".join(map(declared, (*calls, *defines)))
    source += "".join(f"\nint {name}() {{ return 1; }}" for name in defines)
    source += f"\nint use() {{ return 0{''.join(f' + {name}()' for name in calls)}; }}"
    return shared(path, source, *links, *flags)


def unresolved(*paths, **options):
    return [name.removesuffix("()") for file in audit(paths, **options) for name in file.unresolved]


@pytest.fixture(scope="module")
def stubs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stubs")
    names = ("libamdhip64.so.6", "libMIOpen.so.1", "libtorch_cpu.so", "libc10.so", "libtorch_hip.so", "libodd.so")
    return {name.partition(".")[0]: library(folder / name) for name in names}


def test_a_library_alone(tmp_path, stubs, cli):
    outside = ["hipMalloc", "miopenCreate", "rocblas_sgemm", "PyLong_FromLong"]
    links = [stubs["libamdhip64"], stubs["libMIOpen"]]
    path = library(tmp_path / "libkernels.so", calls=[CK, "warm_cache", "__hip_fatbin", *outside], links=links)
    result = cli("audit", path, "--json")
    [file] = result.json["files"]
    assert (result.status, result.json["verdict"]) == (1, "failed")
    assert file["unresolved"] == ["__hip_fatbin", f"{CK}()", "warm_cache"]
    assert file["external"] == sorted(outside)
    assert {"libamdhip64.so.6", "libc.so.6"} <= set(file["missing_libraries"])
    assert missing_symbol_id(CK) in [finding["id"] for finding in result.json["findings"]]
    assert f"unresolved: {CK}()" in cli("audit", path).out


def test_the_runtime_and_weak_symbols_are_no_failure(tmp_path):
    source = """#include <stdexcept>
    __attribute__((weak)) int optional();
    thread_local int calls;
    double f(double x) {
      if (optional()) throw std::runtime_error("x");
      calls++;
      return __builtin_sin(*new double(x));
    }"""
    assert unresolved(shared(tmp_path / "liba.so", source), shared(tmp_path / "libb.so", source, "-nostdlib")) == []


def test_torch_provides_its_own_namespaces(tmp_path, stubs):
    links = [stubs["libtorch_cpu"], stubs["libc10"]]
    calls = [CK, "at::native::add", "c10::hip::stream", "sgemm_", "wave::fold"]
    assert unresolved(library(tmp_path / "libtorch_hip.so", calls=calls, links=links)) == [CK]
    extension = library(tmp_path / "_ops.so", calls=calls, links=[*links, stubs["libtorch_hip"]])
    assert unresolved(extension) == ["wave::fold"]


def test_an_unknown_library_may_provide_anything_until_it_is_given(tmp_path, stubs):
    middle = library(tmp_path / "libmiddle.so", links=[stubs["libodd"]])
    path = library(tmp_path / "liba.so", calls=["wave::fold"], defines=["wave::mix"], links=[middle])
    assert unresolved(path) == unresolved(path, provided_by=[middle]) == []
    assert unresolved(path, provided_by=[middle, stubs["libodd"]]) == ["wave::fold"]


def test_symbol_versions(tmp_path):
    def versioned(version):
        (tmp_path / version).write_text(f"{version} {{ global: *; }};")
        flags = [f"-Wl,--version-script={tmp_path / version}"]
        return library(tmp_path / f"{version}.d" / "libv.so", defines=["open_ring"], flags=flags)

    new, old = versioned("V2"), versioned("V1")
    path = library(
        tmp_path / "liba.so", calls=["open_ring", "wave::fold", "other::f"], defines=["wave::mix"], links=[new]
    )
    assert unresolved(path) == ["wave::fold"]
    assert "open_ring" not in unresolved(path, provided_by=[new])
    assert "open_ring" in unresolved(path, provided_by=[old])


def test_another_build_of_the_same_library_provides_nothing(tmp_path):
    library(tmp_path / "bad" / "libk.so", calls=[CK])
    library(tmp_path / "good" / "libk.so", calls=[CK], defines=[CK])
    (tmp_path / "bad" / "libk.so.1").symlink_to("libk.so")
    found = audit([tmp_path], root=tmp_path)
    assert [(file.path, len(file.unresolved)) for file in found] == [("bad/libk.so", 1), ("good/libk.so", 0)]


def test_a_wheel(tmp_path, cli):
    core = library(tmp_path / "libcore.so", defines=["wave::mix"])
    ops = library(tmp_path / "_ops.so", calls=["wave::mix", "wave::fold"], links=[core])
    with zipfile.ZipFile(wheel := tmp_path / "wave.whl", "w") as out:
        out.write(ops, "wave/_ops.so")
        out.write(core, "wave/lib/libcore.so")
        out.writestr("wave/notes.txt", "MZ is no program")
    found = audit([wheel], root=tmp_path)
    assert [(f.path, f.unresolved) for f in found] == [
        ("wave.whl!wave/_ops.so", ["wave::fold()"]),
        ("wave.whl!wave/lib/libcore.so", []),
    ]
    assert (cli("audit", ops).status, cli("audit", ops, "--with", wheel).status) == (0, 1)
    wheel.write_bytes(wheel.read_bytes()[:-100])
    assert (result := cli("audit", wheel)).status == 2 and "cut off" in result.err


def test_dlls(tmp_path):
    core = dll(tmp_path / "Core.dll", "namespace w { __declspec(dllexport) int fold() { return 0; } }")
    stale = dll(tmp_path / "old" / "core.dll", "__declspec(dllexport) int other() { return 0; }")
    source = "namespace w { __declspec(dllimport) int fold(); } int f() { return w::fold(); }"
    top = dll(tmp_path / "top.dll", source, tmp_path / "Core.lib")
    assert audit([top])[0].missing_libraries == ["Core.dll"]
    assert unresolved(top) == unresolved(top, core) == []
    assert [finding.id for finding in findings(audit([top, stale]))] == [missing_symbol_id("w::fold")]


def test_objects_and_archives_are_not_linked_yet(tmp_path):
    compiled(tmp_path / "a.o", "int f(); int g() { return f(); }", "-c")
    run("ar", "rc", "a.a", "a.o", cwd=tmp_path)
    assert [(file.unresolved, file.external) for file in audit([tmp_path])] == [([], ["f()"])] * 2


@pytest.mark.parametrize(("content", "said"), [(None, "no such file"), (b"", "empty"), (b"text", "not a wheel")])
def test_bad_files(tmp_path, cli, content, said):
    if content is not None:
        (tmp_path / "x.so").write_bytes(content)
    result = cli("audit", tmp_path / "x.so", "--json")
    assert result.status == 2 and said in result.json["error"]["message"]
    assert "there is no binary" in cli("audit", tmp_path).err


def test_a_member_past_the_limit(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("pipeline.binaries.inputs.MAX_MEMBER_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.whl", "w", zipfile.ZIP_DEFLATED) as out:
        out.writestr("big.so", b"\x7fELF" + bytes(2000))
    assert "big.so would unpack to 2,004 bytes" in cli("audit", tmp_path / "a.whl").err


def test_an_empty_extension_module_in_a_folder_is_refused(cli, tmp_path):
    (tmp_path / "_C.cpython-311-x86_64-linux-gnu.so").touch()
    done = cli("audit", tmp_path)
    assert (done.status, "is named as an extension module" in done.err) == (2, True)
