"""`rocm-pipeline diagnose`: its inputs, users' rules, and what it prints."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import pytest

from pipeline.diagnose import inputs
from pipeline.diagnose.rule_files import RuleEntry, read_rules
from pipeline.diagnose.rulebook import Rule, compiled, shipped_rules
from tests.support.github import github  # noqa: F401
from tests.support.repos import write_files

BAD = b"[1/2] Linking\nld.lld: error: undefined symbol: gain\n>>> referenced by a.o:(main)\n"
GOOD = b"[2/2] Linking\n"


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


ACTIONS_ZIP = zipped({"0_lint.txt": GOOD, "1_build.txt": BAD, "build/3_Compile.txt": BAD, "build/system.txt": b""})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def places(result):
    return [(finding["input"], finding["line"]) for finding in result.json["findings"]]


@pytest.mark.parametrize(
    ("files", "argument", "place"),
    [
        ({"a.log": BAD}, "a.log", "a.log"),
        ({"a.log.gz": gzip.compress(BAD)}, "a.log.gz", "a.log.gz"),
        ({"a.gz": gzip.compress(BAD.decode().encode("utf-16"))}, "a.gz", "a.gz"),
        ({"logs.zip": ACTIONS_ZIP}, "logs.zip", "logs.zip/1_build.txt"),
        ({"logs.zip": zipped({"build/3_Compile.txt": BAD})}, "logs.zip", "logs.zip/build/3_Compile.txt"),
        ({"d/a.log": GOOD, "d/empty": b"", "d/lib.so": b"\0" * 99, "d/e/b.gz": gzip.compress(BAD)}, "d", "d/e/b.gz"),
    ],
)
def test_inputs(cli, folder, files, argument, place):
    write_files(folder, files)
    result = cli("diagnose", "--json", argument)
    assert (result.status, result.json["verdict"], places(result)) == (1, "failed", [(place, 2)])


@pytest.mark.parametrize("data", [BAD, gzip.compress(BAD)], ids=["plain", "gzip"])
def test_standard_input(data):
    done = subprocess.run(
        [sys.executable, "-m", "pipeline", "diagnose", "--json", "-"], input=data, capture_output=True
    )
    assert (done.returncode, json.loads(done.stdout)["findings"][0]["symbols"]) == (1, ["gain"])


def test_actions_run(cli, github):  # noqa: F811
    url = github.run("dsp/dsp", 7, logs=ACTIONS_ZIP)
    assert places(cli("diagnose", "--json", url)) == [(f"{url}/1_build.txt", 2)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n \n", "is empty"),
        (b"\x7fELF" + bytes(range(256)), "is binary"),
        (gzip.compress(BAD * 50)[:-20], "cut off or damaged"),
        (ACTIONS_ZIP[:-30], "cut off or damaged"),
        (zipped({"a.txt": b""}), "holds no log"),
    ],
    ids=["empty", "blank", "binary", "cut gzip", "cut zip", "no log in zip"],
)
def test_what_is_no_log_is_refused(cli, folder, content, words):
    write_files(folder, {"input": content})
    result = cli("diagnose", "--json", "input")
    assert (result.status, result.json["error"]["file"]) == (2, "input")
    assert words in result.err


@pytest.mark.parametrize("content", [gzip.compress(GOOD * 999), zipped({"a": GOOD * 999})], ids=["gzip", "zip"])
def test_unpacking_has_a_limit(cli, folder, monkeypatch, content):
    monkeypatch.setattr(inputs, "UNPACKED_LIMIT", 1000)
    write_files(folder, {"input": content})
    result = cli("diagnose", "input")
    assert (result.status, "unpacks to more than" in result.err) == (2, True)


def test_a_gzipped_log_inside_a_zip_is_read(cli, folder):
    with zipfile.ZipFile(folder / "logs.zip", "w") as archive:
        archive.writestr("setup.log", GOOD)
        archive.writestr("build.log.gz", gzip.compress(BAD))
    findings = cli("diagnose", "logs.zip", "--json").json["findings"]
    assert [(found["input"], found["symbols"]) for found in findings] == [("logs.zip/build.log.gz", ["gain"])]


def test_a_good_log_passes_unless_it_is_known_to_have_failed(cli, folder):
    write_files(folder, {"a.log": GOOD})
    result = cli("diagnose", "a.log")
    assert (result.status, result.out) == (0, "No failure found.\n")
    assert cli("diagnose", "--failed", "a.log").out.startswith("unclassified: ")


def test_logs_of_one_failure_merge_and_named_causes_come_first(cli, folder):
    write_files(folder, {"a": b"make: *** [all] Error 2\n", "b": BAD, "c": BAD.replace(b"a.o", b"c.o")})
    link, unknown = cli("diagnose", "--json", "a", "b", "c").json["findings"]
    assert (link["referenced_by"], unknown["kind"]) == (["a.o", "c.o"], "unclassified")


def test_text_names_the_cause_and_obeys_no_escapes(cli, folder):
    write_files(folder, {"a.log": BAD.replace(b"(main)", b"(\x1b[2Jmain\x07)")})
    assert cli("diagnose", "a.log").out.splitlines()[:5] == [
        "link: undefined symbol: gain",
        "  log           a.log:2",
        "  wanted by     a.o",
        "  | ld.lld: error: undefined symbol: gain",
        "  | >>> referenced by a.o:(main)",
    ]


RULES = """\
rules:
  - name: licence
    kind: infrastructure
    summary: no licence
    text: FLEXlm
    match: 'FLEXlm error -\\d+ in (?P<file>\\S+):(?P<line>\\d+)'
    explains: [link]
  - name: known-noise
    role: ignore
    text: ["undefined symbol: mix"]
"""


def test_users_rules_add_explain_and_silence(cli, folder):
    log = b"ld.lld: error: undefined symbol: mix\n" + BAD + b"FLEXlm error -15 in site.lic:3\n"
    write_files(folder, {"rules.yaml": RULES, "a.log": log})
    (finding,) = cli("diagnose", "--json", "--rules", "rules.yaml", "a.log").json["findings"]
    assert finding["message"] == "no licence: FLEXlm error -15 in site.lic:3"
    assert finding["location"] == {"file": "site.lic", "line": 3}
    assert finding["follow_on"] == ["ld.lld: error: undefined symbol: gain"]


def test_a_users_hint_needs_its_phrase_and_yields_to_any_cause(cli, folder):
    rules = "rules: [{name: quota, role: hint, kind: billing, text: credits, any_case: true}]"
    spent = b"Error: no Credits left\n"
    write_files(folder, {"rules.yaml": rules, "spent": spent, "other": b"Error: no luck\n", "both": spent + BAD})
    results = [cli("diagnose", "--json", "--rules", "rules.yaml", log) for log in ("spent", "other", "both")]
    assert [result.json["findings"][0]["kind"] for result in results] == ["billing", "unclassified", "link"]


@pytest.mark.parametrize(
    ("right", "wrong", "line", "words"),
    [
        ("summary:", "sumary:", 4, "did you mean 'summary'"),
        ("-\\d+ in", "(-\\d+ in", 6, "not an RE2 pattern"),
        ("role: ignore", "role: ignored", 9, "did you mean 'ignore'"),
        ("    kind: infrastructure\n", "", 2, "'kind' is missing"),
        ("    text: FLEXlm\n", "", 2, "'text' is missing"),
    ],
)
def test_a_faulty_rule_is_named_by_file_and_line(cli, folder, right, wrong, line, words):
    write_files(folder, {"rules.yaml": RULES.replace(right, wrong), "a.log": BAD})
    result = cli("diagnose", "--rules", "rules.yaml", "a.log")
    assert result.status == 2
    assert f"rules.yaml:{line}: " in result.err
    assert words in result.err


def test_users_may_set_every_field_that_shipped_rules_have(folder):
    assert set(RuleEntry.model_fields) == set(Rule.__struct_fields__)
    write_files(folder, {"rules.yaml": "rules: [{name: a, role: suspect, text: abc}]"})
    assert read_rules(folder / "rules.yaml") == [Rule("a", ("abc",), role="suspect")]


def test_shipped_rules_are_sound():
    rules = shipped_rules()
    names = [rule.name for rule in rules]
    assert len(names) == len(set(names))
    for rule in rules:
        assert rule.text or rule.role in ("ignore", "hint"), rule.name
        assert set(rule.explains) <= {*names, *(other.kind for other in rules)}, rule.name
        for pattern in (*rule.match, *rule.unless, *rule.earlier, *rule.continues, *rule.later):
            compiled(pattern)
