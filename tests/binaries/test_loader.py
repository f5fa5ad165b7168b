"""Wheels are judged as the loader loads them."""

import json
import random
import struct
import subprocess
import sys
import zipfile

import pytest

from pipeline.binaries.audit import audit, findings
from tests.binaries.tools import compiled, wheel

CK = "_ZN2at3hip6detail13group_gemm_ckEv"
GLOBAL = "import ctypes, os\nctypes.CDLL(os.path.join(__path__[0], {!r}), mode=ctypes.RTLD_GLOBAL)\n"
LOCAL = "import ctypes, os\nctypes.CDLL(os.path.join(__path__[0], {!r}))\n"


def library(path, *, calls=(), defines=(), links=(), soname="", runpath=None, rpath=None, flags=()):
    """A real library, from assembly, which is quicker to build than C."""
    lines = [".text", *(f".globl {name}\n.type {name},@function\n{name}: ret" for name in defines)]
    lines += [".data", *(f".quad {name}" for name in calls), '.section .note.GNU-stack,"",@progbits', ""]
    words = [*([] if soname is None else ["-soname", soname or path.name]), *flags]
    words += ["--enable-new-dtags", "-rpath", runpath] if runpath else []
    words += ["--disable-new-dtags", "-rpath", rpath] if rpath else []
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["as", "-o", f"{path}.o"], input="\n".join(lines), text=True, check=True)
    words += [word for link in links for word in (f"-L{link.parent}", f"-l:{link.name}")]
    subprocess.run(["ld", "-shared", "-o", path, f"{path}.o", *words], check=True)
    return path


def messages(*paths, **options):
    return [finding.message.partition("!")[2] for finding in findings(audit(paths, **options))]


def random_wheel(chance, folder):
    """Its members, and its two modules. Every library is linked by a module or by an earlier library."""
    names = [f"lib{''.join(chance.choices('bcdfghklmnp', k=6))}.so{chance.choice(['', '.1', '.2.7'])}" for _ in "abc"]
    names = ["_one.so", "_two.so", *names[: chance.randint(1, 3)]]
    places = [chance.choice(["pkg", "pkg/lib", "pkg/lib", "pkg.libs"]) for _ in names]
    links = [set() for _ in names]
    for number in range(2, len(names)):
        for user in chance.sample(range(number), chance.randint(1, 2)):
            links[user].add(number)
    files, members, init = {}, {}, ""
    for number in reversed(range(len(names))):
        up = "/.." * (places[number].count("/") + 1)
        paths = [f"{chance.choice(['$ORIGIN', '${ORIGIN}'])}{up}/{place}" for place in sorted(set(places))]
        paths = [path for path in paths if chance.random() < 0.93]
        paths += chance.choices(["/builder/lib", "$ORIGIN", "$ORIGIN/lib", f"$ORIGIN/gone/..{up}/pkg/lib"], k=1)
        kind = chance.choice(["runpath", "rpath", "rpath"])
        calls = [f"f{other}" for other in links[number]]
        calls += [f"f{chance.randrange(len(names) + 1)}"] if chance.random() < 0.2 else []
        files[number] = library(
            folder / names[number],
            calls=calls,
            defines=[f"f{number}"],
            links=[files[other] for other in sorted(links[number])],
            soname=None if chance.random() < 0.2 else "",
            **({kind: ":".join(paths)} if number < 2 or chance.random() < 0.6 else {}),
        )
        name = names[number]
        if number > 1 and chance.random() < 0.1:
            name = chance.choice([f"{name}.0", name.replace(".so", "-0badf00d.so")])
        members[f"{places[number]}/{name}"] = files[number]
        if number > 1 and not init and chance.random() < 0.25:
            init = chance.choice([GLOBAL, LOCAL]).format(f"../{places[number]}/{name}")
    return members | {"pkg/__init__.py": init}, [f"{places[n]}/{names[n]}" for n in (0, 1)]


# Each module is loaded in a process of its own, after its package is imported.
DLOPEN = """
import ctypes, json, os, sys
errors = []
for root, module in json.load(sys.stdin):
    read, write = os.pipe()
    if not os.fork():
        try:
            sys.path.insert(0, root)
            import pkg
            ctypes.CDLL(os.path.join(root, module), os.RTLD_NOW)
        except OSError as error:
            os.write(write, str(error).encode())
        os._exit(0)
    os.close(write)
    assert os.wait()[1] == 0
    errors.append(os.read(read, 4096).decode())
    os.close(read)
print(json.dumps(errors))
"""


@pytest.mark.parametrize("seeds", [range(120), pytest.param(range(120, 2000), marks=pytest.mark.slow)], ids=len)
def test_the_audit_agrees_with_dlopen(tmp_path, seeds):
    jobs, found = [], []
    for seed in seeds:
        members, modules = random_wheel(random.Random(seed), tmp_path / f"{seed}.build")
        path = wheel(tmp_path / f"pkg-{seed}-py3-none-linux_x86_64.whl", members)
        with zipfile.ZipFile(path) as packed:
            packed.extractall(tmp_path / str(seed))
        jobs += [(str(tmp_path / str(seed)), module) for module in modules]
        found.append(audit([path]))
    done = subprocess.run([sys.executable, "-I", "-S", "-c", DLOPEN], input=json.dumps(jobs), text=True, stdout=-1)
    errors, outcomes = json.loads(done.stdout), []
    for number, (seed, files) in enumerate(zip(seeds, found, strict=True)):
        said = [error for error in errors[2 * number : 2 * number + 2] if error]
        assert bool(findings(files)) == bool(said), (seed, said, findings(files))
        for error in said:  # the loader stops at its first fault, which must be one of the audit's
            if "undefined symbol" in error:
                assert error.rpartition(" ")[2] in [name for file in files for name in file.unresolved], (seed, error)
            else:
                assert error.partition(":")[0] in [f.library for file in files for f in file.load_faults], (seed, error)
        outcomes.append("loads" if not said else "symbol" if "undefined symbol" in said[0] else "library")
    assert all(outcomes.count(outcome) > len(seeds) / 10 for outcome in ("loads", "symbol", "library"))


@pytest.fixture
def core(tmp_path):
    return library(tmp_path / "libcore.so.1", defines=["mix"])


def test_what_is_said_of_a_library_that_is_not_found(tmp_path, core, cli):
    ops = library(tmp_path / "_ops.so", calls=["mix"], links=[core], runpath="$ORIGIN")
    for members, said in [
        ({"w/lib/libcore.so.1": core}, "which no run path reaches (its own is $ORIGIN); add $ORIGIN/lib"),
        ({"w/libcore.so.1.0": core}, "ships it under another name, w/libcore.so.1.0"),
        ({"w/libcore.so.2": library(tmp_path / "libcore.so.2", defines=["mix"])}, "another name, w/libcore.so.2"),
        ({"w/libcore.so.1": "libcore.so.1.0"}, "is not a shared library"),
    ]:  # fmt: skip
        result = cli("audit", wheel(tmp_path / "w.whl", {"w/_ops.so": ops, **members}), "--json")
        [finding] = result.json["findings"]
        assert (result.status, finding["kind"]) == (1, "load") and finding["message"].endswith(said)
    assert messages(wheel(tmp_path / "w.whl", {"w/_ops.so": ops, "w-1.data/platlib/w/libcore.so.1": core})) == []


@pytest.mark.parametrize(
    ("code", "loads"),
    [
        ({"__init__": "torch.ops.load_library(f'libcor{letter}')"}, True),
        ({"__init__": "load('libcore')", "utils": "def load(name): ctypes.CDLL(name + '.so.1')"}, True),
        ({"_dll": "for n in ['core']: ctypes.cdll.LoadLibrary('lib%s.so.1' % n)"}, True),
        ({"__init__": "for file in lib.glob('*.so*'): ctypes.CDLL(file)"}, True),
        ({"__init__": "# ctypes.CDLL('libcore.so.1')"}, False),
        ({"__init__": "ctypes.CDLL('libother.so'); name = 'core'"}, False),
        ({"tests/test_it": "ctypes.CDLL('libcore.so.1')"}, False),
    ],
)
def test_preloads(tmp_path, core, code, loads):
    members = {"w/_ops.so": library(tmp_path / "_ops.so", calls=["mix"], links=[core]), "w/lib/libcore.so.1": core}
    path = wheel(tmp_path / "w.whl", members | {f"w/{name}.py": text for name, text in code.items()})
    assert (messages(path) == []) == loads
    assert messages(path, preloads=["libcore*"]) == []


def test_a_dependency_provides_only_what_is_linked_or_global(tmp_path, core):
    unlinked = wheel(tmp_path / "a.whl", {"a/_ops.so": library(tmp_path / "_ops.so", calls=["mix"])})
    linked = wheel(tmp_path / "b.whl", {"b/_ops.so": library(tmp_path / "_ops.so", calls=["mix"], links=[core])})
    quiet = wheel(tmp_path / "dep-1.whl", {"dep/libcore.so.1": core})
    loud = wheel(tmp_path / "dep-2.whl", {"dep/libcore.so.1": core, "dep/__init__.py": GLOBAL.format(core.name)})
    assert messages(linked, provided_by=[quiet]) == messages(unlinked, provided_by=[loud]) == []
    [message] = messages(unlinked, provided_by=[quiet])
    assert message.endswith("libcore.so.1 defines it, but is not linked")


def test_torch_brings_the_gpu_runtime_that_an_extension_also_ships_renamed(tmp_path):
    runtime, torch = library(tmp_path / "libcudart.so.13"), library(tmp_path / "libtorch.so")
    for links, failures in (([runtime, torch], 0), ([runtime], 1)):
        members = {"v/_C.so": library(tmp_path / "_C.so", links=links), "v.libs/libcudart.3eda8113.so.13": runtime}
        assert len(messages(wheel(tmp_path / "v.whl", members))) == failures


def test_what_rocm_sdk_preloads(tmp_path):
    members = {"w/_ops.so": library(tmp_path / "_ops.so", calls=["hipMalloc", CK])}
    assert len(messages(wheel(tmp_path / "w.whl", members))) == 2
    members["w/_rocm_init.py"] = "rocm_sdk.initialize_process(preload_shortnames=['amdhip64'], check_version='7.14.0')"
    [file] = audit([wheel(tmp_path / "w.whl", members)])
    assert (file.preloads, file.external, len(file.unresolved)) == (["libamdhip64.so*"], ["hipMalloc"], 1)


def test_a_wheel_that_does_not_link_the_cpp_runtime(tmp_path):
    ops = library(tmp_path / "_ops.so", calls=["__gxx_personality_v0", "malloc", "PyLong_FromLong"])
    assert audit([wheel(tmp_path / "w.whl", {"w/_ops.so": ops})])[0].unresolved == ["__gxx_personality_v0"]


@pytest.mark.parametrize("name", ["librocm_sysdeps_liblzma.so.5", "librocm_sysdeps_new.so.1", "libodd.so"])
def test_one_library_does_not_hide_what_torch_lacks(tmp_path, name, cli):
    aotriton = library(tmp_path / "libaotriton_v2.so", calls=["lzma_code"], links=[library(tmp_path / name)])
    hip = library(tmp_path / "libtorch_hip.so", calls=[CK, "hipMalloc"], links=[aotriton], runpath="$ORIGIN")
    path = wheel(tmp_path / "torch.whl", {f"torch/lib/{file.name}": file for file in (aotriton, hip)})
    first, second = cli("audit", path, "--json").json["files"]
    assert (first["unresolved"], second["unresolved"][0]) == ([], "at::hip::detail::group_gemm_ck()")
    reason = f"{name} was not given, and may define them"
    assert first["undecided"] == ([] if "lzma" in name else [{"reason": reason, "symbols": ["lzma_code"]}])
    assert ("could not be judged in full" in cli("audit", path).out) == ("lzma" not in name)


def test_what_is_listed_fails_only_when_expected(tmp_path, core, cli):
    source = (
        "#include <string>\n#include <sys/random.h>\nint f(std::string s) { return getrandom(&(s += s)[0], 1, 0); }"
    )
    links = [core, library(tmp_path / "libamdhip64.so.7"), library(tmp_path / "libc10.so")]
    flags = ["-shared", "-fPIC", "-Wl,--no-as-needed,-rpath,/builder/lib:/usr/lib:$ORIGIN", *links]
    members = {"w/_ops.so": compiled(tmp_path / "_ops.so", source, *flags)}
    members["w-1.dist-info/METADATA"] = "Name: w\nRequires-Dist: Torch>=2\n"
    path = wheel(tmp_path / "w-1-py3-none-manylinux2014_x86_64.manylinux_2_41_x86_64.whl", members)
    result = cli("audit", path, "--json")
    [file] = result.json["files"]
    assert (result.status, file["unprovided_libraries"], file["builder_paths"]) == (0, [core.name], ["/builder/lib"])
    assert file["system_versions"]["GLIBC"] == "2.25"
    [fault] = file["platform_faults"]
    assert "GLIBC_2.25, GLIBCXX_3.4." in fault and "manylinux2014_x86_64" in fault
    for check, rules in [
        ("libraries", ["audit-unprovided-library"]),
        ("run-paths", ["audit-run-path"]),
        ("platform-tag", ["audit-platform-tag"]),
        ("platform-tag=manylinux_2_24", ["audit-platform-tag"]),
        ("platform-tag=manylinux_2_99", []),
    ]:
        assert [f["rule"] for f in cli("audit", path, "--expect", check, "--json").json["findings"]] == rules
    assert "did you mean 'libraries'" in cli("audit", path, "--expect", "library").err
    assert cli("audit", path, "--expect", "platform-tag=linux").status == 2


@pytest.mark.parametrize(("tag", "status"), [("any", 1), ("manylinux_2_28_ppc64le", 1), ("linux_x86_64", 0)])
def test_a_tag_for_another_processor(tmp_path, core, cli, tag, status):
    path = wheel(tmp_path / f"w-1-py3-none-{tag}.whl", {"w/libcore.so": core})
    assert cli("audit", path, "--expect=platform-tag").status == status


def test_a_segment_past_the_end(core, cli):
    data = bytearray(core.read_bytes())
    struct.pack_into("<Q", data, 64 + 32, len(data) + 1)  # the first segment's size in the file
    core.write_bytes(data)
    assert (result := cli("audit", core)).status == 2 and "a segment runs past the end" in result.err


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_wheel_is_read_or_refused(tmp_path, core, method, cli):
    with zipfile.ZipFile(path := tmp_path / "w.whl", "w", method) as out:
        out.write(core, "w/libcore.so.1")
        out.writestr("w/__init__.py", GLOBAL.format(core.name))
    data, chance, statuses = path.read_bytes(), random.Random(method), set()
    for _ in range(60):
        content = bytearray(data)
        content[-chance.randrange(1, chance.choice([200, len(data)]))] = chance.randrange(256)
        path.write_bytes(content)
        statuses.add(cli("audit", path).status)
    assert statuses == {0, 2}


def test_absurd_wheels_and_folders(tmp_path, core, cli):
    for name, content, said in [
        ("d/" * 5000 + "liba.so", core, "nested more than 200 deep"),
        ("../liba.so", core, "outside the environment"),
        ("w/_c.cpython-311-x86_64-linux-gnu.so", "", "not an ELF file"),
    ]:
        result = cli("audit", wheel(tmp_path / "w.whl", {name: content, "w/libcore.so.1": core}))
        assert result.status == 2 and said in result.err
    for code in ("CDLL(" + "(" * 9999, "CDLL(" + "a+" * 99999 + "a)", b"CDLL(\0\xff"):
        assert cli("audit", wheel(tmp_path / "w.whl", {"w/__init__.py": code, "w/libcore.so.1": core})).status == 0
    (tmp_path / "top" / ("d/" * 201)).mkdir(parents=True)
    assert "nested more than 200 deep" in cli("audit", tmp_path / "top").err


def test_an_absurdly_nested_symbol(tmp_path, cli):
    path = library(
        tmp_path / "liba.so", calls=["_Z1f" + "1aI" * 50000 + "i" + "E" * 50000, "_Z1g" + "P" * 500000 + "i"]
    )
    assert len(cli("audit", path, "--json").json["files"][0]["unresolved"]) == 2


def test_a_wheel_that_is_only_audited_alongside_does_not_supply_a_misplaced_library(tmp_path):
    shared = library(tmp_path / "libshared.so", defines=["shared"], soname="libshared.so")
    user = library(tmp_path / "user.so", calls=["shared"], links=[shared])
    broken = wheel(tmp_path / "a-1-py3-none-any.whl", {"a/user.so": user, "a/far/libshared.so": shared})
    other = wheel(tmp_path / "b-1-py3-none-any.whl", {"b/libshared.so": shared})
    assert len(messages(broken, other)) == len(messages(broken)) == 1
