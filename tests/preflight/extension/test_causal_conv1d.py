import tarfile

import pytest

from pipeline.config.pins import Source
from pipeline.sources.downloads import download

SDIST = Source(
    pypi="causal-conv1d",
    file="causal_conv1d-1.7.0.tar.gz",
    sha256="3202758494eaa7b597ce1c282dfa188889506bfcb92cad3c407d26736bfcd32b",
)


@pytest.mark.slow
@pytest.mark.docker
@pytest.mark.timeout(3600)
def test_it_passes_and_a_planted_hipify_fault_is_found_at_its_cuda_line(preflight, tmp_path):
    with tarfile.open(download(SDIST)) as sdist:
        sdist.extractall(tmp_path, filter="data")
    project = tmp_path / "causal_conv1d-1.7.0"
    words = ("--extension", project, "--target", "gfx942", "gfx1100")

    sound = preflight(*words)

    assert sound.status == 0, sound.out
    assert [(cell["verdict"], cell["checked"]["compiled"]) for cell in sound.json["cells"]] == 2 * [
        ("no-fault-found", 4)
    ]

    kernel = project / "csrc" / "causal_conv1d_update.cu"
    lines = kernel.read_text().split("\n")
    launch = next(index for index, line in enumerate(lines) if "<<<" in line)
    lines.insert(launch + 1, "cudaCtxResetPersistingL2Cache();")  # CUDA has it, and hipify's table does not
    kernel.write_text("\n".join(lines))

    faulty = preflight(*words)

    [finding] = faulty.json["findings"]
    assert (faulty.status, finding["cells"]) == (1, ["linux-gfx942", "linux-gfx1100"])
    assert finding["location"] == {"file": "csrc/causal_conv1d_update.cu", "line": launch + 2}
    assert "cudaCtxResetPersistingL2Cache" in finding["message"]
