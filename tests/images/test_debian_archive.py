"""The chain from signature to package, against a mirror of our own."""

import hashlib
import io
import lzma
import tarfile

import pytest
from pysequoia import SignatureMode, Tsk, sign

from pipeline.errors import MachineError
from pipeline.images import debian_archive
from pipeline.images.builder import add_file
from pipeline.images.debian_archive import Archive
from tests.support.steps import closed_port, serving

INDEX = "dists/forky/main/binary-amd64/Packages.xz"
PACKAGES = {
    "apt": "Depends: gone | sqv (>= 1.3), debian-archive-keyring, libc6:any",
    "base-files": "Essential: yes\nPre-Depends: awk",
    "debian-archive-keyring": "Priority: important",
    "libc6": "Priority: optional",
    "mawk": "Priority: required\nProvides: awk",
    "sqv": "Depends: libc6",
    "vim": "Priority: optional",
}


def deb(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz") as archive:
        for name, content in files.items():
            add_file(archive, name, content)
    data = packed.getvalue()
    return b"!<arch>\n" + b"data.tar.xz".ljust(48) + str(len(data)).encode().ljust(10) + b"`\n" + data


def publish(folder, key, codename="forky"):
    (folder / INDEX).parent.mkdir(parents=True, exist_ok=True)
    stanzas = []
    for name, fields in PACKAGES.items():
        content = deb({"./usr/share/keyrings/debian-archive-keyring.pgp": bytes(key.extract_certificate())})
        (folder / f"{name}.deb").write_bytes(content)
        checksum = hashlib.sha256(content).hexdigest()
        stanzas.append(f"Package: {name}\n{fields}\nFilename: {name}.deb\nSHA256: {checksum}\n")
    index = lzma.compress("\n".join(stanzas).encode())
    (folder / INDEX).write_bytes(index)
    release = (
        f"Suite: testing\nCodename: {codename}\nDate: Sat, 01 Jan 2000 00:00:00 UTC\n"
        "Valid-Until: Sat, 08 Jan 2000 00:00:00 UTC\n"
        f"SHA256:\n {hashlib.sha256(index).hexdigest()} {len(index)} main/binary-amd64/Packages.xz\n"
    )
    (folder / "dists/forky/InRelease").write_bytes(sign(key.signer(), release.encode(), mode=SignatureMode.CLEAR))


@pytest.fixture
def key(monkeypatch):
    key = Tsk.generate("Archive")
    monkeypatch.setattr(debian_archive, "SIGNING_KEYS", (key.extract_certificate().fingerprint,))
    return key


@pytest.fixture
def archive(tmp_path, key, plain_network):
    publish(tmp_path, key)
    with serving(tmp_path) as (port, _):
        yield Archive(f"http://me:password@127.0.0.1:{port}", {}, lambda: None)


def test_a_lagging_mirror_gives_the_required_packages_and_what_they_need(archive, tmp_path):
    packages, date = archive.minimal_system("forky", "amd64")
    assert sorted(package["Package"] for package in packages) == sorted(set(PACKAGES) - {"vim"})
    assert date == "Sat, 01 Jan 2000 00:00:00 UTC"
    assert archive.fetch(packages[0]) == (tmp_path / packages[0]["Filename"]).read_bytes()


@pytest.mark.parametrize("damage", ["another key", "another suite", "edited"])
def test_a_release_that_debian_did_not_sign_is_refused(archive, tmp_path, key, damage):
    release = tmp_path / "dists/forky/InRelease"
    if damage == "edited":
        release.write_bytes(release.read_bytes().replace(b"01 Jan", b"02 Jan"))
    else:
        publish(tmp_path, *([key, "buster"] if damage == "another suite" else [Tsk.generate("Stranger")]))
    with pytest.raises(MachineError, match="no valid signature"):
        archive.minimal_system("forky", "amd64")


@pytest.mark.parametrize("name", [INDEX, "libc6.deb"])
def test_a_corrupt_download_is_named_without_the_password(archive, tmp_path, name):
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    with pytest.raises(MachineError, match=rf"http://127.0.0.1:\d+/{name}: the download is corrupt"):
        list(map(archive.fetch, archive.minimal_system("forky", "amd64")[0]))


def test_a_download_that_is_corrupt_twice_is_fetched_again(archive, monkeypatch):
    package = archive.minimal_system("forky", "amd64")[0][0]
    whole = archive.fetch(package)
    answers = iter([whole[:-1], b"", whole])
    monkeypatch.setattr(archive, "_get", lambda _: next(answers))
    assert archive.fetch(package) == whole


def test_what_the_mirror_lacks_is_named(archive):
    with pytest.raises(MachineError, match="dists/froky/InRelease: the mirror answered 404"):
        archive.minimal_system("froky", "amd64")
    with pytest.raises(MachineError, match="no packages of Debian forky for mips"):
        archive.minimal_system("forky", "mips")
    with closed_port() as port, pytest.raises(MachineError, match="cannot be reached"):
        Archive(f"http://127.0.0.1:{port}", {}, lambda: None).minimal_system("forky", "amd64")
