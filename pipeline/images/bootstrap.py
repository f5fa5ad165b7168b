"""Makes a base image like debian:SUITE-slim from Debian's packages, for machines that reach no registry."""

import io
import json
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import parsedate_to_datetime

from docker.errors import APIError

from pipeline.images.builder import NOTE_LABEL, Builder, add_file
from pipeline.images.debian_archive import Archive, data_of
from pipeline.images.host_layer import HostSettings
from pipeline.images.mirrors import DEFAULT_MIRROR

_STAGE_LABEL = "rocm-pipeline.stage"
_ARCHITECTURES = {"ppc64le": "ppc64el", "386": "i386"}  # where Debian's name is not the engine's
_MERGED = re.compile(r"\./(bin|sbin|lib|lib64)(/|$)")

# The second stage drops the packages and their first, unregistered copies. Labels come before files, because
# some storage drivers walk the whole root after every instruction.
_DOCKERFILE = """\
FROM scratch
LABEL {stage_label}={suite}
ADD root.tar /
RUN ["/usr/bin/dash", "/bootstrap/install.sh"]
FROM scratch
LABEL {note_label}={note}
CMD ["bash"]
COPY --from=0 / /
"""
# The unpacked files let dpkg run. Installing the same packages over them runs their scripts and fills its database.
_INSTALL = """\
set -eu
export DEBIAN_FRONTEND=noninteractive DEBCONF_NONINTERACTIVE_SEEN=true
ln -s mawk /usr/bin/awk
mkdir -p /var/lib/dpkg
: >/var/lib/dpkg/status
cd /bootstrap
dpkg --force-depends --install base-passwd.deb 2>&1
dpkg --force-depends --install *.deb 2>&1
apt-get check
cd /
rm -rf /bootstrap /var/cache/debconf/*-old /var/lib/dpkg/*-old /var/log/*.log
"""
_SETTINGS = {
    "etc/apt/sources.list.d/debian.sources": f"Types: deb\nURIs: {DEFAULT_MIRROR}\nSuites: {{suite}}\n"
    "Components: main\nSigned-By: /usr/share/keyrings/debian-archive-keyring.gpg\n",
    # Min-ValidTime accepts the release file of a mirror that lags by up to a year. Signatures are still checked.
    "etc/apt/apt.conf.d/10container": 'Acquire::Min-ValidTime "31536000";\nAcquire::Languages "none";\n'
    'Dir::Cache::pkgcache "";\nDir::Cache::srcpkgcache "";\n'
    'DPkg::Post-Invoke:: "rm -f /var/cache/apt/archives/*.deb";\n',
    "etc/dpkg/dpkg.cfg.d/container": "force-unsafe-io\npath-exclude=/usr/share/doc/*\n"
    "path-include=/usr/share/doc/*/copyright\npath-exclude=/usr/share/info/*\n"
    "path-exclude=/usr/share/locale/*/*\npath-exclude=/usr/share/man/*/*\n",
    "bootstrap/install.sh": _INSTALL,
}
_NOT_NEEDED = ("./usr/share/doc/", "./usr/share/info/", "./usr/share/locale/", "./usr/share/man/")


def bootstrap(builder: Builder, host: HostSettings, suite: str, tag: str) -> None:
    api = builder.client.api
    architecture = api.version()["Arch"]
    archive = Archive(host.mirror, host.proxies, builder.check)
    packages, released = archive.minimal_system(suite, _ARCHITECTURES.get(architecture, architecture))
    builder.log.note(f"verified Debian {suite} of {released}; fetching {len(packages)} packages")
    with ThreadPoolExecutor(4) as pool:
        debs = dict(zip((package["Package"] for package in packages), pool.map(archive.fetch, packages), strict=True))
        root = _root(suite, debs, list(pool.map(data_of, debs.values())))
    note = (
        f"The base image was made from the packages of Debian {suite} of {parsedate_to_datetime(released):%Y-%m-%d}, "
        "because no registry was in reach."
    )
    dockerfile = _DOCKERFILE.format(stage_label=_STAGE_LABEL, note_label=NOTE_LABEL, note=json.dumps(note), suite=suite)
    builder.build(tag, {"Dockerfile": dockerfile.encode(), "root.tar": root}, {})
    for stage in api.images(quiet=True, filters={"label": f"{_STAGE_LABEL}={suite}"}):
        with suppress(APIError):  # a run with another cache folder may be using it
            api.remove_image(stage)


def _root(suite: str, debs: dict[str, bytes], contents: list[tarfile.TarFile]) -> bytes:
    """Tar to tar: nothing is unpacked on the host, so owners and links need neither root nor Linux."""
    buffer = io.BytesIO()
    merged = set()
    with tarfile.open(fileobj=buffer, mode="w") as root:
        for files in contents:
            for member in files:
                if top := _MERGED.match(member.name):  # suites before trixie still install into /bin and /lib
                    merged.add(top[1])
                    if not top[2]:
                        continue
                    member.name = "./usr" + member.name[1:]
                if member.islnk() and _MERGED.match(member.linkname):
                    member.linkname = "./usr" + member.linkname[1:]
                if member.isdir() or not member.name.startswith(_NOT_NEEDED):
                    root.addfile(member, files.extractfile(member) if member.isreg() else None)
        for name in sorted(merged):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            root.addfile(link)
        for name, text in _SETTINGS.items():
            add_file(root, name, text.replace("{suite}", suite).encode())
        for name, deb in debs.items():
            add_file(root, f"bootstrap/{name}.deb", deb)
    return buffer.getvalue()
