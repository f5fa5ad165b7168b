import pytest

from pipeline.config.load import load_matrix
from tests.pins.samples import HEAD, A, B, component, on_windows
from tests.support.github import Reply, serving
from tests.support.repos import git_server


@pytest.fixture
def audio(repository):
    made = repository("audio")
    made.main = made.commit(message="one")
    made.git("tag", "-a", "v1", "-m", "v1")
    made.git("switch", "-c", "windows")
    made.windows = made.commit(message="two")
    made.git("branch", "x/main")
    return made


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(f"commit: {A}", f"commit:   '{A}'  # é, was {A[:39]}"),
        lambda text: text.replace(f"commit: {A}", f'commit: &pin !!str\n        "{A}"'),
        lambda text: text.replace(f"commit: {A}", f"commit: >-\n        {A}"),
        lambda text: text.replace("source: {", "source: {file: é😀, "),
    ],
    ids=["plain", "bom-crlf", "quoted", "anchor", "block", "wide"],
)
def test_only_the_pins_characters_change(cli, write, audio, saved):
    note = f"# {A} was good\n"
    text = saved(HEAD + component("audio", audio.url, A, "main", on_windows(audio.url, B, "windows")))
    path = write(text + note)
    assert cli("pins", "update", path, "--dry-run").status == 0
    assert path.read_bytes().decode() == text + note
    changes = cli("pins", "update", path, "--json").json["changes"]
    assert path.read_bytes().decode() == text.replace(A, audio.main).replace(B, audio.windows) + note
    assert [(change["before"], change["after"], change["cells"]) for change in changes] == [
        (A, audio.main, ["linux-gfx1151"]),
        (B, audio.windows, ["windows-gfx1151"]),
    ]
    assert cli("pins", "update", path, "--json").json["changed"] is False


@pytest.mark.parametrize(
    ("source", "branch"),
    [
        ("\n      repository: URL\n      branch: main", "main"),
        ("\n      repository: URL\n      commit:  # later\n      branch: v1", "v1"),
        (" {branch: main, repository: 'URL'}", "main"),
        (" {repository: 'URL', commit: ~, branch: main}", "main"),
        ("\n      commit: main\n      repository: URL", "main"),
    ],
)
def test_a_floating_pin_becomes_exact(cli, write, audio, source, branch):
    path = write(HEAD + f"  audio:\n    recipe: cmake\n    source:{source.replace('URL', audio.url)}\n")
    assert cli("pins", "update", path).status == 0
    pinned = load_matrix(path).components["audio"].source
    assert (pinned.commit, pinned.branch) == (audio.main, branch)


def test_included_files_anchors_and_axes(cli, write, audio):
    text = (
        "components:\n" + component("a", audio.url, f"&pin {A}", "${line}") + component("b", audio.url, "*pin", "main")
    )
    part = write(text, "parts/pins.yaml")
    matrix = HEAD.replace("components:", "  line: main\ninclude: parts/pins.yaml")
    assert cli("pins", "update", write(matrix)).status == 0
    assert part.read_text() == text.replace(A, audio.main)


def test_a_shared_value_cannot_go_two_ways(cli, write, audio):
    text = HEAD + component("a", audio.url, f"&pin {audio.main}", "main") + component("b", audio.url, "*pin", "windows")
    result = cli("pins", "update", path := write(text))
    assert (result.status, path.read_text()) == (2, text)
    assert "m.yaml:11: this commit is shared" in result.err


def test_a_pin_that_was_not_chosen_is_not_moved_through_an_anchor(cli, write, audio):
    text = HEAD + component("a", audio.url, f"&pin {A}", "main") + component("b", audio.url, "*pin")
    assert cli("pins", "update", path := write(text), "--component", "a").status == 2
    assert path.read_text() == text


def test_selection_and_pins_that_stay(cli, write, audio):
    text = (
        HEAD + component("a", audio.url, A, "main", on_windows(audio.url, B, "windows")) + component("b", audio.url, A)
    )
    path = write(
        text + component("c", audio.url, A, "main", f"      tree: {B}\n") + component("d", audio.url, A, "main")
    )
    names = [word for name in "abc" for word in ("--component", name)]
    result = cli("pins", "update", path, "--cell", "windows-*", *names, "--json").json
    assert [change["before"] for change in result["changes"]] == [B]
    assert [kept["name"] for kept in result["kept"]] == ["b", "c"]


def test_an_abbreviated_id_with_no_branch_is_expanded(cli, write, audio):
    cli("pins", "update", path := write(HEAD + component("a", audio.url, audio.main[:9])))
    assert path.read_text() == HEAD + component("a", audio.url, audio.main)


@pytest.mark.parametrize(("failures", "status"), [(0, 2), (99, 3)])
def test_one_fault_changes_nothing(cli, write, audio, monkeypatch, failures, status):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file:http")
    with git_server(audio.path.parent) as server:
        server.failures = failures
        text = HEAD + component("a", audio.url, A, "main") + component("b", f"{server.url}/audio", A, "gone")
        assert cli("pins", "update", path := write(text)).status == status
    assert path.read_text() == text


@pytest.fixture
def index():
    with serving() as server:
        versions = ["7.9.0", "7.14.0", "7.14.1", "7.15.0a20260630", "7.15.0a20260702", "7.15.0rc1", "7.16.0.dev0%2Babc"]
        links = [f'<a href="../rocm-{version}.tar.gz#sha256=0">x</a>' for version in versions]
        server.routes["/rocm/"] = "".join(
            [*links, '<a href="rocm-7.14.2.tar.gz" data-yanked>x</a><a href="..">']
        ).encode()
        yield server


def with_rocm(index, version, axes=""):
    toolchain = f"\n    executor: host\n    rocm:\n      index: {index.url}/\n      version: {version}"
    return HEAD.replace(" {executor: host}", toolchain).replace("components:", axes + "components:") + component(
        "a", "./a", A
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [("7.9.0", "7.14.1"), ("7.15.0a20260630", "7.15.0a20260702"), ("10.0.0", "10.0.0"), ("7.1.dev0", "7.1.dev0")],
)
def test_rocm_stays_in_its_stream(cli, write, index, old, new):
    assert cli("pins", "update", path := write(with_rocm(index, old))).status == 0
    assert path.read_text() == with_rocm(index, new)


def test_a_diff_shows_rocm_only_where_both_sides_pin_it(cli, write, index):
    old, new = write(with_rocm(index, "7.9.0"), "old.yaml"), write(with_rocm(index, "7.14.0"))
    assert cli("pins", "diff", old, new).out == "rocm: 7.9.0 -> 7.14.0\n1 difference\n"
    assert cli("pins", "diff", write(A, "a.txt"), new).out == "0 differences\n"


def test_rocm_must_be_there_for_every_system(cli, write, index):
    builds = [("7.14.1", "linux_x86_64"), ("7.14.0", "linux_x86_64"), ("7.14.0", "win_amd64")]
    files = [{"filename": f"rocm_sdk_core-{version}-py3-none-{tag}.whl"} for version, tag in builds]
    files.append({"filename": "rocm_sdk_core-7.14.1-py3-none-win_amd64.whl", "yanked": "broken"})
    index.routes["/rocm-sdk-core/"] = Reply(
        {"files": files}, headers={"Content-Type": "application/vnd.pypi.simple.v1+json"}
    )
    cli("pins", "update", path := write(with_rocm(index, "7.9.0")))
    assert path.read_text() == with_rocm(index, "7.14.0")


@pytest.mark.parametrize(("old", "new"), [("[7.9.0]", "[7.14.1]"), ("[7.9.0, 7.14.0]", "[7.9.0, 7.14.0]")])
def test_rocm_as_an_axis(cli, write, index, old, new):
    assert cli("pins", "update", path := write(with_rocm(index, "${rocm}", f"  rocm: {old}\n"))).status == 0
    assert path.read_text() == with_rocm(index, "${rocm}", f"  rocm: {new}\n")


def test_a_matrix_that_would_break_is_put_back(cli, write, index):
    text = with_rocm(index, "${rocm}", "  rocm: 7.9.0\n") + "    when: {rocm: 7.9.0}\n"
    result = cli("pins", "update", path := write(text))
    assert (result.status, path.read_text()) == (2, text)
    assert "no rocm matches '7.9.0'" in result.err


@pytest.mark.parametrize(("answer", "status"), [(404, 2), (401, 3)])
def test_an_index_that_does_not_serve(cli, write, index, answer, status):
    index.routes["/rocm/"] = Reply(status=answer)
    assert cli("pins", "update", write(with_rocm(index, "7.9.0"))).status == status


@pytest.mark.parametrize(
    ("old_index", "old", "new_index", "new"),
    [
        ("repo.amd.com/rocm/whl-multi-arch", "7.14.0", "stable.repo.amd.com/rocm/whl-next", "10.0.0"),
        ("rocm.nightlies.amd.com/whl-multi-arch", "7.15.0a1", "nightly.repo.amd.com/rocm/whl-next", "10.1.0a2"),
        ("whl-multi-arch", "7.14.0", "whl-next", "10.0.0"),
    ],
)
def test_rocm_10_has_another_index_and_a_shared_pin_counts_once(cli, write, index, old_index, old, new_index, new):
    def matrix(place, version):
        rocm = f"{{index: '{index.url}/{place}/', version: {version}}}"
        toolchains = f"host, rocm: &rocm {rocm}}}\n  msvc: {{executor: host, rocm: *rocm}}"
        text = HEAD.replace("host}", toolchains).replace("components:", "  toolchain: [rocm, msvc]\ncomponents:")
        index.routes[f"/{place}/rocm/"] = f'<a href="rocm-{version}.tar.gz">x</a>'.encode()
        return text + component("a", "./a", A)

    wanted, path = matrix(new_index, new), write(matrix(old_index, old))
    assert cli("pins", "check", path, "--offline", "--json").json["pins"] == 2
    changes = cli("pins", "update", path, "--component", "msvc", "--json").json["changes"]
    assert ([change["key"] for change in changes], path.read_text()) == (["version", "index"], wanted)
