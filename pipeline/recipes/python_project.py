"""What the recipes that make a wheel share: virtual environments, packaging, and the check of the result."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.config.matrix import WHEEL_RECIPES
from pipeline.executors.base import Folder, Step
from pipeline.plan.expand import needed_by
from pipeline.recipes import sdk
from pipeline.recipes.base import Recipe, TestSetup, venv_python
from pipeline.recipes.job import Job
from pipeline.store.digests import digest

VENV = "${build}/venv"
_CHECK_VENV = "${build}/check"
_TEST_VENV = "${kept}/venv"
_SDK_TEST_VENV = "${kept}/sdk"
_PIP_CACHE = digest("pip")[:8]  # named like a workspace, so that `clean` trims it


class PythonProject(Recipe):
    builds_in_source = True
    build_folder = ("src", "build")
    requirement_files: tuple[str, ...] = ()
    check_flags: tuple[str, ...] = ()  # for check_wheel.py

    def uses_torch(self, job: Job) -> bool:
        """Whether it needs torch, and with that the cell's ROCm."""
        return True

    def environment(self, job: Job) -> dict[str, str]:
        """The recipe's own variables for compiling. The component's options go over them."""
        return {}

    def command(self, job: Job, name: str, *argv: str, launch: Sequence[str] = ()) -> Step:
        env = {"PYTHONUTF8": "1", "MAX_JOBS": "${jobs}"}
        path = [_scripts_of(job, VENV)]
        if self.uses_torch(job):
            env |= sdk.sdk_environment(job.cell) | sdk.compiler_cache_environment(job.cell)
            path += sdk.sdk_path(job.cell)
        env |= self.environment(job) | job.component.options
        launcher = (venv_python(job, VENV), "${scripts}/launch.py", *launch, "--")
        return job.step(name, *launcher, *argv, env=env, path=path)

    def build_environment(self, job: Job) -> Step:
        words = [*self._rocm(job, "libraries", "devel"), *_wheels(job), "--backend"]
        words += [f"--if-present={file}" for file in self.requirement_files]
        if sdk.on_windows(job.cell):
            words.append("--without=ninja")  # PyPI's 1.11 loops there, and its 1.13.0 breaks the linker's input
        component = job.component
        return _venv(job, "environment", VENV, words, [*component.build_requirements, *component.requirements])

    def finish_flags(self, job: Job) -> list[str]:
        """Further arguments of finish_wheel.py."""
        return []

    def package(self, job: Job, name: str, *include: str, launch: Sequence[str] = ()) -> list[Step]:
        build = ("python", "-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check", "--outdir=${out}")
        options = (f"-C--build-option={word}" for word in job.component.setup_args)
        finish = ("python", "${scripts}/finish_wheel.py", "${out}", f"--local-version={sdk.local_version(job)}")
        version = [f"--version={job.component.version}"] if job.component.version else []
        return [
            self.command(job, name, *build, *options, launch=launch),
            self.command(
                job, name, *finish, *version, *self.finish_flags(job), *(f"--include={glob}" for glob in include)
            ),
        ]

    def check(self, job: Job) -> list[Step]:
        """As a user would get it: a new environment, none of the build's variables, and away from the source."""
        contents = [*self._rocm(job, "libraries"), *_wheels(job, "${out}")]
        modules = ["--modules", *job.component.imports] if job.component.imports else ["--wheels=${out}"]
        importing = self.check_in(job, "check", _CHECK_VENV, *self.check_flags, *modules)
        return [
            _venv(job, "install", _CHECK_VENV, contents, job.component.requirements),
            replace(importing, env=job.cell.toolchain.env, pass_env=()),
        ]

    def check_in(self, job: Job, name: str, venv: str, *words: str) -> Step:
        targets = job.cell.targets if job.component.expect.targets and job.name not in job.cell.shared else ()
        torch = [f"--torch={job.cell.backend}", *(["--targets", *targets] if targets else [])]
        argv = [venv_python(job, venv), "-I", "${scripts}/check_wheel.py", *(torch if self.uses_torch(job) else [])]
        return replace(job.step(name, *argv, *words, cwd="${build}", path=_installed_rocm(job)), network=False)

    def test_setup(self, job: Job, requirements: Sequence[str], *, with_sdk: bool = False) -> TestSetup:
        with_sdk = with_sdk and self.uses_torch(job) and job.cell.backend == "rocm"
        venv, extras = (_SDK_TEST_VENV, ["libraries", "devel"]) if with_sdk else (_TEST_VENV, ["libraries"])
        extras += [f"device-{target}" for target in job.cell.targets]
        contents = [*self._rocm(job, *extras), *_wheels(job, "${artifacts}")]
        step = _venv(job, "environment", venv, contents, ["pytest", *job.component.requirements, *requirements])
        python, env, scripts = venv_python(job, venv), {"ARTIFACTS_DIR": "${artifacts}"}, _scripts_of(job, venv)
        query = None
        if sdk.on_windows(job.cell) and self._rocm(job):
            query = replace(job.step("hipinfo", f"{scripts}/hipInfo.exe"), timeout=120, network=False, gpus="amd")
        if not with_sdk:
            return TestSetup(python, [step], env, (scripts, *_installed_rocm(job)), gpu_query=query)
        env, path = env | sdk.test_environment(job.cell), (scripts, *sdk.sdk_path(job.cell))
        return TestSetup(python, [step], env, path, launcher=(python, "${scripts}/launch.py", "--"), gpu_query=query)

    def _rocm(self, job: Job, *extras: str) -> list[str]:
        if not self.uses_torch(job) or not (rocm := sdk.rocm_packages(job.cell)):
            return []
        return [f"--rocm=rocm[{','.join(extras)}]=={rocm.version}", f"--rocm-index={rocm.index}"]


def _installed_rocm(job: Job) -> list[str]:
    return [] if sdk.rocm_packages(job.cell) else sdk.sdk_path(job.cell)


def _scripts_of(job: Job, venv: str) -> str:
    return venv_python(job, venv).rpartition("/")[0]


def _wheels(job: Job, *own: str) -> list[str]:
    needs = (name for name in needed_by(job.cell, job.component.needs) if name not in job.unbuilt)
    folders = [f"${{needs.{name}}}" for name in needs if job.cell.components[name].recipe in WHEEL_RECIPES]
    return [f"--wheels={folder}" for folder in (*folders, *own)]


def _venv(job: Job, name: str, folder: str, contents: Sequence[str], requirements: Sequence[str]) -> Step:
    toolchain = job.cell.toolchain
    words = [f"--python={job.cell.axes['python']}"] if "python" in job.cell.axes else []
    words += ["--system-packages"] if toolchain.system_packages else []
    words += [*contents, *(["--pip", *requirements] if requirements else [])]
    env = {"PYTHONUTF8": "1", "PIP_CACHE_DIR": "${pip}", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    step = job.step(name, toolchain.python, "${scripts}/make_venv.py", folder, *words, env=env, network=True)
    # ROCm is gigabytes, and every cell installs it several times.
    return replace(step, folders={**step.folders, "pip": Folder(job.root.with_name(_PIP_CACHE), writable=True)})


def full_version(job: Job) -> str:
    return "+".join(filter(None, (job.component.version or "<version>", sdk.local_version(job))))
