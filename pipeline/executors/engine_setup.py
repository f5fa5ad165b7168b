"""How a Docker engine is set up, and what each set-up changes for our containers."""

import sys
from dataclasses import dataclass
from typing import Any, Self

from docker import DockerClient

from pipeline.executors.engine import engine_errors

_MEMORY_SHARE = 0.9
_MIN_PROCESSES = 8192
_PROCESSES_PER_CORE = 256  # the limit counts threads, and each test worker starts a pool of them


@dataclass(frozen=True)
class EngineSetup:
    rootless: bool
    userns_remap: bool
    selinux: bool
    snap: bool
    podman: bool
    desktop_on_linux: bool
    memory_limit: int | None  # the default for a container; None if the engine cannot enforce one
    process_limit: int | None

    @classmethod
    def of(cls, client: DockerClient) -> Self:
        with engine_errors("asking for its settings"):
            info: dict[str, Any] = client.info()
        security = {option.split(",")[0].removeprefix("name=") for option in info.get("SecurityOptions") or ()}
        in_wsl = "microsoft" in info.get("KernelVersion", "").lower()  # there Docker Desktop keeps the caller's uid
        processes = max(_MIN_PROCESSES, _PROCESSES_PER_CORE * info.get("NCPU", 0))
        return cls(
            rootless="rootless" in security,
            userns_remap="userns" in security,
            selinux="selinux" in security,
            snap=info.get("DockerRootDir", "").startswith("/var/snap/"),
            podman="BuildahVersion" in info,
            desktop_on_linux=info.get("OperatingSystem") == "Docker Desktop" and sys.platform == "linux" and not in_wsl,
            memory_limit=int(info["MemTotal"] * _MEMORY_SHARE) if info.get("MemoryLimit") else None,
            process_limit=processes if info.get("PidsLimit") else None,
        )

    @property
    def names(self) -> list[str]:
        """What sets this engine apart from a plain one."""
        traits = {
            "Podman": self.podman,
            "rootless": self.rootless,
            "userns-remap": self.userns_remap,
            "SELinux": self.selinux,
            "snap": self.snap,
            "Docker Desktop": self.desktop_on_linux,
        }
        return [name for name, present in traits.items() if present]

    @property
    def root_is_caller(self) -> bool:
        """Whether files that the container's root makes in a mount belong to the caller."""
        return self.rootless or self.desktop_on_linux

    @property
    def security_options(self) -> list[str]:
        # Under the snap, AppArmor blocks a container's first exec if no-new-privileges is set.
        return [*([] if self.snap else ["no-new-privileges"]), *(["label=disable"] if self.selinux else [])]

    @property
    def build_network(self) -> str | None:
        """A step can opt out of userns-remap to get the host's network. An image build cannot."""
        return None if self.userns_remap else "host"

    @property
    def builds_reach_loopback(self) -> bool:
        """Under a rootless engine or Docker Desktop, the host's network is the engine's namespace or VM."""
        return not (self.userns_remap or self.root_is_caller)
