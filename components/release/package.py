"""The function's zip: the same bytes on any machine, so that its hash can say whether the code changed."""

import hashlib
import io
import json
import re
import zipfile
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from components.config.model import Config
from components.release import bundled
from ingest.errors import Problem
from ingest.settings import RELEASE_FILE, SCHEMA_FILE

# Core Tools keeps a developer's secrets in the first.
LEFT_OUT = ("local.settings.json", ".*", "__pycache__", "*.pyc", "*~", "desktop.ini", "Thumbs.db")
RESERVED = ("function_app", "ingest", "host.json", RELEASE_FILE, SCHEMA_FILE)


@dataclass(frozen=True)
class Recipe:
    """The settings that shape the zip."""

    batch_size: int
    max_delay_seconds: int
    protobuf_schema: str
    protobuf_message: str
    history: bool
    prefetch: int

    @classmethod
    def of(cls, config: Config) -> Self:
        schema, message = config.protobuf_schema or "", config.protobuf_message or ""
        history = bool(config.history_days)
        return cls(config.batch_size, config.max_delay_seconds, schema, message, history, config.prefetch)

    @property
    def backlog_per_instance(self) -> int:
        """Left to itself the trigger adds an instance, each one billed, for every batch of unread events."""
        return max(self.batch_size, 1000)


def build_zip(project: Path, recipe: Recipe) -> bytes:
    """lastknown's own `app/`, with the project's files added."""
    library = {f"ingest/{name}": content for name, content in files_in(bundled.INGEST).items()}
    ours, theirs = library | files_in(bundled.PROJECT / "app"), files_in(project / "app")
    _refuse_replacements(ours, theirs)
    files = ours | theirs
    pins = ours["requirements.txt"]
    # Arrow is larger than all the other packages together, and each cold start would fetch it.
    files["requirements.txt"] = pins if recipe.history else re.sub(rb"(?m)^pyarrow==.*\n", b"", pins)
    # A project lists only what its transform needs beyond our pins.
    if theirs.get("requirements.txt", pins) != pins:
        listed = theirs["requirements.txt"]  # Windows PowerShell writes UTF-16.
        text = listed.decode(json.detect_encoding(listed), "replace")
        files["requirements.txt"] += b"\n" + text.encode()
    _refuse_syntax_errors(theirs)

    host = json.loads(files["host.json"])
    host["extensions"]["eventHubs"] |= _trigger_options(recipe)
    files["host.json"] = json.dumps(host, indent=2).encode()
    if recipe.protobuf_schema:
        from components.release.schema import compile_schema

        files[SCHEMA_FILE] = compile_schema(project / recipe.protobuf_schema, recipe.protobuf_message)
    files[RELEASE_FILE] = digest(files).encode()

    buffer = io.BytesIO()
    # Not compressed: builds of zlib differ in what they write.
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, content)
    return buffer.getvalue()


def release_of(package: bytes) -> str:
    with zipfile.ZipFile(io.BytesIO(package)) as archive:
        return archive.read(RELEASE_FILE).decode()


def digest(files: dict[str, bytes]) -> str:
    listing = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in files.items())
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()[:16]


def _trigger_options(recipe: Recipe) -> dict[str, Any]:
    options: dict[str, Any] = {
        "maxEventBatchSize": recipe.batch_size,
        "prefetchCount": recipe.prefetch,
        "targetUnprocessedEventThreshold": recipe.backlog_per_instance,
    }
    if recipe.max_delay_seconds:
        # The trigger waits only while it has fewer events than the minimum.
        wait = f"{timedelta(seconds=recipe.max_delay_seconds)!s:0>8}"
        options |= {"minEventBatchSize": recipe.batch_size, "maxWaitTime": wait}
    return options


def files_in(folder: Path) -> dict[str, bytes]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        path.as_posix(): (folder / path).read_bytes()
        for path in paths
        if not any(Path(part).match(pattern) for part in path.parts for pattern in LEFT_OUT)
    }


def _refuse_replacements(ours: dict[str, bytes], theirs: dict[str, bytes]) -> None:
    """A copy of ours does no harm. A module and a package of one name hide each other."""
    for name, content in theirs.items():
        first = name.partition("/")[0]
        if (first in RESERVED or first.removesuffix(".py") in RESERVED) and content != ours.get(name):
            raise Problem(f"app/{name} would replace a part of lastknown's own function; rename it, or remove it")


def _refuse_syntax_errors(files: dict[str, bytes]) -> None:
    """Azure would publish such code, and then load no function."""
    for name, content in files.items():
        try:
            if name.endswith(".py"):
                compile(content, name, "exec")
        except SyntaxError as error:
            raise Problem(f"app/{name}, line {error.lineno}: {error.msg}") from None
