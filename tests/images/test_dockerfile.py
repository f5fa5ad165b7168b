import shutil

import pytest

from pipeline.errors import BadInput
from pipeline.images.dockerfile import base_image, context_files, image_tag

TEXT = """\
# The toolchain.
ARG BASE="debian:forky-slim"
FROM ${BASE}
copy --chown=1:1 install.sh \\
  # a comment within an instruction
  ./patches/*.patch /opt/
COPY ["with space.txt", "/opt/"]
COPY --from=other /usr/bin/tool /usr/bin/
ADD https://example.org/file conf /etc/
COPY locks/${PYTHON}.txt /opt/
"""
COPIED = ["conf/deep/a.conf", "install.sh", "locks/3.12.txt", "patches/a.patch", "with space.txt"]


@pytest.fixture
def dockerfile(work):
    for name in [*COPIED, "patches/README", "other.Dockerfile", "conf/secret.key"]:
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(name)
    (work / ".dockerignore").write_text("# keys\r\n**/*.key \r\n", encoding="utf-8-sig")
    (work / "hip.Dockerfile").write_text(TEXT)
    return work / "hip.Dockerfile"


def test_the_context_is_what_is_copied(dockerfile, work):
    assert context_files(dockerfile) == [work / name for name in COPIED]
    assert base_image(dockerfile, {}) == "debian:forky-slim"
    assert base_image(dockerfile, {"BASE": "ubuntu:24.04"}) == "ubuntu:24.04"


def test_each_input_changes_the_tag(dockerfile, work):
    tags = [image_tag(dockerfile, {}), image_tag(dockerfile, {"PYTHON": "3.12"})]
    for file in [*COPIED, "hip.Dockerfile"]:
        (work / file).write_text((work / file).read_text() + "RUN true")
        tags.append(image_tag(dockerfile, {}))
    (work / "install.sh").chmod(0o755)
    tags.append(image_tag(dockerfile, {}))
    assert len(set(tags)) == len(tags) and tags[0].startswith("rocm-pipeline:hip-")


def test_nothing_else_changes_the_tag(dockerfile, work, tmp_path):
    tag = image_tag(dockerfile, {"A": "1", "B": "2"})
    moved = shutil.copytree(work, tmp_path / "moved")
    (moved / "patches/README").write_text("edited")
    (moved / "hip.Dockerfile").write_text(TEXT.replace("\n", "  \r\n\r\n"), encoding="utf-8-sig")
    assert image_tag(moved / "hip.Dockerfile", {"B": "2", "A": "1"}) == tag


def test_a_windows_dockerfile_continues_lines_with_a_backtick(dockerfile, work):
    dockerfile.write_text("# escape=`\nFROM windows\nWORKDIR C:\\\nCOPY patches\\a.patch `\n install.sh C:\\\n")
    assert context_files(dockerfile) == [work / "install.sh", work / "patches/a.patch"]
    assert base_image(dockerfile, {}) is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"FROM x\n\nCOPY absent /", "hip.Dockerfile:3: COPY names 'absent'"),
        (b"FROM x\nCOPY ../secret /", "hip.Dockerfile:2: '../secret' is outside"),
        ("FROM x".encode("utf-16"), "not UTF-8"),
        (b"#" * (2 << 20), "limit is 1 MiB"),
    ],
    ids=["absent", "outside", "utf-16", "huge"],
)
def test_a_bad_dockerfile_is_refused(dockerfile, content, message):
    dockerfile.write_bytes(content)
    with pytest.raises(BadInput, match=message):
        image_tag(dockerfile, {})
