import base64
import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from ingest import limits
from lastknown.cli import main

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/send.md").read_text()


@pytest.fixture
def try_(capsys, monkeypatch, tmp_path):
    """Runs the command in an empty folder, and gives its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        code = main(["try", *arguments])
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app").mkdir()
    for name in ("Pulumi.yaml", "Pulumi.primary.yaml", "Pulumi.secondary.yaml", "app/transform.py"):
        (tmp_path / name).write_text((ROOT / name).read_text())
    return tmp_path


def configure(file, **settings):
    content = yaml.safe_load(file.read_text())
    content["config"] |= {f"lastknown:{key}": value for key, value in settings.items()}
    file.write_text(yaml.safe_dump(content))


def states(printed):
    return {document["deviceId"]: document["state"] for document in json.loads(printed)["documents"]}


def test_the_page_shows_a_guess_as_it_is_printed(try_):
    body, command, shown = re.search(r"```console\n\$ echo '(.*)' \| lastknown try (.*)\n((?s:.*?))```", PAGE).groups()
    assert try_(*shlex.split(command), stdin=body.encode()) == (0, shown)


@pytest.mark.parametrize(
    ("records", "guess", "setting"),
    [
        ([{"time": "2026-03-01T11:00:00"}], '"2026-03-01T11:00:00" names no zone', "timeZone"),
        ([{"ts": 1_200_000_000}], "1200000000 is too old", "maxAgeDays"),
        ([{"time": "2026-03-01T13:00:00Z"}], "over five minutes ahead", "timeZone"),
        ([{"time": "03/01/26 \x1b[2J"}], r'"03/01/26 \u001b[2J" was not read as a time', "timePaths"),
        ([{"deviceId": "other"}], 'names "other", but was stored under IoT Hub', "deviceIdPaths"),
        ([{"v": 1}, {"v": 2}, {"v": 3}], 'differ in "v", so the last one won (and 1 more record)', "nestUnder"),
        ([{"v": 1}, {"v": 2, "time": "2026-02-01T00:00Z"}], "changed nothing", "maxAgeDays"),
    ],
)
def test_each_guess_is_named_with_the_setting_that_settles_it(try_, records, guess, setting):
    envelope = {"body": records, "systemProperties": {"iothub-connection-device-id": "a"}}
    code, printed = try_("--events", "-", "--at", "2026-03-01T12:00Z", stdin=json.dumps(envelope).encode())
    [(what, remedy)] = re.findall(r"guess: event 0: (.*)\n(.*)", printed)
    assert (code, guess in what, setting in remedy) == (0, True, True), printed


def test_the_page_states_every_limit():
    stated = re.findall(r"\| ([\d,]+) \w+ \|", PAGE.partition("## Limits")[2])
    assert sorted(stated) == sorted(f"{value:,}" for name, value in vars(limits).items() if name.startswith("MAX_"))


def test_files_and_stdin_are_events_in_order(try_, tmp_path):
    (tmp_path / "first.json").write_text('{"deviceId": "a",\n "v": 9, "w": 1}')
    code, printed = try_("--json", "first.json", "-", stdin=b'{"deviceId": "a", "v": 1}')
    assert (code, states(printed)) == (0, {"a": {"v": 1, "w": 1}})


def test_lines_may_be_saved_on_windows(try_):
    code, printed = try_("--lines", stdin=b'\xef\xbb\xbf{"deviceId": "a"}\r\n\r\n  \r\noops\r\n')
    assert (code, "dead letter: stdin:4: undecodable" in printed, "2 events" in printed) == (1, True, True)


def test_a_dead_letter_can_be_tried_again_with_other_settings(try_):
    [letter] = json.loads(try_("--json", stdin=b'{"meta": {"sn": 7}}')[1])["deadLetters"]
    again = json.dumps(letter, indent=2).encode()
    code, printed = try_("--json", "--events", "-", "--set", 'deviceIdPaths=["id", "meta.sn"]', stdin=again)
    assert (code, states(printed)) == (0, {"7": {"meta": {}}})


def test_an_event_that_is_delivered_twice_has_one_dead_letter(try_):
    line = json.dumps({"messageBody": base64.b64encode(b"oops").decode(), "sequenceNumber": 1}).encode() + b"\n"
    assert len(json.loads(try_("--json", "--events", "-", stdin=line * 2)[1])["deadLetters"]) == 1


def test_a_devices_text_cannot_steer_the_terminal(try_):
    _, printed = try_(stdin=json.dumps({"deviceId": "\x1b[2J\n", "\x9b[red]": "\u202e"}).encode())
    assert printed.splitlines()[1] == r'  \x9b[red] = "\u202e"'
    assert printed.startswith(r"\x1b[2J\n, last seen")


def test_it_uses_the_projects_settings_and_transform_from_any_of_its_folders(try_, project, monkeypatch):
    configure(project / "Pulumi.secondary.yaml", readingsPath="data")
    (project / "app/units.py").write_text("FACTOR = 10")
    (project / "app/transform.py").write_text(
        "from units import FACTOR\ndef transform(record, properties):\n    print('noise')\n"
        "    return record | {'data': {'v': FACTOR}}"
    )
    (project / "body.json").write_text('{"deviceId": "a"}')
    command = [sys.executable, "-m", "lastknown", "try", "--json", "--stack", "secondary", "../body.json"]
    run = subprocess.run(command, cwd=project / "app", capture_output=True, text=True, check=True)
    assert (states(run.stdout), run.stderr) == ({"a": {"v": 10}}, "noise\n")


def test_a_setting_overrides_the_projects_and_can_unset_it(try_, project):
    configure(project / "Pulumi.primary.yaml", readingsPath="data")
    body = b'{"deviceId": "a", "data": {"v": 1}}'
    assert states(try_("--json", stdin=body)[1]) == {"a": {"v": 1}}
    assert states(try_("--json", "--set", "readingsPath=", stdin=body)[1]) == {"a": {"data": {"v": 1}}}


@pytest.mark.parametrize(
    ("watched", "meant"),
    [("state.door", "door"), ("cargo.too_warm", "cargo.tooWarm"), ("door", None), ("Lid", None), ("absent", None)],
)
def test_a_watched_field_that_is_nearly_there_is_pointed_out(try_, project, watched, meant):
    configure(project / "Pulumi.primary.yaml", watchedFields=[watched])
    body = b'[{"deviceId": "a", "door": 1, "lid": 1, "cargo": {"tooWarm": true}}, {"deviceId": "b", "Lid": 1}]'
    code, printed = try_(stdin=body)
    assert (code, re.findall(r"did you mean (.+)\?", printed)) == (0, [meant] if meant else [])


def test_the_projects_schema_is_found_from_its_root(try_, project, monkeypatch):
    (project / "meter.proto").write_text((ROOT / "examples/protobuf/meter.proto").read_text())
    configure(project / "Pulumi.primary.yaml", protobufSchema="meter.proto", protobufMessage="example.Reading")
    monkeypatch.chdir(project / "app")
    assert list(states(try_("--json", str(ROOT / "examples/protobuf/reading.bin"))[1])) == ["meter-9"]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [("def transform(:", "SyntaxError"), ("import absent", "No module named 'absent'"), ("", "no function transform")],
)
def test_a_broken_transform_is_named_in_one_line(try_, project, source, complaint):
    (project / "app/transform.py").write_text(source)
    code, printed = try_(stdin=b"{}")
    assert (code, printed.count("\n"), "transform.py" in printed, complaint in printed) == (1, 1, True, True)


@pytest.mark.parametrize(
    ("arguments", "stdin", "complaint"),
    [
        ("absent.json", "", "cannot read absent.json"),
        (".", "", "cannot read ."),
        ("--set readingsPath", "", "KEY=VALUE"),
        ("--set readingPath=a", "", "readingsPath"),
        ("--set timePaths=a..b", "", "timePaths"),
        ("--set deviceIdPaths=[]", "", "deviceIdPaths"),
        ("--set protobufMessage=Frame", "", "protobufSchema"),
        ("--set protobufSchema=a.proto", "", "protobufMessage"),
        ("--transform absent.py", "", "absent.py"),
        ("--events - a.json", "", "one or the other"),
        ("--events -", '{"deviceId": "a"}', "use --lines"),
        ("--events -", '{"messageBody": ""}\n{oops', "event 2 cannot be read: line 2"),
        ("--events -", '{"messageBody": "{}"}', "base64"),
        ("--events -", '{"messageBody": "", "enqueuedTime": "noon"}', "'noon'"),
    ],
)
def test_a_mistake_is_named_in_one_line(try_, arguments, stdin, complaint):
    code, printed = try_(*arguments.split(), stdin=stdin.encode())
    assert (code, printed.count("\n")) == (1, 1)
    assert complaint in printed


def test_json_needs_none_of_the_heavy_libraries(project):
    code = "import sys; from lastknown.cli import main; main(['try']); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", code], input='{"deviceId": 1}', capture_output=True, text=True, check=True
    )
    loaded = {name.partition(".")[0] for name in run.stdout.splitlines()[-1].split()}
    assert "ingest" in loaded
    assert not loaded & {"azure", "pulumi", "grpc", "aiohttp"}
