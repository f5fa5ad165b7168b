"""What a component's hipify sees of the torch that it needs, and when it runs again."""

import hashlib
import random
from pathlib import Path

import pytest

from tests.support.images import write_dockerfile
from tests.support.project import ADD_CLIP
from tests.support.repos import write_files
from tests.support.runs import stages

TRANSLATOR = """\
from pathlib import Path
def matched_files_iter(*_, **__): return []
def hipify(project_directory, is_pytorch_extension, **_):
    if is_pytorch_extension:
        torch = Path(__file__).parents[2]
        print("sees", *sorted(file.name for file in torch.rglob("*") if file.is_file()))
    print("first edition")
    return {}
"""
NEW_FILE = "--- /dev/null\n+++ b/late\n@@ -0,0 +1 @@\n+new\n"
SECOND_EDITION = """\
--- a/torch/utils/hipify/hipify_python.py
+++ b/torch/utils/hipify/hipify_python.py
@@ -7,2 +7,2 @@
-    print("first edition")
+    print("second edition")
     return {}
"""


@pytest.fixture
def torch(project):
    files = {"torch/include/c10/cuda/stream.h": "", "torch/utils/hipify/hipify_python.py": TRANSLATOR}
    write_files(project.root / "torch", files)
    component = {"recipe": "torch-headers", "source": {"path": "torch"}}
    project.matrix |= {"matrix": {"gpu": ["gfx942"]}, "components": {"torch": component, "meter": project.component}}
    project.component |= {"needs": ["torch"], "expect": {"targets": False}}
    return component


def said(record):
    [log] = Path(record["folder"]).glob("cells/*/meter/logs/hipify.log")
    return log.read_text().splitlines()


def reused(record, cell=0):
    return [stages(record, cell, component)["hipify"]["reused"] for component in (0, 1)]


def test_a_new_header_rebuilds_the_component_without_translating_it_again(build, project, torch):
    record = build("--no-test")[1]
    assert (reused(record), said(record)) == ([False, False], ["sees hipify_python.py", "first edition"])
    write_files(project.root / "torch", {"torch/include/c10/cuda/event.h": ""})
    record = build("--no-test")[1]
    assert (reused(record), stages(record)["build"]["reused"]) == ([False, True], False)


def test_a_patch_of_the_translator_translates_everything_again(build, project, torch):
    build("--no-test")
    (project.root / "edition.patch").write_text(SECOND_EDITION)
    sha256 = hashlib.sha256(SECOND_EDITION.encode()).hexdigest()
    torch["patches"] = [{"name": "edition", "file": "edition.patch", "sha256": sha256}]
    record = build("--no-test")[1]
    assert (reused(record), said(record)[-1]) == ([False, False], "second edition")


def test_of_cells_that_share_a_translation_one_ran_it(build, project, torch):
    project.matrix["matrix"]["gpu"] += ["gfx90a", "gfx950"]
    record = build("--no-test")[1]
    by_component = zip(*(reused(record, cell) for cell in range(3)), strict=True)
    assert [sorted(cells) for cells in by_component] == [[False, True, True]] * 2


def test_a_failure_in_the_headers_is_the_only_finding(build, project, torch):
    (project.root / "torch/torch/utils/hipify/hipify_python.py").write_text("raise OSError('no translator here')\n")
    record = build()[1]
    assert [component["status"] for component in record["cells"][0]["components"]] == ["failed", "not-run"]
    assert [finding["component"] for finding in record["findings"]] == ["torch"]


@pytest.mark.docker
def test_a_toolchain_that_does_not_answer_is_the_machines_fault_even_if_hipify_fails_too(cli, project, torch):
    project.matrix["toolchains"]["tools"] = {
        "dockerfile": str(write_dockerfile(project.root)),
        "python": "no-python",
        "versions": {"python": ["no-python"]},
    }
    result = cli("build", project.file, "--out", project.root / "run")
    assert (result.status, "the toolchain's 'no-python' failed" in result.err) == (3, True), result.err


def test_translations_keep_to_the_number_of_jobs(build, project, torch):
    trace = project.root / "trace"
    with (project.root / "torch/torch/utils/hipify/hipify_python.py").open("a") as translator:
        mark = f"open({str(trace)!r}, 'a').write"
        translator.write(f"{mark}('+'); __import__('time').sleep(0.2); {mark}('-')\n")
    build("--no-test", "--jobs", "1")
    assert trace.read_text() == "+-+-"


def test_any_input_and_nothing_else_makes_hipify_run_again(build, project, torch):
    translator = project.root / "torch/torch/utils/hipify/hipify_python.py"
    inputs = {
        "a source file": lambda: project.write("new.cu", ""),
        "a patch": lambda: project.add_patch("clip", ADD_CLIP),
        "the translator": lambda: translator.write_text(f"{TRANSLATOR}# edited\n"),
        "the toolchain": lambda: project.toolchain.update(versions={"compiler": ["echo", "2"]}),
    }
    others = {
        "an option": lambda: project.component["options"].update(GAIN="3"),
        "the GPU": lambda: project.matrix["matrix"].update(gpu=["gfx950"]),
        "a later patch": lambda: project.add_patch("late", NEW_FILE, stage="after-hipify"),
    }
    build("--no-test")
    for what, change in random.Random(7).sample([*inputs.items(), *others.items()], len(inputs | others)):
        change()
        assert (what, stages(build("--no-test")[1])["hipify"]["reused"]) == (what, what in others)
