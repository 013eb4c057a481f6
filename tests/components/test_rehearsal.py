"""What a preview refuses before any code is published."""

import json

import pytest

from components.release.package import build_zip
from components.release.rehearsal import rehearse
from ingest.errors import Problem
from lastknown.scaffold import write_project
from tests.support.offline import recipe

TRANSFORM = "def transform(record, properties):\n    {}\n"
GOOD = TRANSFORM.format("return record")


@pytest.fixture
def objection(tmp_path):
    write_project(tmp_path)

    def of(files, **settings):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        try:
            rehearse(tmp_path, build_zip(tmp_path, recipe()), json.dumps(settings))
        except Problem as problem:
            return str(problem)
        return ""

    return of


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (f"\nimport nosuchpackage\n{GOOD}", "app/transform.py, line 2: there is no module nosuchpackage; list its"),
        (f"import yaml\n{GOOD}", "there is no module yaml"),
        (TRANSFORM.format("import yaml"), "samples/reading.json would not be stored (transform-failed"),
        ("def transfrom(record, properties): ...", "Problem: app/transform.py has no function transform"),
        ("import os\nos._exit(0)", "ended its process"),
        (TRANSFORM.format("return recrod"), "(transform-failed: the transform at line 2 raised NameError"),
        (TRANSFORM.format("record['seen'] = True"), "samples/reading.json would not be stored (your code drops it)"),
    ],
    ids=["missing", "only here", "imported late", "no function", "exit", "typo", "no return"],
)
def test_code_that_would_not_load_or_store_is_refused(objection, source, words):
    assert words in objection({"app/transform.py": source})


def test_packages_that_are_listed_and_those_that_they_need_can_be_imported(objection):
    files = {
        "app/requirements.txt": "\ufeff# Mine\r\nRich>=1  # It needs pygments.\r\n",
        "app/helper.py": "import pygments, rich, zoneinfo, importlib.util as u\nassert not u.find_spec('yaml')",
        "app/transform.py": f"import helper\nprint('loaded')\n{GOOD}",
        "samples/.DS_Store": "junk",
        "samples/desktop.ini": "junk",
    }
    assert objection(files) == ""


def test_a_thread_that_the_code_leaves_running_is_no_objection(objection):
    source = f"import threading\nthreading.Thread(target=threading.Event().wait).start()\n{GOOD}"
    assert objection({"app/transform.py": source}) == ""


def test_samples_are_read_with_the_settings_and_can_have_properties(objection):
    events = [{"body": {"v": 1}, "properties": {"serial": "a"}}, {"body": {"v": 1}}]
    files = {"samples/hub.events.json": json.dumps(events)}
    words = objection(files, deviceIdPaths=["@serial", "deviceId"])
    assert words.startswith("samples/hub.events.json, event 2, would not be stored (no-device-id")


@pytest.mark.parametrize(
    "name", ["function_app.py", "host.json", "ingest.py", "ingest/event.py", "function_app/__init__.py", "release.txt"]
)
def test_a_file_that_would_replace_one_of_ours_is_refused(objection, name):
    assert objection({f"app/{name}": "{}"}).startswith(f"app/{name} would replace")
