"""An audit's silence makes a commit good only if that audit could have shown the finding."""

from types import SimpleNamespace

import pytest

from pipeline.bisect.symptoms import BuildFailure
from pipeline.record.findings import Finding
from pipeline.record.run import Artifact, ComponentRecord, StageRecord
from tests.support.histories import LINK_BREAK
from tests.support.project import FILES


def test_a_commit_that_installs_nothing_is_skipped(history, bisect):
    lenient = FILES["CMakeLists.txt"].replace("-Wl,--no-undefined", "")  # only the audit finds the missing symbol
    cmake = [{"CMakeLists.txt": text} for text in (lenient, lenient.replace("install(", "# install("))]
    ids = history.grow(3, {1: LINK_BREAK | cmake[0], 2: cmake[1], 3: cmake[0]})

    result = bisect("--no-preflight", "--skip", ids[1])

    assert (result.status, result.json["first_bad"], result.json["candidates"]) == (4, None, ids[1:])


@pytest.mark.parametrize(
    ("stages", "verdict"), [({"audit": "failed"}, "skip"), ({"audit": "passed", "audit-targets": "failed"}, "good")]
)
def test_a_shared_build_has_its_targets_checked_only_after_its_audit_passes(stages, verdict):
    component = ComponentRecord(name="meter", recipe="cmake", status="failed")
    component.stages = [StageRecord(name=name, status=status) for name, status in stages.items()]
    component.artifacts = [Artifact(path="meter/artifacts/libmeter.so", sha256="", size=1)]
    built = SimpleNamespace(components={"meter": component}, finding=lambda _: None, why_not_built=lambda: "another")
    missing_target = Finding(id="audit-1", kind="audit", message="no gfx942", component="meter")

    assert BuildFailure(missing_target, "audit-targets").judge(built).verdict == verdict
