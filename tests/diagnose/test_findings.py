"""How findings are shaped: ids, repeats, follow-on errors, and logs too large to read line by line."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.diagnose import inputs
from pipeline.diagnose.causes import MAX_FINDINGS, MAX_SYMBOLS
from pipeline.diagnose.logs import diagnose_log
from pipeline.diagnose.rulebook import shipped_rules
from pipeline.record.findings import missing_symbol_id

LINK = """\
[7/9] Linking CXX shared library bin/dsp.dll
FAILED: [code=1] bin/dsp.dll lib/dsp.lib
lld-link: error: undefined symbol: int __cdecl dsp::gain(int)
>>> referenced by src\\a.cpp.obj:(main)
>>> referenced by src\\b.cpp.obj:(run)

lld-link: error: undefined symbol: mix
>>> referenced by src\\b.cpp.obj:(run)
ninja: build stopped: subcommand failed.
"""


@pytest.fixture
def diagnose(tmp_path):
    def run(text, **options):
        log = tmp_path / "build.log"
        log.write_bytes(text if isinstance(text, bytes) else text.encode())
        return diagnose_log(log, **options)

    return run


def test_each_missing_symbol_is_a_finding_and_the_first_lists_them_all(diagnose):
    gain, mix = diagnose(LINK, name="cells/a/build.log")
    assert (gain.id, mix.id) == (missing_symbol_id("dsp::gain"), missing_symbol_id("mix"))
    assert (gain.symbols, mix.symbols) == (["int __cdecl dsp::gain(int)", "mix"], ["mix"])
    assert (gain.input, gain.line, gain.output) == ("cells/a/build.log", 3, "bin/dsp.dll")
    assert gain.referenced_by == ["src\\a.cpp.obj", "src\\b.cpp.obj"]
    assert gain.excerpt == LINK.splitlines()[2:5]
    assert gain.follow_on == ["ninja: build stopped: subcommand failed."]


@pytest.mark.parametrize(
    "line",
    [
        "ld.lld: error: undefined symbol: dsp::gain(int)",
        "a.o:a.cpp:function main: error: undefined reference to 'dsp::gain(int)'",
        'a.obj : error LNK2001: unresolved external symbol "int __cdecl dsp::gain(int)" (__imp_?gain@dsp@@YAHH@Z)',
        "ImportError: /env/dsp.so: undefined symbol: _ZN3dsp4gainEi",
    ],
)
def test_every_tool_gives_one_id_for_one_function(diagnose, line):
    assert [finding.id for finding in diagnose(line)] == [missing_symbol_id("dsp::gain")]


def test_ids_ignore_folders_lines_and_targets_but_not_the_error(diagnose):
    def id_of(text):
        return diagnose(text)[0].id

    first = id_of("/tmp/run1/src/a.hip:75:3: error: '/tmp/run1/x.h' is not built for gfx942\n")
    assert id_of("\n\nC:\\b\\src\\a.hip(90,1): error: 'C:\\b\\x.h' is not built for gfx90a\n") == first
    assert id_of("/tmp/run1/src/b.hip:75:3: error: '/tmp/run1/x.h' is not built for gfx942\n") != first
    assert id_of("/tmp/run1/src/a.hip:75:3: error: expected ';'\n") != first


def test_targets_merge_and_later_errors_of_a_file_fold(diagnose):
    errors = "a.hip:3:1: error: unknown type name 'lane'\na.hip:9:5: error: expected ';'\n"
    first, other = diagnose(f"FAILED: a.o\n{errors * 2}FAILED: b.o\nb.hip:1:1: error: no member named 'x'\n")
    assert (first.repeats, first.output, first.follow_on) == (2, "a.o", ["a.hip:9:5: error: expected ';'"])
    assert (other.line, other.output) == (7, "b.o")


def test_unclassified_shows_the_last_lines(diagnose):
    text = "".join(f"step {number}\n" for number in range(1, 101)) + "\n\n"
    assert diagnose(text) == []
    (finding,) = diagnose(text, failed=True)
    assert (finding.kind, finding.line, finding.excerpt[-2:]) == ("unclassified", 100, ["step 99", "step 100"])


@pytest.mark.parametrize("content", [b"", b"\0\1\2" * 100])
def test_a_failed_step_has_a_finding_whatever_it_printed(diagnose, content):
    assert [finding.kind for finding in diagnose(content, failed=True)] == ["unclassified"]


def test_returns_end_lines_only_in_a_log_without_newlines(diagnose):
    assert diagnose(LINK.replace("\n", "\r")) == diagnose(LINK)
    assert diagnose("10%\r20%\r" + LINK)[0].line == 3


def test_a_hint_says_that_it_guesses_and_shows_the_last_lines(diagnose):
    (finding,) = diagnose("fetching\nError: the mirror sent nonsense\nbye\n")
    assert finding.message == "probably a network failure: Error: the mirror sent nonsense"
    assert (finding.line, finding.excerpt[0], finding.excerpt[-1]) == (2, "fetching", "bye")


@pytest.mark.parametrize(
    ("text", "confidence"),
    [
        (LINK, "certain"),
        ("FAILED test_a.py::test_gain - KeyError: 'gain'\n", "certain"),
        ("rocm-pipeline: error: state the toolchain's rocm.path, as ROCm is missing\n", "certain"),
        ("Error: the mirror sent nonsense\n", "probable"),
        ("hifigan   FAIL: 7 graph breaks\n", "probable"),
        ("+ exit 1\n", "probable"),
        ("curl: (6) no such host\na.c:1:1: error: expected ';'\n", "probable"),
    ],
)
def test_confidence(diagnose, text, confidence):
    assert diagnose(text)[0].confidence == confidence


def test_errors_of_thousands_of_passed_tests_hide_nothing(diagnose):
    error = "RuntimeError: HIP error: invalid argument\n"
    passed = "".join(f"[ RUN      ] A.T{n}\n{error}[       OK ] A.T{n} (1 ms)\n" for n in range(1100))
    assert diagnose(passed) == []
    assert diagnose(f"{passed}[ RUN      ] A.Last\n{error}[  FAILED  ] A.Last (1 ms)\n")[0].line == 3302


@pytest.mark.parametrize("size", [200, 256])
def test_units_reach_across_blocks(diagnose, monkeypatch, size):
    text = (Path(__file__).with_name("units.txt")).read_text("utf-8").replace("\n!", "\n")
    cases = [case.partition("\n")[2] for case in text.split("\n=== ")[1::3]]
    whole = [[(finding.kind, finding.line) for finding in diagnose(case)] for case in cases]
    monkeypatch.setattr(inputs, "BLOCK_BYTES", size)
    assert [[(finding.kind, finding.line) for finding in diagnose(case)] for case in cases] == whole


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_bare_ok_of_unittest_is_a_success(diagnose, ending):
    assert diagnose(f"RuntimeError: HIP error: invalid argument{ending}OK{ending}") == []


def test_a_flood_is_counted_and_hides_nothing(diagnose):
    flood = "".join(f"12:00:{n % 60:02} o{n}.o: undefined reference to `gain'\n" for n in range(100_000))
    gain, other = diagnose(flood + "a.o: undefined reference to `mix'\n")
    assert (gain.repeats, other.line) == (100_000, 100_001)


def test_endless_different_errors_fold_and_say_so(diagnose):
    errors = "".join(f"ld.lld: error: undefined symbol: f{n}\n" for n in range(20_000))
    findings = diagnose(errors + "make: *** [all] Error 2\n")
    assert (len(findings), len(findings[0].symbols)) == (MAX_FINDINGS, MAX_SYMBOLS)
    assert "more lines like line 1,000" in findings[-1].follow_on[-1]
    assert findings[0].follow_on == ["make: *** [all] Error 2"]


def test_harmless_errors_do_not_use_up_the_search(diagnose):
    noise = "".join(f"error: retry number {n}\n" for n in range(6000))
    assert diagnose(noise + "a.c:1:1: error: expected ';'\n")[0].line == 6001


def test_error_at_the_end_of_a_huge_line(diagnose):
    (finding,) = diagnose("first\n" + "x" * 5_000_000 + " a.o: undefined reference to `gain'\n")
    assert (finding.line, finding.symbols) == (2, ["gain"])
    assert len(finding.excerpt[0]) <= 500


@pytest.mark.parametrize("size", [97, 130, 256])
def test_where_blocks_end_makes_no_difference(diagnose, monkeypatch, size):
    whole = diagnose(LINK)
    monkeypatch.setattr(inputs, "BLOCK_BYTES", size)
    assert diagnose(LINK) == whole


PIECES = sorted({text for rule in shipped_rules() for text in rule.text})
SAMPLE_LINES = (Path(__file__).with_name("families.txt")).read_text("utf-8").replace("\n!", "\n").splitlines()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.lists(st.sampled_from([*PIECES, *SAMPLE_LINES]) | st.sampled_from("\n\r'\"(:") | st.text(max_size=3)))
def test_any_failed_log_has_findings_with_real_lines(diagnose, pieces):
    text = "start\n" + "".join(pieces)
    findings = diagnose(text, failed=True)
    assert findings
    assert all(1 <= finding.line <= text.count("\n") + 1 for finding in findings)
