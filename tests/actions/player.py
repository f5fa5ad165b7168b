"""Plays a real workflow file. Its `run:` steps run in bash; only its `uses:` steps are imitated.

Each job gets folders and a cache of its own, which are deleted when it ends, so only artifacts and outputs get through.
"""

import fnmatch
import io
import json
import os
import re
import socket
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import yaml

_NO_API = socket.socket()  # it refuses connections, so a test with no mock of the API never asks the real one
_NO_API.bind(("127.0.0.1", 0))
ROOT = Path(__file__).parents[2]
_TOKEN = re.compile(r"'(?:[^']|'')*'|[A-Za-z_][\w.-]*\(?|&&|\|\||[!=]=|!")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not ", "==": "==", "!=": "!=", "true": "True", "false": "False"}


def evaluate(expression, context):
    """As much of GitHub's language as the workflows use."""

    def python(match):
        word = match[0]
        if word.startswith("'"):
            return repr(word[1:-1].replace("''", "'"))
        return word if word.endswith("(") else _OPERATORS.get(word, f"look({word!r})")

    def look(path):
        value = context
        for name in path.split("."):
            value = value.get(name, "") if isinstance(value, dict) else ""
        return value

    functions = {
        "look": look,
        "always": lambda: True,
        "cancelled": lambda: False,
        "contains": lambda items, item: item in items,
        "fromJSON": json.loads,
        "join": lambda items, separator: separator.join(items),
    }
    return eval(_TOKEN.sub(python, expression).strip(), functions)


def filled(value, context):
    if not isinstance(value, str):
        return value
    if whole := re.fullmatch(r"\$\{\{((?:(?!\}\}).)*)\}\}", value):
        return evaluate(whole[1], context)
    return re.sub(r"\$\{\{(.*?)\}\}", lambda match: text(evaluate(match[1], context)), value)


def text(value):
    return json.dumps(value) if isinstance(value, bool) else str(value)


def wanted(node, context, *, all_well):
    condition = node.get("if", "true").removeprefix("${{").removesuffix("}}")
    return (all_well or "always()" in condition or "cancelled()" in condition) and evaluate(condition, context)


@dataclass
class Job:
    name: str
    runner: object
    result: str = "success"
    log: str = ""
    summary: str = ""
    outputs: dict = field(default_factory=dict)


@dataclass
class Player:
    scratch: Path
    repository: Path  # a git repository, which checkout clones
    event: str = "push"
    env: dict = field(default_factory=dict)
    artifacts: dict = field(default_factory=dict)  # name -> path -> bytes; as on GitHub, no modes or links
    attested: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    needs: dict = field(default_factory=dict)
    github: dict = field(default_factory=dict)  # more of the `github` context

    def play(self, file, inputs=None, secrets=None, *, only=None):
        """With `only`, those jobs run again, and the others keep their results."""
        workflow = yaml.safe_load((ROOT / ".github/workflows" / file).read_text())
        call = workflow[True]["workflow_call"]  # YAML reads the key `on` as true
        assert (inputs or {}).keys() <= call["inputs"].keys()
        github = {"event_name": self.event, "token": "job-token", "repository": "example/meter", "ref_name": "main"}
        context = {"github": github | self.github, "secrets": secrets or {}}
        context["inputs"] = {name: filled(spec.get("default"), context) for name, spec in call["inputs"].items()}
        context["inputs"] |= inputs or {}
        context["env"] = {name: filled(value, context) for name, value in workflow.get("env", {}).items()}
        for name, job in workflow["jobs"].items():
            if only is None or name in only:
                self.needs[name] = self._stage(job, context)
        return self

    def job(self, name):
        return next(job for job in reversed(self.jobs) if job.name == name)

    @property
    def log(self):
        return "\n".join(f"=== {job.name}: {job.result}\n{job.log}" for job in self.jobs)

    def download(self, name, folder):
        for path, content in self.artifacts[name].items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        return folder

    def members(self, artifact):
        """The files of a packed run."""
        (content,) = self.artifacts[artifact].values()
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            return {file.name.removeprefix("./"): tar.extractfile(file).read() for file in tar if file.isfile()}

    def record(self, artifact="rocm.record"):
        return json.loads(self.members(artifact)["run.json"])

    def _stage(self, spec, context):
        names = spec.get("needs", [])
        needs = {name: self.needs[name] for name in ([names] if isinstance(names, str) else names)}
        context = context | {"needs": needs}
        if not wanted(spec, context, all_well=all(need["result"] == "success" for need in needs.values())):
            return {"result": "skipped"}
        if "uses" in spec:
            called = Player(self.scratch, self.repository, self.event, self.env, self.artifacts, jobs=self.jobs)
            given = (
                {name: filled(value, context) for name, value in spec.get(key, {}).items()}
                for key in ("with", "secrets")
            )
            called.play(Path(spec["uses"]).name, *given)
            return {"result": "failure" if any(n["result"] == "failure" for n in called.needs.values()) else "success"}
        points = filled(spec["strategy"]["matrix"]["job"], context) if "strategy" in spec else [None]
        assert 1 <= len(points) <= 256, "GitHub refuses such a matrix"
        with ThreadPoolExecutor(2) as pool:
            jobs = list(pool.map(lambda point: self._job(spec, context | {"matrix": {"job": point}}), points))
        self.jobs += jobs
        return {"result": min(job.result for job in jobs), "outputs": jobs[-1].outputs}

    def _job(self, spec, context):
        job = Job(filled(spec["name"], context), filled(spec["runs-on"], context))
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            home = Path(folder)
            for name in ("workspace", "temp", "command"):
                (home / name).mkdir()
            context = context | {"runner": {"temp": str(home / "temp")}, "steps": {}}
            for step in spec["steps"]:
                if wanted(step, context, all_well=job.result == "success"):
                    ok, outputs = (
                        self._run(step, context, home, job) if "run" in step else self._use(step, context, home)
                    )
                    context["steps"][step.get("id")] = {"outcome": "success" if ok else "failure", "outputs": outputs}
                    job.result = job.result if ok or step.get("continue-on-error") else "failure"
            job.outputs = {name: filled(value, context) for name, value in spec.get("outputs", {}).items()}
        return job

    def _run(self, step, context, home, job):
        assert "${{" not in step["run"], "nothing may be pasted into a shell line"
        outputs, summary, script = home / "outputs", home / "summary", home / "script"
        for file, content in ((outputs, ""), (summary, ""), (script, step["run"])):
            file.write_text(content)
        env = {name: value for name, value in os.environ.items() if not name.startswith(("GITHUB_", "GH_"))} | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_NAME": self.event,
            "GITHUB_OUTPUT": outputs,
            "GITHUB_REF_NAME": "main",
            "GITHUB_REPOSITORY": "example/meter",
            "GITHUB_RUN_ID": "42",
            "GITHUB_API_URL": f"http://127.0.0.1:{_NO_API.getsockname()[1]}",
            "GITHUB_STEP_SUMMARY": summary,
            "GITHUB_WORKFLOW_REF": "example/meter/.github/workflows/rocm.yml@refs/heads/main",
            "GITHUB_WORKSPACE": home / "workspace",
            "ROCM_PIPELINE_CACHE": home / "cache",
            "RUNNER_TEMP": home / "temp",
            **self.env,
            **context["env"],
            **{name: text(filled(value, context)) for name, value in step.get("env", {}).items()},
        }
        env["PATH"] = f"{home / 'command'}{os.pathsep}{env['PATH']}"
        bash = ["bash", "--noprofile", "--norc", "-eo", "pipefail", script]
        done = subprocess.run(bash, cwd=home / "workspace", env=env, capture_output=True, text=True)
        job.log += done.stdout + done.stderr
        job.summary += summary.read_text()
        return done.returncode == 0, dict(line.split("=", 1) for line in outputs.read_text().splitlines())

    def _use(self, step, context, home):
        given = {name: filled(value, context) for name, value in step.get("with", {}).items()}
        action = step["uses"].partition("@")[0].rpartition("/")[2].replace("-", "_")
        return getattr(self, f"_{action}")(given, home) is not False, {}

    def _install(self, _, home):
        (home / "command/rocm-pipeline").symlink_to(Path(sys.executable).with_name("rocm-pipeline"))

    def _checkout(self, given, home):
        subprocess.run(["git", "clone", "--quiet", self.repository, home / "workspace"], check=True)
        subprocess.run(["git", "checkout", "--quiet", given.get("ref") or "HEAD"], cwd=home / "workspace", check=True)

    def _upload_artifact(self, given, _):
        assert not re.search(r'[":<>|*?\\/]', given["name"]), "GitHub refuses such a name"
        path = Path(given["path"])
        root, found = (path, path.rglob("*")) if path.is_dir() else (path.parent, path.parent.glob(path.name))
        files = {file.relative_to(root).as_posix(): file for file in found if file.is_file()}
        self.artifacts[given["name"]] = {
            name: file.read_bytes()
            for name, file in files.items()
            if given.get("include-hidden-files") or "/." not in f"/{name}"
        }

    def _download_artifact(self, given, _):
        if "name" in given:
            return given["name"] in self.artifacts and self.download(given["name"], Path(given["path"]))
        assert given["merge-multiple"]
        start, _, choices = given["pattern"].removesuffix("}").partition("{")
        for choice in choices.split(","):
            for name in fnmatch.filter(list(self.artifacts), start + choice):
                self.download(name, Path(given["path"]))
        return True

    def _attest(self, given, _):
        self.attested += Path(given["subject-checksums"]).read_text().splitlines()


def commit(folder, message="A change"):
    """Makes the folder a repository, or adds what has changed in it."""
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init", "--quiet", "-b", "main"], ["add", "."], [*identity, "commit", "--quiet", "-m", message]):
        subprocess.run(["git", *words], cwd=folder, check=True)
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, text=True).strip()
