"""`run-204d1ca` is what release 204d1ca left of `old_project`, without its logs and artifacts."""

import shutil
from pathlib import Path

import pytest

from pipeline.preflight import command, unchanged
from pipeline.record.folder import INVENTORY
from pipeline.record.inventory import read_inventory, write_inventory
from tests.preflight.projects import Project

OLD_RUN = Path(__file__).with_name("run-204d1ca")
# That release knew no inputs of an object from a custom command, such as FindHIP's.
CUSTOM_OBJECT = """\
add_custom_command(OUTPUT custom.o COMMAND c++ -fPIC -c ${CMAKE_SOURCE_DIR}/src/custom.cpp -o custom.o)
target_sources(plugin PRIVATE custom.o)"""


def old_project(cli, root):
    project = Project(cli, root)
    project.files["src/custom.cpp"] = "int custom() { return 1; }\n"
    project.append("CMakeLists.txt", CUSTOM_OBJECT)
    return project


@pytest.fixture
def project(cli, tmp_path, monkeypatch):
    """This host's compiler and its one header pass for those that the run had."""
    shutil.copytree(OLD_RUN, tmp_path / "run")
    inventory = read_inventory(file := next((tmp_path / "run").rglob(INVENTORY)))
    assert inventory.kept_files is None
    inventory.digests = {name: digest for name, digest in inventory.digests.items() if name.startswith("${")}
    write_inventory(file, inventory)
    for module in (command, unchanged):
        monkeypatch.setattr(module, "toolchain_of", lambda *_: inventory.toolchain)
    return old_project(cli, tmp_path)


def outcome(result):
    return result.json["cells"][0]["verdict"], result.json["cells"][0]["checked"]["compiled"]


def test_with_nothing_changed_nothing_is_compiled(project):
    assert outcome(project.preflight()) == ("no-fault-found", 0)


def test_an_edit_and_an_option_still_get_their_verdicts(project):
    project.options = {"CMAKE_CXX_FLAGS": "-DUSE_EXTRA"}
    assert project.preflight().json["findings"][0]["symbols"] == ["ops::extra(int)"]
    project.options = {}
    project.append("src/core.cpp", "// note")
    assert outcome(project.preflight()) == ("no-fault-found", 2)


def test_it_kept_no_passed_variables_so_it_vouches_for_no_object(project):
    project.settings = {"pass_env": ["CPATH"]}
    assert outcome(project.preflight()) == ("no-fault-found", 9)
