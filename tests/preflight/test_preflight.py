"""The command, on tiny projects that the host's tools build."""

import pytest

from pipeline.inventory import collect as taking
from pipeline.record.folder import INVENTORY
from pipeline.record.inventory import read_inventory, write_inventory
from tests.preflight.projects import Project

CMAKE = "CMakeLists.txt"


@pytest.fixture
def project(cli, tmp_path):
    return Project(cli, tmp_path / "with space")


@pytest.fixture
def built(project, shared_run):
    return shared_run(project)


def inventory_file(project):
    return next((project.root / "run").glob(f"cells/*/tiny/{INVENTORY}"))


def cell(result):
    return result.json["cells"][0]


def outcome(result):
    return result.status, cell(result)["verdict"], cell(result)["checked"]["compiled"]


def test_an_inventory_lists_commands_inputs_symbols_and_links_without_the_machines_paths(built):
    inventory = read_inventory(inventory_file(built))
    name = "${build}/CMakeFiles/core.dir/src/blas.cpp.o"
    assert "-DUSE_FAST" in inventory.objects[name].command
    assert "${src}/src/blas.cpp" in inventory.objects[name].command
    assert "${src}/include/config.h" in [inventory.names[number] for number in inventory.objects[name].inputs]
    assert inventory.shape_of(name).defined["strong"] == ["_ZN3ops4blasEi"]
    assert inventory.shape_of(name).needed == {"strong": ["_ZN3ops4fastEi"]}
    assert {name, "${build}/libutil.a"} <= set(inventory.links["${build}/libcore.so.1.0"])


def test_no_change_runs_nothing_and_an_edit_compiles_one_file(built):
    assert outcome(built.preflight()) == (0, "no-fault-found", 0)
    assert not list((built.root / "preflight").rglob("*.log"))
    built.append("src/core.cpp", "// note")
    result = built.preflight()
    assert result.json["verdict"] == "passed"
    assert cell(result)["checked"] == {"objects": 8, "stale": 1, "compiled": 1}


def test_an_unguarded_call_is_certain_after_one_file_though_all_are_stale(built, monkeypatch, tmp_path):
    built.call("src/blas.cpp", "extra")
    built.append("include/common.h", "// moved pin")
    real = built.build(out="real").json["findings"][0]
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    result = built.preflight()
    assert (result.status, result.json["verdict"]) == (1, "failed")
    assert cell(result)["checked"] == {"objects": 8, "stale": 8, "compiled": 1}
    (finding,) = result.json["findings"]
    assert finding["location"] == {"file": "src/blas.cpp", "line": 9}
    assert "`USE_EXTRA` is OFF" in finding["explanation"][-1]
    assert all(finding[key] == real[key] for key in ("id", "kind", "symbols", "cells", "explanation", "reproduce"))
    assert "::error file=src/blas.cpp,line=9," in result.err
    assert "will fail" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize(
    "definition",
    [
        "int ops::nowhere(int x) { return x; }",
        '#include "../late.inc"',
        "#define MAKE(end) int ops::now##end(int x) { return x; }\nMAKE(here)",
    ],
)
def test_an_unchecked_file_may_come_to_define_the_symbol(project, definition):
    project.files["late.inc"] = "int ops::nowhere(int x) { return x; }\n" * ("late" in definition)
    project.append("src/fast.cpp", f"#if LEVEL == 2\n{definition}\n#endif")
    assert project.build().status == 0
    project.call("src/blas.cpp", "nowhere")
    project.replace("include/config.h", "LEVEL 1", "LEVEL 2")
    assert outcome(project.preflight()) == (0, "no-fault-found", 8)


def test_a_library_that_links_but_cannot_load_will_fail(built):
    built.call("src/plugin.cpp", "nowhere")
    (finding,) = built.preflight().json["findings"]
    assert (finding["rule"], finding["symbols"]) == ("audit-unresolved", ["ops::nowhere(int)"])


def test_system_libraries_and_thread_locals_are_resolved_by_the_real_linker(project):
    project.append("src/table.cpp", "thread_local int depth = 1;")
    project.append("src/core.cpp", "extern __thread int depth;\nint deep() { return depth; }")
    assert project.build().status == 0
    project.append("src/app.cpp", 'extern "C" int openpty(...);\nint terminal() { return openpty(); }')
    assert outcome(project.preflight()) == (0, "no-fault-found", 1)
    project.replace("src/table.cpp", "thread_local int depth = 1;", "")
    assert project.preflight().json["findings"][0]["symbols"] == ["depth"]


@pytest.mark.parametrize(
    ("file", "text", "kind"),
    [
        ("src/util.cpp", "int broken = undeclared;", "compile"),
        (CMAKE, "add_library(gone SHARED gone.cpp)", "configure"),
        (CMAKE, "target_link_libraries(app PRIVATE no_such_library)", "link"),
    ],
)
def test_other_failures(built, file, text, kind):
    built.append(file, text)
    result = built.preflight()
    assert (result.status, result.json["findings"][0]["kind"]) == (1, kind)


def test_a_spent_budget_is_incomplete_and_says_how_much_is_left(built):
    built.append("include/common.h", "// moved pin")
    built.files["slow.sh"] = 'case "$*" in *table.cpp*) sleep 600;; esac\nexec "$@"\n'
    built.options = {"CMAKE_CXX_COMPILER_LAUNCHER": "sh;${src}/slow.sh"}
    result = built.preflight("--budget", "1s")
    assert (result.status, result.json["verdict"], result.json["findings"]) == (4, "incomplete", [])
    left = 8 - cell(result)["checked"]["compiled"]
    assert f"the budget of 1 s ran out with {left} stale object" in cell(result)["reasons"][0]


def test_a_variable_or_a_file_of_options_makes_objects_stale(project):
    project.files["flags.rsp"] = "-DUNUSED\n"
    project.append(CMAKE, "set_property(SOURCE src/table.cpp PROPERTY COMPILE_OPTIONS @${CMAKE_SOURCE_DIR}/flags.rsp)")
    project.files["elsewhere/feature.h"] = ""
    assert project.build().status == 0
    project.files["flags.rsp"] = "-Dtable=renamed\n"
    assert outcome(project.preflight()) == (1, "will-fail", 1)
    project.files["flags.rsp"] = "-DUNUSED\n"
    project.settings = {"env": {"CPATH": "${src}/elsewhere"}}
    assert project.preflight().json["findings"][0]["symbols"] == ["ops::nowhere(int)"]


@pytest.mark.parametrize("system", ["linux", "windows"])
def test_an_expected_kernel_counts_only_while_the_linker_takes_its_object(project, system):
    project.system = system
    assert project.build().status == 0
    inventory = read_inventory(inventory_file(project))
    inventory.names.append("scale_kernel(float*)")
    (entry,) = (entry for name, entry in inventory.objects.items() if "/util.cpp." in name)
    entry.shape.kernels = {"gfx942": [len(inventory.names) - 1]}  # the host has no HIP compiler
    write_inventory(inventory_file(project), inventory)
    project.settings = {"expect": {"kernels": ["scale_kernel"]}}
    assert outcome(project.preflight()) == (0, "no-fault-found", 0)
    project.replace("src/core.cpp", "  x += util(x);\n", "")
    assert project.preflight().json["findings"][0]["rule"] == "audit-kernel"


def test_generated_sources_come_from_a_real_tool(project):
    project.files["tool.cpp"] = 'extern "C" int puts(const char*);\nint main() { puts("int made() { return 1; }"); }\n'
    project.append(
        CMAKE,
        "add_executable(tool tool.cpp)\n"
        "add_custom_command(OUTPUT made.cpp COMMAND tool > made.cpp)\n"
        "target_sources(app PRIVATE made.cpp)",
    )
    project.append("src/app.cpp", "int made();\nint uses() { return made(); }")
    assert project.build().status == 0
    project.replace("tool.cpp", "int made()", "int other()")
    result = project.preflight()
    assert (result.status, result.json["findings"][0]["symbols"]) == (1, ["made()"])
    assert "core.dir" not in next((project.root / "preflight").rglob("generate.log")).read_text()


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("target_compile_options(core PRIVATE -flto)", "their symbols are not final"),
        ("target_link_options(core PRIVATE -Wl,-T,${PROJECT_SOURCE_DIR}/more.ld)", "a linker script"),
        ("target_link_options(core PRIVATE -Wl,--gc-sections -Wl,--no-undefined)", "may discard a reference"),
    ],
)
def test_what_symbols_cannot_show_needs_the_real_objects(project, setting, reason):
    project.files["more.ld"] = "SECTIONS { .more : { *(.more) } } INSERT AFTER .text;\n"
    project.append(CMAKE, f"target_compile_options(core PRIVATE -ffunction-sections)\n{setting}")
    if "gc-sections" in setting:
        project.append("src/table.cpp", "int never_called() { return ops::nowhere(1); }")
    assert project.build().status == 0
    project.append(CMAKE, "# note")
    assert cell(project.preflight())["verdict"] == "no-fault-found"
    # The same, were the objects too slow to compile.
    inventory = read_inventory(inventory_file(project))
    for entry in inventory.objects.values():
        entry.seconds = 1000
    write_inventory(inventory_file(project), inventory)
    result = project.preflight()
    assert result.status == 4
    assert reason in " ".join(cell(result)["reasons"])


def test_a_component_is_checked_against_the_changed_one_that_it_needs(project):
    project.append(CMAKE, "install(FILES include/common.h include/config.h DESTINATION include)")
    project.files["user/main.cpp"] = "#include <common.h>\nint main() { return ops::counter; }\n"
    project.files["user/CMakeLists.txt"] = (
        "cmake_minimum_required(VERSION 3.20)\nproject(user CXX)\nfind_library(CORE core REQUIRED)\n"
        "add_executable(user main.cpp)\ntarget_include_directories(user PRIVATE ${CMAKE_PREFIX_PATH}/include)\n"
        "target_link_libraries(user ${CORE})\ninstall(TARGETS user)\n"
    )
    project.others = {"user": {"recipe": "cmake", "source": {"path": "source/user"}, "needs": ["tiny"]}}
    assert project.build().status == 0
    project.replace("src/core.cpp", "int ops::counter = 1;", "")
    project.replace("src/plugin.cpp", " + counter", "")
    result = project.preflight()
    assert [part["verdict"] for part in cell(result)["components"]] == ["no-fault-found", "will-fail"]
    assert result.json["findings"][0]["symbols"] == ["ops::counter"]


def test_another_toolchain_or_no_inventory_is_incomplete_and_a_damaged_one_is_refused(built):
    built.append("src/core.cpp", "// note")
    file = inventory_file(built)
    inventory = read_inventory(file)
    inventory.toolchain = "another"
    write_inventory(file, inventory)
    result = built.preflight()
    assert (result.status, cell(result)["reasons"]) == (4, ["tiny: the inventory was made with another toolchain"])
    whole = file.read_bytes()
    assert whole[4] & 4  # zstd's flag for a checksum, without which a changed byte may give another symbol
    for damaged in (whole[:100], whole[:-1] + bytes([whole[-1] ^ 1])):
        file.write_bytes(damaged)
        result = built.preflight()
        assert (result.status, result.json["error"]["file"]) == (2, str(file))
    file.unlink()
    assert "no inventory" in cell(built.preflight())["reasons"][0]


def test_a_build_passes_though_its_inventory_fails(project, monkeypatch):
    monkeypatch.setattr(taking, "shape_of", lambda path: 1 / 0)
    assert project.build().status == 0
    project.append("src/core.cpp", "// note")
    result = project.preflight()
    assert result.status == 4
    assert "ZeroDivisionError" in cell(result)["reasons"][0]


def test_bad_arguments_are_refused_and_a_run_is_never_replaced(built):
    assert "90s" in built.preflight("--budget", "soon").err
    assert built.preflight("--out", built.root / "run").status == 2
    assert inventory_file(built).is_file()


def test_a_build_with_a_baseline_compiles_edited_files_first(built, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PIPELINE_WORK", str(tmp_path / "fresh"))
    built.append("src/app.cpp", "int broken = undeclared;")
    result = built.build("--baseline", built.root / "run", out="next")
    assert result.json["findings"][0]["location"]["file"] == "src/app.cpp"
    assert not list((tmp_path / "fresh").rglob("table.cpp.o"))
    built.replace("src/app.cpp", "undeclared", "1")
    assert built.build("--baseline", built.root / "run", out="next").status == 0
    stages = built.build(out="again").json["cells"][0]["components"][0]["stages"]
    assert next(stage for stage in stages if stage["name"] == "build")["reused"]
