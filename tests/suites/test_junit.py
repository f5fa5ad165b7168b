import os
import subprocess
import sys
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import BadInput
from pipeline.suites import junit, reports
from pipeline.suites.junit import read_junit
from pipeline.suites.plugin.ids import Patterns, from_node_id, module_of
from pipeline.suites.sides import compare
from tests.support.suites import write_files

UNITTEST = """
    import unittest

    class TestUnit(unittest.TestCase):
        def test_passes(self): pass
        def test_fails(self): self.fail("wrong")
        def test_errs(self): raise OSError("broken")
        def test_skips(self): self.skipTest("no GPU")
        @unittest.expectedFailure
        def test_expected(self): self.fail()
        @unittest.expectedFailure
        def test_unexpected(self): pass
        def test_subtests(self):
            for i in range(3):
                with self.subTest(i=i):
                    if i == 2: self.skipTest("last")
                    self.assertTrue(i)

    if __name__ == "__main__":
        import xmlrunner
        unittest.main(testRunner=xmlrunner.XMLTestRunner(output="."))
"""
UNITTEST_STATES = {
    f"test_unit.TestUnit::test_{name}": state
    for state, names in {
        "pass": ["passes"],
        "fail": ["fails", "errs", "unexpected", "subtests"],
        "skip": ["skips"],
        "xfail": ["expected"],
    }.items()
    for name in names
}
PYTEST = """
    import pytest
    calls = []

    @pytest.mark.flaky(reruns=2)
    def test_flaky():
        calls.append(1)
        assert len(calls) > 1

    @pytest.mark.flaky(reruns=2)
    def test_fails_every_rerun(): assert False

    @pytest.mark.xfail(strict=True)
    def test_strict(): pass

    @pytest.fixture
    def leaky():
        yield
        raise OSError

    def test_fails_twice(leaky): assert False

    @pytest.mark.parametrize("text", ["a b", "<&>"])
    def test_text(text): pass
"""


def states(path, **options):
    return {test: result.state for test, result in read_junit(path, **options).items()}


def python(folder, *argv):
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([sys.executable, *argv], cwd=folder, env=env, capture_output=True)


@pytest.mark.parametrize("options", [[], ["-p", "xdist.plugin", "-n", "2"], ["-o", "junit_family=xunit1"]], ids=str)
def test_real_pytest(tmp_path, options):
    files = {
        "test/test_unit.py": UNITTEST,
        "test/test_plain.py": PYTEST,
        "test/test_broken.py": "import no_such_module",
        "test/test_optional.py": "import pytest; pytest.skip('no ffmpeg', allow_module_level=True)",
    }
    common = ["-p", "pytest_rerunfailures", "--continue-on-collection-errors", "--junitxml=r.xml", "--tb=short"]
    python(write_files(tmp_path, files), "-m", "pytest", *common, *options)
    expected = UNITTEST_STATES | {
        "test_broken": "fail",
        "test_optional": "skip",
        "test_plain::test_flaky": "flaky",
        "test_plain::test_fails_every_rerun": "fail",
        "test_plain::test_strict": "fail",
        "test_plain::test_fails_twice": "fail",
        "test_plain::test_text[a b]": "pass",
        "test_plain::test_text[<&>]": "pass",
    }
    assert states(tmp_path / "r.xml") == states(tmp_path / "r.xml", detailed=False) == expected
    tests = read_junit(tmp_path / "r.xml", detailed=False)
    assert tests["test_optional"].reason == "no ffmpeg"
    assert tests["test_broken"].reason == "ModuleNotFoundError: No module named 'no_such_module'"


@pytest.mark.parametrize("argv", [["test_unit.py"], ["-m", "xmlrunner", "test_unit"]], ids=str)
def test_real_unittest_xml_reporting_names_tests_as_pytest_does(tmp_path, argv):
    python(write_files(tmp_path, {"test_unit.py": UNITTEST}), *argv)
    [report] = tmp_path.glob("*TestUnit*.xml")
    assert states(report) == UNITTEST_STATES


@pytest.mark.parametrize(
    "attributes",
    [
        'classname="test.nn.test_conv.TestConv"',
        'classname="nn.test_conv.TestConv"',
        'classname="TestConv" file="nn/test_conv.py"',
        r'classname="TestConv" file="nn\test_conv.py"',
        'classname="__main__.TestConv" file="test/nn/test_conv.py"',
        'classname="test.nn.test_conv.TestConv" file="torch/testing/_internal/common_device_type.py"',
    ],
)
def test_one_identity(tmp_path, attributes):
    (tmp_path / "r.xml").write_text(f'<testsuite><testcase {attributes} name="test_a"><rerun/></testcase></testsuite>')
    assert states(tmp_path / "r.xml") == {from_node_id("test/nn/test_conv.py::TestConv::test_a"): "flaky"}
    assert module_of("nn.test_conv.TestConv::test_a") == "nn.test_conv"


@pytest.mark.parametrize(
    ("pattern", "selected"),
    [
        ("test/nn/test_conv.py::TestConv::test_a", True),
        ("nn.test_conv.TestConv::test_a[x.y]", True),
        ("TestConv::test_a", True),
        ("test_a", True),
        ("test_conv.*::test_a", True),
        ("test/nn/test_conv.py", True),
        ("test_conv.py::TestConv", True),
        ("*test_conv*test_*", True),
        ("test_*", True),
        ("test/test_conv.py", False),
        ("test/test_conv.py::TestConv::test_a", False),
        ("test_", False),
        ("Conv::test_a", False),
        ("test_a[x]", False),
        ("test_a[x?y]", False),
        ("test_other.py::TestConv::test_a", False),
        ("test_b*", False),
        ("~TEST_A", True),
        ("~(Conv and not test_b) or x", True),
        ("~Conv and test_b", False),
        ("~test_a('x')", False),
    ],
)
def test_patterns(pattern, selected):
    assert Patterns([pattern]).selecting("nn.test_conv.TestConv::test_a[x.y]") == [pattern] * selected


PLAIN = '<testcase classname="m" name="t" time="0.1" />'
SKIPPED = '><skipped type="pytest.skip" message="why">{}</skipped></testcase>'
SKIP = PLAIN.removesuffix(" />") + SKIPPED


@pytest.mark.parametrize("detailed", [True, False])
@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "ends early"),
        (f"<testsuite>\n{PLAIN}\n{PLAIN}", 3, "ends early"),
        (f"<testsuite>\n{PLAIN}\n</testcase></testsuite>", 3, "mismatched tag"),
        (f"<testsuite/>\n{PLAIN}", 2, "junk after document"),
        ('<testsuite>\n<testcase classname="m" name="a<b" time="0" /></testsuite>', 2, "not well-formed"),
        ("<testsuite>\n\n<system-out>\x1b[31m</system-out></testsuite>", 3, "not well-formed"),
        (f"{PLAIN}<testsuite>{PLAIN}</testsuite>", 1, "not a JUnit report"),
        (f"<testsuite>\n{SKIP.format('')}\n{SKIP.format(']]>')}</testsuite>", 3, "not well-formed"),
        (f"<testsuite>\n{SKIP.format('&a;')}</testsuite>", 2, "undefined entity"),
        (f"<testsuite>{SKIP.format(chr(10))}{SKIP.format(chr(27))}</testsuite>", 2, "not well-formed"),
        ("<html/>", 1, "not a JUnit report"),
        ('<?xml version="1.0" encoding="nonsense"?><testsuite/>', 1, "cannot be decoded"),
        ('<!DOCTYPE t [\n<!ENTITY a "aaaa">]><testsuite name="&a;"/>', 2, "entities are never expanded"),
        ('<!DOCTYPE t [<!ENTITY a SYSTEM "other.txt">]><testsuite>&a;</testsuite>', 1, "entities are never expanded"),
    ],
)
def test_a_broken_report_names_its_file_and_line(tmp_path, text, line, message, detailed):
    (tmp_path / "r.xml").write_text(text)
    with pytest.raises(BadInput, match=message) as refusal:
        read_junit(tmp_path / "r.xml", detailed=detailed)
    assert (refusal.value.problems[0].file, refusal.value.problems[0].line) == (str(tmp_path / "r.xml"), line)


CASE = st.builds(
    lambda group, name, rest: f'<testcase classname={quoteattr(group)} name={quoteattr(name)} time="0"{rest}',
    st.sampled_from(["m.A", "test.m.A", "A", "", "m::A"]),
    st.sampled_from(["a", "b", "c", "d", "e f", "é", "g&h", "A::a"]),
    st.sampled_from([" />", " />", ' file="m.py"/>', SKIPPED.format("x"), "><failure>x</failure></testcase>"]),
)
QUOTED = st.sampled_from([f"<!--{PLAIN}-->", f"<system-out><![CDATA[{PLAIN}]]></system-out>", f"<?pi {PLAIN}?>", "\n"])


@given(
    st.lists(CASE, max_size=12),
    st.lists(QUOTED | CASE, max_size=3),
    st.integers(1, 400),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_the_bulk_path_reads_what_expat_alone_does(tmp_path_factory, cases, more, chunk, encoding):
    path = tmp_path_factory.getbasetemp() / "bulk.xml"
    path.write_text(f'<testsuite name="pytest">{"".join(cases + more)}</testsuite>', encoding=encoding)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(junit, "_CHUNK", chunk)
        assert states(path, detailed=False) == states(path, detailed=True)


FOLDER = st.dictionaries(st.sampled_from(["1.xml", "2.xml", "sub/1.xml"]), st.lists(CASE, max_size=8), min_size=1)


@given(FOLDER, FOLDER)
def test_counting_unchanged_passes_gives_what_spelling_them_out_does(tmp_path_factory, before, after):
    sides = [
        str(write_files(tmp_path_factory.mktemp("side"), {name: suite(cases) for name, cases in files.items()}))
        for files in (before, after)
    ]
    counted = compare(*sides)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reports, "drop_unchanged", lambda *_: 0)
        spelled = compare(*sides)
    assert counted.counts == spelled.counts
    assert sorted(map(str, counted.changes)) == sorted(map(str, spelled.changes))


def suite(cases):
    return f'<testsuite name="pytest">{"".join(cases)}</testsuite>'


@pytest.mark.parametrize("detailed", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_as_windows_saves_it(tmp_path, encoding, detailed):
    cases = '<testcase classname="m"\n  name="a" />\n\n<testcase classname="m" name="b">\n <skipped/> \n</testcase>'
    (tmp_path / "saved.xml").write_text(f"<testsuite>\n{cases}\n</testsuite>\n\n", encoding, newline="\r\n")
    assert states(tmp_path / "saved.xml", detailed=detailed) == {"m::a": "pass", "m::b": "skip"}


@pytest.mark.parametrize("detailed", [False, True])
@pytest.mark.parametrize("piece", ["x", "é€", "a &lt; b&#10;", "it's &amp; ü"])
def test_a_message_past_the_limit_on_tags_is_shortened(tmp_path, piece, detailed):
    message = piece * (20 * 2**20 // len(piece.encode()))
    long = f'<testcase classname="m" name="a"><failure message="start {message}"/></testcase>'
    (tmp_path / "r.xml").write_text(suite([long, PLAIN]), encoding="utf-8")
    tests = read_junit(tmp_path / "r.xml", detailed=detailed)
    assert (tests["m::a"].state, tests["m::a"].reason[:6], tests["m::t"].state) == ("fail", "start ", "pass")


def test_any_other_endless_tag_meets_a_stated_limit(tmp_path):
    (tmp_path / "r.xml").write_text(f"<testsuite>\n<!--{'x' * 40 * 2**20}--></testsuite>")
    with pytest.raises(BadInput, match="limit of 16 MiB"):
        read_junit(tmp_path / "r.xml")
