"""A planted secret is in no file of a run, a release or the cache's entries, and in nothing that is printed."""

import base64
import io
import json
import re
import sys
import zipfile
from urllib.parse import quote

import pytest

from pipeline.runtime.secret_files import _OPENERS
from tests.support.project import Project
from tests.support.repos import Repo

MARK = "Zq7madeUp"  # in every secret here, and no escaping changes it
TOKEN = f'p&ss/"é<{MARK} x'
LOGIN = f"bob:{MARK}%40index"
LEAKY_TESTS = """\
import gzip, json, os, pathlib, pytest, urllib.parse, zipfile
URL = os.environ["PIP_INDEX_URL"]
def test_fails():
    print(urllib.parse.quote(URL, safe=""), json.dumps(URL))
    raise OSError("cannot reach " + URL)
def test_is_cut_in_the_middle(): raise OSError("x" * 262 + URL)
def test_skips(): pytest.skip(URL)
@pytest.mark.parametrize("url", [URL])
def test_is_named_after_it(url): pass
def test_leaves_files():
    reports = pathlib.Path(os.environ["REPORTS"])
    (reports / "dump.gz").write_bytes(gzip.compress(URL.encode()))
    (reports / "wide.txt").write_text(URL, "utf-16")
    (reports / "kept.txt").write_text(f"before {URL} after")
    with zipfile.ZipFile(reports / "dump.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("url", URL * 9)
"""


def contents(data):
    yield data
    if zipfile.is_zipfile(io.BytesIO(data)):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from (part for name in archive.namelist() for part in contents(archive.read(name)))
    for opener in (opener for magic, opener in _OPENERS.items() if data.startswith(magic)):
        yield from contents(opener(io.BytesIO(data)).read())


def holders(*roots):
    """Even the start of the mark counts, as a message that was cut short would leave it."""
    files = [file for root in roots for file in [root, *root.rglob("*")] if file.is_file()]
    assert files
    forms = MARK[:6].encode(), MARK.encode("utf-16-le"), base64.b64encode(TOKEN.encode())[:-4]
    return [file for file in files if any(form in part for part in contents(file.read_bytes()) for form in forms)]


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path / "checkout")
    made.component["pass_env"] = ["DEPLOY_TOKEN"]
    made.suite["network"] = True
    monkeypatch.setenv("DEPLOY_TOKEN", TOKEN)
    monkeypatch.setenv("PIP_INDEX_URL", f"https://{LOGIN}@index.invalid/simple")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    (tmp_path / "out").mkdir()
    for name in "GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT":
        monkeypatch.setenv(name, str(tmp_path / "out" / name))
    monkeypatch.chdir(tmp_path / "out")
    return made


@pytest.fixture
def run(cli, tmp_path):
    """Keeps what the command prints among its other output."""

    def command(*words):
        result = cli(*words, "--json")
        with (tmp_path / "out/printed").open("a", encoding="utf-8") as printed:
            printed.write(result.out + result.err)
        return result

    return command


@pytest.fixture
def leaks(tmp_path, cache):
    return lambda: holders(tmp_path / "out", cache / "entries", cache / "sources", cache / "logs")


def test_in_results_reports_and_commands_of_suites(project, run, leaks, tmp_path):
    project.write("tests/test_leaks.py", LEAKY_TESTS)
    project.suite["env"] = {"REPORTS": "${reports}"}
    report = '<testsuite><testcase classname="c" name="t"><failure message="%s"/></testcase></testsuite>'
    project.write("tests/r.py", f"import sys\nopen(sys.argv[1] + '/r.xml', 'w').write({report!r} % sys.argv[2])\n")
    words = [sys.executable, "tests/r.py", "${reports}", f"https://ci:{MARK}-in-matrix@host.invalid/"]
    project.matrix["suites"]["plain"] = {"component": "meter", "runner": "command", "command": words}

    record = run("build", project.file, "--out", "run").json
    assert [suite["counts"]["fail"] for suite in record["cells"][0]["suites"]] == [2, 1]
    assert leaks() == []
    [kept] = tmp_path.glob("out/run/**/kept.txt")
    assert kept.read_text() == "before https://***@index.invalid/simple after"
    assert "cannot reach https://***@index.invalid" in (tmp_path / "out/GITHUB_STEP_SUMMARY").read_text()
    assert run("test", "run", "--suite", "unit").status == 1
    assert run("transfer", "pack", "run", "run.tar").status == 0
    assert leaks() == []


def test_in_a_build_its_evidence_a_release_a_preflight_and_a_bisection(project, run, leaks):
    lines = [
        'message("token $ENV{DEPLOY_TOKEN}")',
        'set(UPLOAD_WITH "$ENV{DEPLOY_TOKEN}" CACHE STRING "")',
        'set_source_files_properties(peak.c PROPERTIES COMPILE_DEFINITIONS "UNUSED=$ENV{DEPLOY_TOKEN}")',
        'file(WRITE ${CMAKE_BINARY_DIR}/login.h "// $ENV{DEPLOY_TOKEN}")',
        "add_compile_options(-include${CMAKE_BINARY_DIR}/login.h)",
    ]
    project.edit("CMakeLists.txt", "project(meter C)", "\n".join(["project(meter C)", *lines]))
    repo = Repo(project.source)
    good = repo.commit()
    assert run("build", project.file, "--out", "run").status == 0
    assert run("release", "run", "--out", "release").status == 0

    project.edit("level.c", "GAIN * sample", "GAIN * smaple")
    project.edit("peak.c", "\n", "\n#error broken\n")
    bad = repo.commit()
    assert run("preflight", project.file, "--inventory", "run", "--out", "preflight").status == 1
    words = ["--cell", "linux-cpu", "--source", f"meter={project.source}", "--good", good, "--bad", bad]
    assert run("bisect", project.file, *words, "--out", "bisect").json["first_bad"] == bad
    assert run("build", project.file, "--dry-run").status == 0
    assert leaks() == []


def test_an_artifact_is_not_rewritten_but_named_in_a_warning(project, run, leaks, tmp_path):
    lines = [
        'file(WRITE ${CMAKE_BINARY_DIR}/login "$ENV{DEPLOY_TOKEN} $ENV{DEPLOY_TOKEN}")',
        "execute_process(COMMAND ${CMAKE_COMMAND} -E tar cf login.zip --format=zip login"
        " WORKING_DIRECTORY ${CMAKE_BINARY_DIR})",
        "install(FILES ${CMAKE_BINARY_DIR}/login.zip DESTINATION share)",
    ]
    project.edit("CMakeLists.txt", "install(", "\n".join([*lines, "install("]))
    for _ in "built", "reused":
        result = run("build", project.file, "--out", "run")
        [warning] = result.json["notes"]
        assert result.status == 0 and "artifacts/share/login.zip holds a secret" in warning
        assert re.search(r"^::warning .*login\.zip", result.err, re.MULTILINE)
    assert {file.name for file in leaks()} == {"login.zip"}
    assert run("release", "run", "--out", "release").status == 0
    assert "login.zip holds a secret" in "".join(file.read_text() for file in tmp_path.glob("out/release/*.md"))


@pytest.mark.parametrize("value", ["passed", "FOLDER", pytest.param("results", marks=pytest.mark.slow)])
def test_a_passed_value_that_the_record_also_uses_breaks_nothing(project, run, monkeypatch, tmp_path, value):
    monkeypatch.setenv("DEPLOY_TOKEN", str(tmp_path) if value == "FOLDER" else value)
    record = run("build", project.file, "--out", "run").json
    assert (record["verdict"], record["cells"][0]["id"]) == ("passed", "linux-cpu")
    assert run("release", record["folder"], "--out", "release").status == 0


def test_a_refusal_holds_no_secret(project, run):
    project.component["timeout"] = f"https://{LOGIN}@host.invalid/?token={MARK}-query"
    result = run("build", project.file)
    assert result.status == 2 and "host.invalid" in result.err and MARK not in result.out + result.err


def test_the_run_keeps_an_ssh_user_and_no_token(project, run, tmp_path):
    project.component["options"] |= {"A": "ssh://builder@host/a", "B": f"https://host/b?ref=1&token={quote(TOKEN)}"}
    run("build", project.file, "--out", "run", "--no-test")
    options = json.loads((tmp_path / "out/run/inputs/matrix.yaml").read_text())["components"]["meter"]["options"]
    assert (options["A"], options["B"]) == ("ssh://builder@host/a", "https://host/b?ref=1")
