"""A running sandbox, as the tests drive it."""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import trustme

from components.config.stack_files import StackFiles
from lastknown import cli
from lastknown.sandbox import STRICT, guard
from lastknown.sandbox.lifecycle import Sandbox
from lastknown.sandbox.scratch import editing
from lastknown.scaffold import write_project

ROOT = Path(__file__).parents[2]
STACKS = ("primary", "secondary")
# The environment that the tests were started in, for a subprocess that must stay out of any sandbox.
OUTSIDE = dict(os.environ)
# One for the whole process: aiohttp decides whom it trusts when it is imported.
AUTHORITY = trustme.CA()
# Most processes last seconds, and spend a tenth of that looking for garbage among what they import.
GC_THRESHOLD = 200_000
# Here, so that no test, benchmark or script can drive a sandbox without it.
guard.install()


def _speed_up(sandbox):
    """Pulumi's plugin is there without asking pip. A benchmark's processes collect garbage as Azure's would."""
    sandbox.environment |= {"GOGC": "800", "PULUMI_SKIP_CHECKPOINTS": "true"}
    (sandbox.root / "guard/pip.py").write_text("print([])")
    if "pytest" in sys.modules:
        with (sandbox.root / "guard/sitecustomize.py").open("a") as start_up:
            start_up.write(f"import atexit, gc\ngc.set_threshold({GC_THRESHOLD})\natexit.register(gc.freeze)\n")


def eventually(condition, timeout=90):
    """Wait until `condition()` is truthy and no assertion in it fails, and return its value."""
    deadline, pause = time.monotonic() + timeout, 0.05
    while time.monotonic() < deadline:
        with suppress(AssertionError):
            if value := condition():
                return value
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
    value = condition()
    assert value, f"still {value!r} after {timeout} s"
    return value


@dataclass
class Result:
    returncode: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    def json(self):
        return json.loads(self.stdout)

    def checked(self, check):
        assert not check or self.returncode == 0, f"exit code {self.returncode}\n{self.output}"
        return self


class Rig:
    """Commands fail the test unless they succeed or are given `check=False`. `as_identity` is a principal's GUID."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.project = sandbox.project
        self.control = sandbox.control

    @classmethod
    @contextmanager
    def start(cls, project=None, *, strict=True):
        """By default, on the project that `lastknown init` writes, less the sample that not all settings store."""
        with patch.dict(os.environ, OUTSIDE, clear=True), tempfile.TemporaryDirectory() as new:
            if project is None:
                write_project(project := Path(new))
                (project / "samples/reading.json").unlink()
            sandbox = Sandbox(project, authority=AUTHORITY).__enter__()
        sandbox.environment[STRICT] = "1" if strict else ""
        _speed_up(sandbox)
        try:
            yield cls(sandbox)
        finally:
            sandbox.__exit__()

    def environment(self, as_identity=None):
        return self.sandbox.environment | ({"AZURE_CLIENT_ID": as_identity} if as_identity else {})

    @contextmanager
    def active(self, as_identity=None):
        """Put this process inside the sandbox, so that SDK clients and `open_environment` reach it."""
        pytests_own = {name: value for name, value in os.environ.items() if name.startswith("PYTEST_")}
        with patch.dict(os.environ, self.environment(as_identity) | pytests_own, clear=True), chdir(self.project):
            yield self

    def spawn(self, *command, as_identity=None, **options):
        """Start a process without waiting for it. It ends with the sandbox at the latest."""
        return subprocess.Popen(command, cwd=self.project, env=self.environment(as_identity), text=True, **options)

    def run(self, *command, check=True, stdin="", as_identity=None):
        environment = self.environment(as_identity)
        done = subprocess.run(command, cwd=self.project, env=environment, input=stdin, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr).checked(check)

    def lastknown(self, *arguments, check=True, stdin="", as_identity=None):
        """Run the command in this process, which saves its imports. `run("lastknown", ...)` gives it its own."""
        given = io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin)
        out, err = (io.TextIOWrapper(io.BytesIO(), write_through=True) for _ in range(2))
        with (
            self.active(as_identity),
            patch.object(sys, "stdin", io.TextIOWrapper(given)),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            try:
                code = cli.main([str(argument) for argument in arguments])
            except SystemExit as stop:
                code = stop.code
        return Result(code, *(stream.buffer.getvalue().decode(errors="replace") for stream in (out, err))).checked(
            check
        )

    def pulumi(self, *arguments, **options):
        return self.run("pulumi", "--non-interactive", "--color=never", *arguments, **options)

    def up(self, stack, *arguments, **options):
        return self.pulumi("up", "--stack", stack, "--yes", "--skip-preview", *arguments, **options)

    def deploy(self):
        for stack in STACKS:
            self.up(stack)
        return self

    def changes(self, stack, *arguments):
        """What a preview would do, as {URN: operation}."""
        steps = self.pulumi("preview", "--stack", stack, "--json", *arguments).json().get("steps", [])
        return {step["urn"]: step["op"] for step in steps if step["op"] not in ("same", "read", "refresh")}

    def state_file(self, stack):
        [file] = self.sandbox.root.glob(f"state/.pulumi/stacks/*/{stack}.json")
        return file

    def state(self, stack):
        """The stack's resources, as `pulumi stack export` lists them."""
        return json.loads(self.state_file(stack).read_text())["checkpoint"].get("latest", {}).get("resources", [])

    def outputs(self, stack):
        return next(item for item in self.state(stack) if item["type"] == "pulumi:pulumi:Stack").get("outputs", {})

    def configure(self, stack=None, /, **settings):
        """Set config keys of one stack, or else the shared ones. None removes a key."""
        prefix = StackFiles(self.project).prefix if stack else ""
        with editing(self.project / (f"Pulumi.{stack}.yaml" if stack else "Pulumi.yaml")) as file:
            for key, value in settings.items():
                if value is None:
                    file["config"].pop(prefix + key, None)
                else:
                    file["config"][prefix + key] = value if stack else {"value": value}

    @contextmanager
    def restoring(self, *paths):
        """Put the config files, and any other files of the project, back as they were."""
        files = [*self.project.glob("Pulumi*.yaml"), *(self.project / path for path in paths)]
        before = {file: file.read_bytes() for file in files}
        try:
            yield
        finally:
            for file, content in before.items():
                file.write_bytes(content)

    def location(self, stack):
        with self.active():
            return StackFiles(self.project).environment(stack).here.location

    def logged(self, kind, stack=None):
        """The function's log lines of one kind, such as `batch`, parsed."""
        messages = (entry["message"] for entry in self.control.logs(stack and self.location(stack)))
        lines = (json.loads(message) for message in messages if message.startswith('{"kind"'))
        return [line for line in lines if line["kind"] == kind]
