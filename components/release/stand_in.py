"""The process of a rehearsal. It starts in the unpacked zip, and writes what it objects to, or nothing, to a file."""

import importlib
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, packages_distributions, requires
from pathlib import Path
from traceback import extract_tb

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from components.release.rehearsal import SAMPLES, samples_of
from components.release.trial import Body, as_events, read_events, try_events
from ingest.decoding.records import Decoder
from ingest.decoding.user_code import UserCode
from ingest.errors import Problem
from ingest.settings import SCHEMA_FILE, PayloadSettings

WHOLE_EVENTS = (".events.json", ".events.jsonl")


def main(project: Path, payload: str) -> None:
    app = Path.cwd()
    _hide_what_azure_will_not_install(app)
    schema = app / SCHEMA_FILE
    settings = PayloadSettings.model_validate_json(payload)
    decoder = Decoder(settings, schema.read_bytes() if schema.exists() else None, _load(app))
    for name, data in sorted(samples_of(project).items()):
        sample = Body(f"{SAMPLES}/{name}", data)
        events = list(read_events(sample, datetime.now(UTC)) if name.endswith(WHOLE_EVENTS) else as_events([sample]))
        for number, event in enumerate(events, 1):
            trial = try_events([event], decoder)
            faults = [f"{each.reason}: {each.issue}" for each in trial.rejections.values()]
            if faults or not trial.devices:
                raise Problem(
                    f"{sample.source}{f', event {number},' * (len(events) > 1)} would not be stored "
                    f"({next(iter(faults), 'your code drops it')}); mend the code or the settings, "
                    "or replace the sample if your devices send no such events"
                )


def _load(app: Path) -> UserCode:
    sys.path.insert(0, str(app))
    try:
        function_app = importlib.import_module("function_app")
        function_app.app.get_functions()
    except (Exception, SystemExit) as error:
        frames = [frame for frame in extract_tb(error.__traceback__) if Path(frame.filename).is_relative_to(app)]
        where = "".join(f"app/{Path(each.filename).relative_to(app)}, line {each.lineno}: " for each in frames[1:][-1:])
        cause = f"{type(error).__name__}: {error}".replace(str(app), "app")
        if isinstance(error, ModuleNotFoundError):
            cause = (
                f"there is no module {error.name}; list its package in app/requirements.txt, and install it here too"
            )
        raise Problem(f"the function would not start: {where}{cause}") from None
    code: UserCode = function_app.own_code
    return code


def _hide_what_azure_will_not_install(app: Path) -> None:
    """This environment also has the packages of Pulumi and the command, and whatever else somebody installed."""
    lines = (line.partition(" #")[0].strip() for line in (app / "requirements.txt").read_text("utf-8").splitlines())
    try:
        waiting = [Requirement(line) for line in lines if line and not line.startswith("#")]
    except InvalidRequirement:  # A path, an address or an option of pip's: what that installs cannot be known here.
        return
    listed: dict[str, set[str]] = {}
    while waiting:
        wanted = waiting.pop()
        done = listed.setdefault(canonicalize_name(wanted.name), set())
        for extra in {"", *wanted.extras} - done:
            done.add(extra)
            with suppress(PackageNotFoundError):
                needs = map(Requirement, requires(wanted.name) or ())
                waiting += (need for need in needs if not need.marker or need.marker.evaluate({"extra": extra}))
    installed = {**packages_distributions(), "components": ["lastknown"], "lastknown": ["lastknown"]}
    kept = {path.name.removesuffix(".py") for path in app.iterdir()} | sys.stdlib_module_names
    for module, distributions in installed.items():
        if module not in kept and listed.keys().isdisjoint(map(canonicalize_name, distributions)):
            sys.modules[module] = None  # type: ignore[assignment]


if __name__ == "__main__":
    project_folder, payload_settings, verdict = sys.argv[1:]
    objection = ""
    try:
        main(Path(project_folder), payload_settings)
    except Problem as problem:
        objection = str(problem)
    Path(verdict).write_text(objection, "utf-8", "backslashreplace")
    os._exit(0)  # A thread that the user's code has started harms no function, and must not hold up the verdict.
