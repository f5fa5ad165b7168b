"""The stages, in the order in which a component passes them."""

from pipeline.stages.audit import AuditArtifacts
from pipeline.stages.audit_targets import AuditTargets
from pipeline.stages.base import Phase, Stage
from pipeline.stages.check import CheckWheel
from pipeline.stages.check_configuration import CheckConfiguration
from pipeline.stages.compile import Compile
from pipeline.stages.configure import Configure
from pipeline.stages.evidence import GatherEvidence
from pipeline.stages.fetch import Fetch
from pipeline.stages.first_objects import FirstObjects
from pipeline.stages.hipify import Hipify
from pipeline.stages.host_files import ListHostFiles
from pipeline.stages.keep_rejected import KeepRejectedWheel
from pipeline.stages.patch import ApplyPatches
from pipeline.stages.suite_sources import SuiteSources
from pipeline.stages.test import Test

STAGES: tuple[Stage, ...] = (
    Fetch(),
    ApplyPatches("patch", "before-hipify"),
    Hipify(),
    ApplyPatches("patch-hipified", "after-hipify"),
    SuiteSources(),
    Configure(),
    CheckConfiguration(),
    FirstObjects(),
    Compile(),
    CheckWheel(),
    AuditArtifacts(),
    KeepRejectedWheel(),
    GatherEvidence(),
    ListHostFiles(),
    AuditTargets(),
    Test(),
)


def stages_of(phase: Phase) -> list[Stage]:
    return [stage for stage in STAGES if stage.phase == phase]


def configure_stages() -> list[Stage]:
    """For `--until configure`: the build stages without compiling and auditing."""
    return [stage for stage in stages_of("build") if not isinstance(stage, Compile | CheckWheel | AuditArtifacts)]


def build_stages_with(prediction: Stage) -> list[Stage]:
    """For preflight: the build stages, with `prediction` in the place of compiling and auditing."""
    kept = [stage for stage in stages_of("build") if not isinstance(stage, FirstObjects | CheckWheel | AuditArtifacts)]
    return [prediction if isinstance(stage, Compile) else stage for stage in kept]
