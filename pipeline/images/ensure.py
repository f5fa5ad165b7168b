"""Gets a toolchain's image ready: found, pulled or built, once."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from docker import DockerClient
from docker.errors import APIError
from docker.utils import parse_repository_tag

from pipeline.errors import BadInput, MachineError
from pipeline.executors.engine import engine_errors, engine_system, inspect_image
from pipeline.images.builder import NOTE_LABEL, Builder, EngineRefused
from pipeline.images.dockerfile import base_image, context_files, image_tag, read_dockerfile
from pipeline.images.host_layer import HostSettings
from pipeline.paths import cache_root
from pipeline.redaction import MaskedLog, credentials, remember_secrets
from pipeline.retries import Notify, silent
from pipeline.store.digests import digest
from pipeline.store.entries import Store
from pipeline.text import printable

_DEBIAN = re.compile(r"(?:docker\.io/)?(?:library/)?debian:(?!latest)([a-z]+)(?:-slim)?")
_REFERENCE = re.compile(r"[\w][\w.:/-]*(@sha256:[0-9a-f]{64})?", re.ASCII)


@dataclass(frozen=True)
class Image:
    id: str
    tag: str
    notes: list[str]  # what the user should know about how it was made


def ensure_image(
    client: DockerClient,
    *,
    dockerfile: Path | None = None,
    reference: str | None = None,
    args: Mapping[str, str] | None = None,
    registry: str | None = None,
    push: bool = False,
    log: Path,
    notify: Notify = silent,
    timeout: float = 3600,
    cancelled: Callable[[], bool] = lambda: False,
) -> Image:
    """From a `dockerfile` or a `reference`. Raises Cancelled soon after `cancelled` turns true."""
    args = args or {}
    tag = image_tag(dockerfile, args) if dockerfile else _valid(reference or "")
    remote = f"{_repository(registry)}:{tag.partition(':')[2]}" if dockerfile and registry else None
    with engine_errors(f"preparing the image {tag}"):
        image = _find(client, tag)
        if image and not (remote and push):
            return image
        host = HostSettings.read()
        remember_secrets(credentials(host.addresses))
        with MaskedLog(log) as output:
            maker = _Maker(Builder(client, output, timeout, time.monotonic(), cancelled), host, notify)
            image = image or maker.once(tag, lambda: maker.make(tag, dockerfile, args, remote))
            if remote and push and not maker.in_registry(remote):
                maker.publish(tag, remote)
            return image


def _find(client: DockerClient, tag: str) -> Image | None:
    if (facts := inspect_image(client, tag)) is None:
        return None
    note = (facts["Config"].get("Labels") or {}).get(NOTE_LABEL)
    return Image(facts["Id"], tag, [printable(note)] if note else [])


def _valid(reference: str) -> str:
    if not _REFERENCE.fullmatch(reference) or ".." in reference:
        raise BadInput("An image is named like debian:forky-slim or ghcr.io/owner/name, with no scheme or password.")
    return reference


def _repository(registry: str) -> str:
    repository, tag = parse_repository_tag(_valid(registry))
    if tag:
        raise BadInput(f"The registry '{registry}' has a tag. Give only a repository, such as ghcr.io/owner/name.")
    return str(repository).rstrip("/").lower()


@dataclass(frozen=True)
class _Maker:
    builder: Builder
    host: HostSettings
    notify: Notify
    pulled: set[str] = field(default_factory=set)

    def once(self, tag: str, make: Callable[[], None]) -> Image:
        """Of all threads and runs that want the image, one makes it and the others wait."""
        client = self.builder.client
        with Store(cache_root(), self.builder.check).lock(f"image-{digest(tag)[:32]}"):
            if image := _find(client, tag):
                return image
            try:
                make()
            except EngineRefused as error:
                tail = "\n".join(self.builder.log.path.read_text("utf-8", "replace").splitlines()[-12:])
                message = f"The image {tag} failed to build. Its log ends:\n{printable(tail)}"
                raise MachineError(message, self.builder.log.path) from error
        self.builder.check()
        if image := _find(client, tag):
            return image
        raise ConnectionError("the engine's answer ended before the image was there")

    def make(self, tag: str, dockerfile: Path | None, args: Mapping[str, str], remote: str | None) -> None:
        if dockerfile is None:
            if fault := self._pull(tag):
                raise _unreachable(tag, fault)
        elif remote and not self._pull(remote):
            self.builder.client.api.tag(remote, *parse_repository_tag(tag))
        else:
            self._build(tag, dockerfile, args)

    def in_registry(self, remote: str) -> bool:
        """A push needs write access even if it would change nothing, and most jobs have none."""
        if remote in self.pulled:
            return True
        try:
            return bool(self.builder.client.api.inspect_distribution(remote))  # type: ignore[no-untyped-call]
        except APIError:
            return False

    def publish(self, tag: str, remote: str) -> None:
        self.notify(f"Pushing {remote}")
        self.builder.client.api.tag(tag, *parse_repository_tag(remote))
        try:
            self.builder.push(remote)
        except EngineRefused as error:
            raise MachineError(
                f"The image is built, but could not be pushed to {remote}: {error}. "
                "Log in with 'docker login', or switch 'push' off."
            ) from error

    def _pull(self, reference: str) -> str | None:
        """Returns the engine's error, or None if the pull succeeded."""
        self.notify(f"Pulling {reference}")
        try:
            self.builder.pull(reference)
        except EngineRefused as error:
            return str(error)
        self.pulled.add(reference)
        return None

    def _build(self, tag: str, dockerfile: Path, args: Mapping[str, str]) -> None:
        if base := base_image(dockerfile, args):
            args = {**args, "BASE": self._with_host_settings(self._base(_valid(base)))}
        self.notify(f"Building the image {tag}")
        files: dict[str, Path | bytes] = {
            file.relative_to(dockerfile.parent).as_posix(): file for file in context_files(dockerfile)
        }
        files[dockerfile.name] = read_dockerfile(dockerfile).encode()
        try:
            self.builder.build(tag, files, self.host.build_args | dict(args), dockerfile.name)
        except EngineRefused as error:
            if wrong := re.search(r"parse error (?:on )?line (\d+): (.*)", str(error)):
                raise BadInput(wrong[2], dockerfile, int(wrong[1])) from error
            raise

    def _base(self, reference: str) -> Image:
        client = self.builder.client
        fault = None if _find(client, reference) else self._pull(reference)
        if image := _find(client, reference):
            return image
        if not (debian := _DEBIAN.fullmatch(reference)) or engine_system(client) != "linux":
            raise _unreachable(reference, fault)
        suite, tag = debian[1], f"rocm-pipeline:debian-{debian[1]}"

        def from_packages() -> None:
            from pipeline.images.bootstrap import bootstrap

            bootstrap(self.builder, self.host, suite, tag)

        self.notify(f"{reference} cannot be pulled, so the base image is made from Debian's packages")
        return self.once(tag, from_packages)

    def _with_host_settings(self, base: Image) -> str:
        if engine_system(self.builder.client) == "windows":
            return base.id
        files = self.host.layer(base.id)
        tag = f"rocm-pipeline:host-{digest(files)[:16]}"
        return self.once(tag, lambda: self.builder.build(tag, files, {})).id


def _unreachable(reference: str, fault: str | None) -> MachineError:
    return MachineError(
        f"The image {reference} could not be pulled: {fault}. "
        "Check its name, the network and 'docker login', or bring it here with 'docker load'."
    )
