import bz2
import gzip
import hashlib
import io
import os
import socket
import tarfile
import time
import zipfile

import pytest

from pipeline.config.pins import Source
from pipeline.errors import BadInput, MachineError
from pipeline.sources.fetch import download, fetch
from tests.support.github import Reply, serving

FILES = {"pkg-1/include/a.h": b"a\r\n", "pkg-1/lib/b.so": b"b"}
WHEEL = "my_pkg-1+rocm-py3-none-any.whl"


def tar_of(files, links=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, kind, target in links:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            tar.addfile(info)
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def web(no_pauses, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    with serving() as server:
        yield server


@pytest.fixture
def unpack(trees, tmp_path):
    def files(content, only=()):
        (tmp_path / "archive").write_bytes(content)
        tree = fetch(trees, Source(path=tmp_path / "archive"), only=only).tree
        return {name: trees.read(tree, name) for name in trees.files(tree)}

    return files


def test_only_a_single_top_folder_of_a_tar_is_stripped(unpack):
    assert unpack(tar_of(FILES), ["include/**"]) == {"include/a.h": b"a\r\n"}
    assert unpack(tar_of({"./a/x": b"x", "./b/x": b"y"}), ["/a/x"]) == {"a/x": b"x"}
    assert unpack(tar_of({"alone": b"x"})) == {"alone": b"x"}
    assert unpack(tar_of({"top/x": b"x", "top/.git/config": b""})) == {"x": b"x"}
    assert unpack(zip_of(FILES)) == FILES


@pytest.mark.parametrize("name", ["../out", "a/../../out", "/out", "C:/out", "a\\..\\..\\out"])
@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_no_member_lies_outside(unpack, pack, name):
    with pytest.raises(BadInput, match="outside"):
        unpack(pack({name: b"x"}))


def test_nothing_is_put_through_a_link(unpack):
    with pytest.raises(BadInput, match="beneath 'door'"):
        unpack(tar_of({"door/file": b"x"}, [("door", tarfile.SYMTYPE, "..")]))
    with pytest.raises(BadInput, match="not a readable"):
        unpack(tar_of({}, [("hard", tarfile.LNKTYPE, "../file")]))


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_bombs_and_broken_files_are_refused(unpack, monkeypatch, pack):
    monkeypatch.setattr("pipeline.sources.archives.SMALL", 1000)
    with pytest.raises(BadInput, match="past a limit"):
        unpack(pack({"zeros": bytes(5_000_000)}))
    for content in (pack({"a": os.urandom(9000)})[:5000], b"<html>", b""):
        with pytest.raises(BadInput, match="not a readable"):
            unpack(content)


def test_a_download_cut_short_or_corrupt_is_tried_again_and_then_cached(trees, web):
    content = tar_of(FILES)
    web.routes["/pkg.tar.gz"] = Reply(content, headers={"Content-Encoding": "gzip"})
    web.first = [Reply(status=503), Reply(content[:50], headers={"Content-Length": len(content)}), Reply(b"junk")]
    source = Source(url=f"{web.url}/pkg.tar.gz?token=secret", sha256=sha256(content))
    record = fetch(trees, source)
    assert (trees.files(record.tree), record.location) == (["include/a.h", "lib/b.so"], f"{web.url}/pkg.tar.gz")
    assert fetch(trees, source) == record
    assert (download(source).name, len(web.requests)) == ("pkg.tar.gz", 4)
    download(source).write_bytes(b"damaged")
    assert download(source).read_bytes() == content


@pytest.mark.parametrize(
    ("reply", "error", "words"),
    [
        (Reply(b"other"), BadInput, "its pin says"),
        (Reply(status=404), BadInput, "404"),
        (Reply(status=503), MachineError, "503"),
    ],
)
def test_a_download_that_stays_wrong(web, reply, error, words):
    web.routes["/a.zip"] = reply
    with pytest.raises(error, match=words) as raised:
        download(Source(url=web.url.replace("//", "//me:secret@") + "/a.zip", sha256="1" * 64))
    assert "secret" not in str(raised.value)


def test_a_package_comes_from_the_indexes_that_pip_is_set_to(trees, web, tmp_path, monkeypatch):
    content = zip_of(FILES)
    web.routes["/extra/my-pkg/"] = f'<a href="../../files/{WHEEL.replace("+", "%2B")}#sha256=0">x</a>'.encode()
    web.routes[f"/files/{WHEEL}"] = content
    login = web.url.replace("//", "//me:secret@")
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {web.url}/simple\nextra-index-url = {login}/extra\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    record = fetch(trees, Source(pypi="My_Pkg", file=WHEEL, sha256=sha256(content)), only=["*.h"])
    assert (trees.files(record.tree), record.location) == (["pkg-1/include/a.h"], WHEEL)
    assert web.requests[-1].headers["Authorization"]
    with pytest.raises(BadInput, match=r"no file other\.whl"):
        download(Source(pypi="my-pkg", file="other.whl", sha256="1" * 64))


def test_a_package_in_a_folder_of_wheels(web, tmp_path, monkeypatch):
    (tmp_path / WHEEL).write_bytes(b"wheel")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert download(Source(pypi="my-pkg", file=WHEEL, sha256=sha256(b"wheel"))).read_bytes() == b"wheel"
    with pytest.raises(BadInput, match="its pin says"):
        download(Source(path=tmp_path / WHEEL, sha256="1" * 64))


def test_a_long_timeout_is_for_slow_files_and_not_for_silent_hosts(web, monkeypatch):
    monkeypatch.setattr("pipeline.sources.downloads.CONTACT_SECONDS", 1)
    monkeypatch.setattr("pipeline.retries.PAUSES", ())
    monkeypatch.setenv("PIP_TIMEOUT", "16")
    web.routes["/slow"] = lambda request: time.sleep(1.2) or Reply(b"slow")
    assert download(Source(url=f"{web.url}/slow", sha256=sha256(b"slow"))).read_bytes() == b"slow"
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}/file"
        with pytest.raises(MachineError, match=f"cannot reach {url}: timed out"):
            download(Source(url=url, sha256="1" * 64))
        with mute.accept()[0] as connection:
            assert connection.recv(7) == b"HEAD / "


@pytest.mark.parametrize("timeout", ["0.5", "16"])
def test_a_redirect_to_a_silent_host_is_given_up_as_soon_and_names_it(web, monkeypatch, timeout):
    monkeypatch.setattr("pipeline.sources.downloads.CONTACT_SECONDS", 0.5)
    monkeypatch.setattr("pipeline.retries.PAUSES", ())
    monkeypatch.setenv("PIP_TIMEOUT", timeout)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        there, began = f"http://127.0.0.1:{mute.getsockname()[1]}/file", time.monotonic()
        web.routes["/first"] = Reply(status=302, headers={"Location": "/second"})
        web.routes["/second"] = Reply(status=302, headers={"Location": f"{there}?signature=s3cret"})
        with pytest.raises(MachineError) as refusal:
            download(Source(url=f"{web.url}/first", sha256="1" * 64))
    assert time.monotonic() - began < 10
    assert str(refusal.value) == f"cannot reach {there}, to which {web.url}/first redirects: timed out"


def test_a_redirect_to_a_slow_file_gets_the_long_timeout(web, monkeypatch):
    monkeypatch.setattr("pipeline.sources.downloads.CONTACT_SECONDS", 0.5)
    monkeypatch.setenv("PIP_TIMEOUT", "16")
    with serving() as storage:
        storage.routes["/slow"] = lambda request: time.sleep(0.7) or Reply(b"slow")
        web.routes["/file"] = Reply(status=302, headers={"Location": f"{storage.url}/slow"})
        assert download(Source(url=f"{web.url}/file", sha256=sha256(b"slow"))).read_bytes() == b"slow"


def test_a_timeout_that_is_no_number(web, monkeypatch):
    monkeypatch.setenv("PIP_TIMEOUT", "long")
    with pytest.raises(BadInput, match="number of seconds"):
        download(Source(url=f"{web.url}/file", sha256="1" * 64))


PLAIN_TAR = gzip.decompress(tar_of(FILES))


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (PLAIN_TAR[:1024], "cut short"),
        (flipped(PLAIN_TAR, 1030), "damaged"),
        (flipped(tar_of(FILES), -6), "CRC"),
        (flipped(bz2.compress(PLAIN_TAR), 60), "not a readable"),
        (b"", "not a readable"),
        (tar_of({"a/" * 3000 + "f": b""}), "100 folders deep"),
        (zip_of({"a/" * 3000 + "f": b""}), "100 folders deep"),
        (tar_of({"n" * 300: b""}), "255 in a name"),
    ],
    ids=range(8),
)
def test_damaged_and_absurd_archives_are_refused(trees, tmp_path, content, words):
    (tmp_path / "archive").write_bytes(content)
    with pytest.raises(BadInput, match=words):
        fetch(trees, Source(path=tmp_path / "archive"))


@pytest.mark.parametrize("whole", [tar_of(FILES), zip_of(FILES)], ids=["tar", "zip"])
def test_no_flipped_byte_gives_a_traceback(trees, tmp_path, whole):
    refused = 0
    for at in range(0, len(whole), 5):
        (tmp_path / "archive").write_bytes(flipped(whole, at))
        try:
            fetch(trees, Source(path=tmp_path / "archive"))
        except BadInput:
            refused += 1
    assert refused > 10
