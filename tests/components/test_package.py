import io
import json
import os
import zipfile

import pytest

from components.release.package import build_zip
from ingest.errors import Problem
from tests.support.offline import recipe


def contents(project, **settings):
    with zipfile.ZipFile(io.BytesIO(build_zip(project, recipe(**settings)))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write(project, name, text=""):
    (file := project / "app" / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def test_the_zip_depends_on_content_alone(tmp_path):
    transform = write(tmp_path, "transform.py", "# mine")
    before = build_zip(tmp_path, recipe())
    os.utime(transform, (1, 1))
    transform.chmod(0o755)
    for junk in ("local.settings.json", ".env", "__pycache__/x.pyc", "transform.py~", ".venv/lib/x.py"):
        write(tmp_path, junk, "secret")
    assert build_zip(tmp_path, recipe()) == before
    write(tmp_path, "transform.py", "# edited")
    assert build_zip(tmp_path, recipe()) != before


def test_a_project_overlays_the_bundled_app_and_adds_to_its_requirements(tmp_path):
    write(tmp_path, "transform.py", "# mine")
    write(tmp_path, "requirements.txt", "pint==0.24\n")
    files = contents(tmp_path)
    assert files["transform.py"] == b"# mine"
    assert {"function_app.py", "ingest/settings.py"} <= files.keys()
    assert {b"pint", b"azure-cosmos"} <= {line.partition(b"==")[0] for line in files["requirements.txt"].splitlines()}


def test_batching_settings_reach_the_trigger(tmp_path):
    def trigger(**settings):
        return json.loads(contents(tmp_path, **settings)["host.json"])["extensions"]["eventHubs"]

    expected = {
        "maxEventBatchSize": 500,
        "minEventBatchSize": 500,
        "maxWaitTime": "00:01:30",
        "prefetchCount": 50,
        "targetUnprocessedEventThreshold": 1000,
        "batchCheckpointFrequency": 1,
    }
    assert expected.items() <= trigger(batchSize=500, maxDelaySeconds=90).items()
    for settings, prefetch in (({}, 50), ({"instanceMemoryMb": 512}, 5), ({"prefetchCount": 2000}, 2000)):
        assert trigger(**settings)["prefetchCount"] == prefetch
    assert "minEventBatchSize" not in trigger(maxDelaySeconds=0)


def test_code_that_does_not_compile_is_not_published(tmp_path):
    write(tmp_path, "transform.py", "def transform(:\n")
    with pytest.raises(Problem, match=r"app/transform\.py, line 1"):
        build_zip(tmp_path, recipe())
