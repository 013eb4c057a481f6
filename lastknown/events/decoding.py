"""Builds from a project's files the decoder that its function would run."""

import importlib.util
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import Any, Final

from components.config.model import Config
from components.config.parsing import parse_config
from components.config.stack_files import StackFiles
from components.release.schema import compile_schema
from ingest.decoding.records import Decoder
from ingest.decoding.user_code import UserCode
from ingest.errors import Problem
from lastknown.project import find_project

# The keys that a config cannot be without, and that no payload depends on.
_NO_PROJECT: Final = {"name": "offline", "role": "primary", "primaryLocation": "nowhere"}


def project_decoder(project: Path, config: Config, transform: Path | None = None) -> Decoder:
    """The project's current settings, `.proto` and transform, whether or not they are deployed."""
    return _decoder(project, config, _load_transform(transform or project / "app" / "transform.py"))


def trial_decoder(stack: str, overrides: Mapping[str, Any], transform: Path | None) -> tuple[Config, Decoder]:
    """The same and its config, with overrides. Without a project it has the defaults. It needs no subscription."""
    if schema := overrides.get("protobufSchema"):
        overrides = {**overrides, "protobufSchema": str(Path(str(schema)).absolute())}
    try:
        project = find_project()
    except Problem:
        config = parse_config({**_NO_PROJECT, **overrides})
        return config, _decoder(Path(), config, _load_transform(transform) if transform else UserCode())
    files = StackFiles(project)
    config = parse_config({**files.settings(files.values(stack)), **overrides})
    return config, project_decoder(project, config, transform)


def transform_prints_aside() -> AbstractContextManager[object]:
    """Sends stdout to stderr, so that a `print` in the user's transform does not spoil the result."""
    return redirect_stdout(sys.stderr)


def _decoder(project: Path, config: Config, code: UserCode) -> Decoder:
    schema = None
    if config.protobuf_schema and config.protobuf_message:
        schema = compile_schema(project / config.protobuf_schema, config.protobuf_message)
    return Decoder(config.payload, schema, code)


def _load_transform(file: Path) -> UserCode:
    spec = importlib.util.spec_from_file_location("transform", file)
    if spec is None or spec.loader is None:
        raise Problem(f"{file} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # As in the function app, it can import the modules beside it.
    sys.path.append(str(file.absolute().parent))
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise Problem(f"cannot load {file}: {type(error).__name__}: {error}") from error
    return UserCode.of(module)
