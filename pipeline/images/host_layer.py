"""A layer between BASE and a Dockerfile, so that apt and pip in the build reach what this host reaches."""

import json
import shlex
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from pipeline.executors.network import BUNDLE_VARIABLES, PIP_FILE, PIP_LOCATIONS, certificates, is_remote, pip_settings
from pipeline.images.mirrors import DEFAULT_MIRROR, debian_mirror, package_proxies, security_mirror
from pipeline.redaction import credentials, without_credentials

_BUNDLE = "/etc/rocm-pipeline/ca-bundle.crt"
_SOURCES = "/etc/apt/sources.list.d/debian.sources"
_APT_LOGINS = "/dev/shm/apt-logins.conf"  # /dev/shm is memory, so the file is in no layer
# The engine keeps only its proxy arguments out of an image's history. Nothing uses FTP_PROXY any more, so it
# carries the credentials to the shell of each RUN.
_LOGINS_ARGUMENT = "FTP_PROXY"
_SHELL = ["/bin/sh", "-c", f'eval "${_LOGINS_ARGUMENT}"; unset {_LOGINS_ARGUMENT}; exec /bin/sh -c "$0"']


@dataclass(frozen=True)
class HostSettings:
    mirror: str
    security_mirror: str | None
    proxies: dict[str, str]
    pip: dict[str, str]

    @classmethod
    def read(cls) -> "HostSettings":
        pip = pip_settings() | {"PIP_CERT": _BUNDLE}
        for name in PIP_LOCATIONS:  # a build cannot mount the host's folders
            pip[name] = " ".join(filter(is_remote, pip.get(name, "").split()))
        return cls(debian_mirror(), security_mirror(), package_proxies(), {k: v for k, v in pip.items() if v})

    @property
    def addresses(self) -> list[str]:
        """The mirrors, proxies and indexes that a build uses."""
        proxies = [value for name, value in self.proxies.items() if name.lower() != "no_proxy"]
        indexes = [url for name in (*PIP_LOCATIONS, "PIP_PROXY") for url in self.pip.get(name, "").split()]
        return [self.mirror, *filter(None, [self.security_mirror]), *proxies, *indexes]

    @property
    def build_args(self) -> dict[str, str]:
        # Older engines record all_proxy in the history, and the two schemes cover apt and pip.
        proxies = {name: value for name, value in self.proxies.items() if name.lower() != "all_proxy"}
        return proxies | ({_LOGINS_ARGUMENT: script} if (script := self._logins()) else {})

    def layer(self, base: str) -> dict[str, bytes]:
        """The build context of the layer."""
        variables = dict.fromkeys(BUNDLE_VARIABLES, _BUNDLE) | {"PIP_CONFIG_FILE": PIP_FILE}
        lines = [f"FROM {base}", "COPY etc /etc", "ENV " + " ".join(f"{k}={v}" for k, v in variables.items())]
        if self.mirror != DEFAULT_MIRROR:
            lines.append(f"RUN {self._change_mirror()}")
        if self._logins():
            lines.append(f"SHELL {json.dumps(_SHELL)}")
        pip = [f"{name[4:].lower()} = {value}" for name, value in self.pip.items() if not credentials([value])]
        apt = f'Acquire::https::CAInfo "{_BUNDLE}";\n'
        return {
            "Dockerfile": "\n".join(lines).encode(),
            _BUNDLE[1:]: certificates().read_bytes(),
            PIP_FILE[1:]: "\n".join(["[global]", *pip, ""]).encode(),
            "etc/apt/apt.conf.d/10rocm-pipeline": apt.encode(),
        }

    def _change_mirror(self) -> str:
        def literal(url: str) -> str:
            return without_credentials(url).replace("\\", r"\\").replace("&", r"\&").replace("|", r"\|")

        security = f"URIs: {literal(self.security_mirror)}" if self.security_mirror else r"&\nEnabled: no"
        edits = f"s|^URIs: {DEFAULT_MIRROR}-security$|{security}|;"
        edits += f"s|^URIs: {DEFAULT_MIRROR}$|URIs: {literal(self.mirror)}|"
        return f"[ ! -w {_SOURCES} ] || sed -i {shlex.quote(edits)} {_SOURCES}"

    def _logins(self) -> str:
        """Shell commands that hand pip and apt their credentials."""
        commands = [f"export {name}={shlex.quote(value)}" for name, value in self.pip.items() if credentials([value])]
        machines = [
            f"machine {without_credentials(url)} login {unquote(at.username)} password {unquote(at.password or '')}"
            for url in (self.mirror, self.security_mirror or "")
            if (at := urlsplit(url)).username
        ]
        if machines:
            commands += [
                f"printf '%s\\n' {shlex.join(machines)} >{_APT_LOGINS}",
                f"echo 'Dir::Etc::netrc \"{_APT_LOGINS}\";' >{_APT_LOGINS}.apt",
                f"export APT_CONFIG={_APT_LOGINS}.apt",
            ]
        return "; ".join(commands)
