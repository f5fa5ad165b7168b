"""Reads a Debian mirror. Every file is verified by a chain of hashes from Debian's signature."""

import hashlib
import io
import lzma
import re
import tarfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import requests
from pysequoia import Cert, verify

from pipeline.binaries.archive import members
from pipeline.binaries.model import Corrupt
from pipeline.errors import MachineError
from pipeline.executors.network import certificates
from pipeline.images.mirrors import MIRROR_VARIABLE
from pipeline.redaction import without_credentials
from pipeline.retries import Transient, Unreachable, retried

# Fingerprints of the Debian Archive Automatic Signing Keys of bookworm and trixie, as in debian-archive-keyring 2025.1.
SIGNING_KEYS = ("b8b80b5b623eab6ad8775c45b7c5d7d6350947f8", "04b54c3cdca79751b16bc6b5225629df75b188bd")
_KEYRING = re.compile(r"\./usr/share/keyrings/debian-archive-keyring\.(pgp|gpg)")
_LARGEST = 256 << 20  # bytes of any download, and of the unpacked index
_PAUSES = (0.2, 1.0)  # seconds before each further try

Package = Mapping[str, str]  # the fields of its entry in the index


class Archive:
    """`check` is called while downloads go on, and may raise to stop them."""

    def __init__(self, mirror: str, proxies: Mapping[str, str], check: Callable[[], None]) -> None:
        self._mirror = mirror
        self._name = without_credentials(mirror)
        self._check = check
        self._authorities = str(certificates())
        self._session = requests.Session()
        self._session.proxies = {s: proxies[f"{s}_proxy"] for s in ("http", "https") if f"{s}_proxy" in proxies}
        if requests.utils.should_bypass_proxies(mirror, proxies.get("no_proxy")):
            self._session.proxies = {}

    def minimal_system(self, suite: str, architecture: str) -> tuple[list[Package], str]:
        """The packages of a minimal system with apt, and the date of the suite's release file."""
        signed = self._download(f"dists/{suite}/InRelease", None)
        index_name = f"main/binary-{architecture}/Packages.xz"
        # The keys come from the mirror too, so the index has to be read before the signature can be checked.
        claimed = _listed_hash(signed, index_name)
        if claimed is None:
            raise MachineError(f"{self._name} has no packages of Debian {suite} for {architecture}.")
        compressed = self._download(f"dists/{suite}/{index_name}", claimed)
        try:
            index = _PackageIndex(lzma.LZMADecompressor().decompress(compressed, _LARGEST).decode(errors="replace"))
            keys = self._signing_keys(index["debian-archive-keyring"])
            release = verify(signed, lambda _: keys).bytes or b""
        except (RuntimeError, KeyError, EOFError, lzma.LZMAError, tarfile.TarError, Corrupt) as error:
            raise self._unsigned(suite) from error
        fields = _fields(release.decode())
        if _listed_hash(release, index_name) != claimed or suite not in (fields["Suite"], fields["Codename"]):
            raise self._unsigned(suite)
        return index.with_dependencies([*index.required(), "apt"]), fields["Date"]

    def fetch(self, package: Package) -> bytes:
        return self._download(package["Filename"], package["SHA256"])

    def _signing_keys(self, package: Package) -> list[Cert]:
        with data_of(self.fetch(package)) as files:
            keyrings = [file.read() for m in files if _KEYRING.fullmatch(m.name) and (file := files.extractfile(m))]
        return [key for keyring in keyrings for key in Cert.split_bytes(keyring) if key.fingerprint in SIGNING_KEYS]

    def _unsigned(self, suite: str) -> MachineError:
        return MachineError(
            f"Debian {suite} at {self._name} has no valid signature from Debian's archive keys. "
            f"The mirror is damaged or not Debian's. Name another in {MIRROR_VARIABLE}."
        )

    def _download(self, path: str, sha256: str | None) -> bytes:
        def attempt() -> bytes:
            kind: type[MachineError] = Transient
            try:
                content = self._get(path)
            except requests.HTTPError as error:
                status = error.response.status_code
                kind, fault = MachineError if status in (401, 403, 404) else kind, f"the mirror answered {status}"
            except requests.exceptions.SSLError:
                kind, fault = MachineError, "its certificate is not trusted"
            except requests.exceptions.ChunkedEncodingError:
                fault = "the download was cut short"
            except requests.RequestException:
                kind, fault = Unreachable, "the mirror cannot be reached"
            else:
                if sha256 in (None, hashlib.sha256(content).hexdigest()):
                    return content
                fault = "the download is corrupt (its SHA-256 is not the one that the archive lists)"
            raise kind(
                f"Could not fetch {self._name}/{path}: {fault}. Try again, or name another mirror in {MIRROR_VARIABLE}."
            )

        return retried(attempt, pauses=_PAUSES)

    def _get(self, path: str) -> bytes:
        self._check()
        content = bytearray()
        url = f"{self._mirror}/{path}"
        with self._session.get(url, stream=True, timeout=(5, 60), verify=self._authorities) as response:
            response.raise_for_status()
            for chunk in response.iter_content(1 << 18):
                self._check()
                content += chunk
                if len(content) > _LARGEST:
                    raise MachineError(f"{self._name}/{path} is larger than the limit of {_LARGEST >> 20} MiB.")
        return bytes(content)


def data_of(deb: bytes) -> tarfile.TarFile:
    """The files that a package installs."""
    packed = next((content for name, content in members(deb, Path()) if name.startswith("data.tar")), b"")
    if packed.startswith(b"\xfd7zXZ"):  # in one go, which lets other threads run
        packed = lzma.LZMADecompressor().decompress(packed, _LARGEST)
    return tarfile.open(fileobj=io.BytesIO(packed))


def _listed_hash(release: bytes, name: str) -> str | None:
    listed = re.search(rb"^ ([0-9a-f]{64}) +\d+ " + re.escape(name.encode()) + rb"\r?$", release, re.MULTILINE)
    return listed[1].decode() if listed else None


def _fields(stanza: str) -> dict[str, str]:
    return dict(re.findall(r"^([\w-]+): ([^\r\n]*)", stanza, re.MULTILINE))


def _names(relation: str) -> list[str]:
    """The package names in `a (>= 1) | b:any`."""
    return re.findall(r"(?:^|[|,])\s*([a-z0-9][a-z0-9+.-]*)", relation)


class _PackageIndex:
    """Parses only the entries that are asked for: there are some 70,000."""

    def __init__(self, text: str) -> None:
        self._stanzas = {stanza[len("Package: ") : stanza.find("\n")]: stanza for stanza in text.split("\n\n")}

    def __getitem__(self, name: str) -> Package:
        return _fields(self._stanzas[name])

    def required(self) -> list[str]:
        marks = ("\nEssential: yes", "\nPriority: required")
        return [name for name, stanza in self._stanzas.items() if any(mark in stanza for mark in marks)]

    def with_dependencies(self, names: Iterable[str]) -> list[Package]:
        """Ignores versions, since a suite has only one of each package. dpkg checks them later."""
        chosen = {name: self[name] for name in names}
        queue = list(chosen.values())
        for package in queue:
            relations = ",".join(package[field] for field in ("Pre-Depends", "Depends") if field in package)
            for alternatives in filter(None, map(_names, relations.split(","))):
                present = {*chosen, *(name for other in queue for name in _names(other.get("Provides", "")))}
                if present.isdisjoint(alternatives):
                    name = next((name for name in alternatives if name in self._stanzas), None)
                    if name is None:
                        raise MachineError(f"The mirror lacks {alternatives[0]}, which {package['Package']} needs.")
                    chosen[name] = self[name]
                    queue.append(chosen[name])
        return queue
