"""A promised symbol, against what a real compiler and linker made of it."""

import pytest

from tests.support.project import ADD_CLIP

GUARD_PEAK = """\
--- a/level.c
+++ b/level.c
@@ -3,2 +3,6 @@
 int level(int sample) { return GAIN * sample + OFFSET; }
+#ifdef WITH_PEAK
 int headroom(int sample) { return 100 - peak(sample); }
+#else
+int headroom(int sample) { return 100 - sample; }
+#endif
"""


@pytest.fixture(autouse=True)
def no_suites(project):
    del project.matrix["suites"]


def checks(record):
    return [(check["state"], check["detail"]) for check in record["promises"]]


def test_a_hidden_definition_is_evidence_and_a_misspelt_name_has_none(build, project):
    project.component["options"]["CMAKE_C_VISIBILITY_PRESET"] = "hidden"
    project.add_patch("clip", ADD_CLIP, promises={"symbols": ["clip", "clipp", "lip", "dsp::clip"]})
    unknown = ("not-checkable", "no object is known to define it or refer to it; check its spelling")
    assert checks(build("--baseline", "unpatched")[1]) == [("kept", "peak.c.o defines it"), *[unknown] * 3]


def test_a_reference_that_a_static_library_meets_is_evidence_and_a_weak_one_is_not(build, project):
    calls = "int atexit(void *), maybe(void) __attribute__((weak));\nint end(void) { return atexit(0) + maybe(); }"
    project.edit("level.c", "int peak(int sample);", f"int peak(int sample);\n{calls}")
    project.add_patch("clip", ADD_CLIP, promises={"symbols": ["atexit", "maybe"]})
    strong, weak = checks(build()[1])
    assert (strong, weak[0]) == (("kept", "level.c.o refers to it"), "not-checkable")


def test_a_call_that_a_patch_takes_out_needs_the_baseline_or_another_cell(build, project):
    project.matrix["matrix"]["flavour"] = ["full", "lean"]
    project.matrix["cells"] = [{"when": {"flavour": "lean"}, "options": {"WITH_PEAK": "OFF"}}]
    project.add_patch("guard", GUARD_PEAK, promises={"symbols": ["peak"]})
    assert checks(build("--cell", "*lean")[1]) == [
        ("not-checkable", "no object is known to define it or refer to it; one in a cell that was left out may")
    ]
    assert checks(build("--cell", "*lean", "--baseline", "unpatched")[1]) == [
        ("kept", "it links, and was undefined on the baseline")
    ]
    assert checks(build()[1])[1] == ("kept", "nothing lacks it here, and in linux-cpu-flavourfull peak.c.o defines it")


def test_a_symbol_that_is_defined_twice_is_not_called_undefined(build, project):
    project.edit("level.c", "int peak(int sample);", "int peak(int sample);\nint clip(int sample) { return 0; }")
    project.add_patch("clip", ADD_CLIP, promises={"symbols": ["clip"]})
    status, record = build()
    assert (status, record["findings"][0]["rule"]) == (1, "duplicate-symbol")
    assert checks(record) == [("not-checkable", "meter was not built")]
