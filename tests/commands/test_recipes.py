"""Runs examples/README.md as it is written, and then each recipe on traffic that its sample does not hold."""

import base64
import gzip
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

import cbor2
import fastavro
import pytest

from components.release.package import build_zip
from lastknown.cli import main
from tests.support import offline

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PAGE = (ROOT / "examples/README.md").read_text()
BLOCKS = re.findall(r"```console\n\$ lastknown try (.*?)\n(.*?)```", PAGE.replace("\\\n", ""), re.DOTALL)
RECIPES = {re.search(r"examples/([^/]+)", command)[1]: (shlex.split(command), shown) for command, shown in BLOCKS}
EARLIER, NOW = "2026-03-01T09:00:00Z", "2026-03-01T10:00:00Z"
FROM_HUB = {"iothub-connection-device-id": "hub-1", "iothub-message-source": "Telemetry"}


@pytest.fixture
def try_(capsys, monkeypatch, tmp_path):
    """Runs the command outside any project, and gives its exit code and all that it printed."""
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # Loading a transform adds its folder.
    return lambda *arguments: (main(["try", *arguments]), "".join(capsys.readouterr()))


@pytest.fixture
def send(try_, tmp_path):
    """Gives bodies to a recipe, with the page's code and settings. Returns each device's state, and the issues."""

    def run(recipe, *bodies, system=None, properties=None, settings=()):
        command = RECIPES[recipe][0]
        options = [f"{word}={command[at + 1]}" for at, word in enumerate(command) if word in ("--set", "--transform")]
        shared = {"enqueuedTime": NOW, "systemProperties": system or {}, "properties": properties or {}}
        events = [shared | {"messageBody": encoded(body)} for body in bodies]
        (tmp_path / "events.json").write_text(json.dumps(events))
        result = json.loads(
            try_(*options, *(f"--set={each}" for each in settings), "--json", "--events=events.json")[1]
        )
        assert not result["guesses"]
        states = {document["deviceId"]: document["state"] for document in result["documents"]}
        return states, [letter["issue"] for letter in result["deadLetters"]]

    return run


def encoded(body):
    return base64.b64encode(body if isinstance(body, bytes) else json.dumps(body).encode()).decode()


@pytest.mark.parametrize("name", RECIPES)
def test_each_recipe_prints_what_the_page_shows(try_, name):
    command, shown = RECIPES[name]
    assert try_(*command) == (int("dead letter:" in shown), shown)
    assert "guess:" not in shown


@pytest.mark.parametrize("name", RECIPES)
def test_no_recipe_depends_on_todays_date(name):
    command, _ = RECIPES[name]
    if "--at" not in command:
        events = json.loads((ROOT / command[command.index("--events") + 1]).read_text())
        assert all("enqueuedTime" in event for event in (events if isinstance(events, list) else [events]))


def test_every_block_is_run_and_every_example_has_one():
    assert len(RECIPES) == PAGE.count("```console")
    assert set(RECIPES) == {folder.name for folder in EXAMPLES.iterdir() if folder.is_dir()}


def test_the_index_lists_every_section():
    headings = re.findall(r"^## (.+)$", PAGE, re.MULTILINE)
    anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    assert sorted(re.findall(r"\]\(#(.+?)\)", PAGE.partition("\n## ")[0])) == sorted(anchors)


def test_each_transform_is_linked_or_quoted_exactly():
    unlinked = [file for file in EXAMPLES.glob("*/*.py") if f"({file.relative_to(EXAMPLES).as_posix()})" not in PAGE]
    assert sorted(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)) == sorted(map(Path.read_text, unlinked))


def test_a_pair_with_no_name_spoils_only_itself_and_a_name_cannot_change_the_device(send):
    pairs = [{"value": 1}, "junk", {"name": "deviceId", "value": "b"}, {"name": 0, "value": 2}]
    states, [issue] = send("name-value-pairs", {"deviceId": "a", "firmware": 3, "values": pairs}, {"deviceId": "a"})
    assert states == {"a": {"firmware": 3, "deviceId": {"value": "b"}, "0": {"value": 2}}}
    assert "no name" in issue


def test_zones_survive_a_message_with_none(send):
    bodies = [{"deviceId": "a", "zones": zones} for zones in ([{"id": 0, "v": 1}], [], None, [{"v": 2}])]
    assert send("zones", *bodies, {"deviceId": "a"}) == ({"a": {"zones": {"0": {"v": 1}}}}, ["a zone has no id"])


def test_edge_modules_stay_apart_with_the_setting_that_the_page_gives(send):
    [paths] = re.findall(r"set `nestUnder` to `(.+?)`", PAGE)
    system = FROM_HUB | {"iothub-connection-module-id": "m", "dt-subject": "c"}
    states, _ = send("iot-hub-components", {"v": 1}, system=system, settings=[f"nestUnder={paths}"])
    assert states == {"hub-1": {"m": {"c": {"v": 1}}}}


def test_a_modules_connection_is_not_its_devices(send):
    system = FROM_HUB | {"iothub-message-source": "deviceConnectionStateEvents"}
    properties = {"opType": "deviceConnected", "moduleId": "$edgeHub", "operationTimestamp": EARLIER}
    states, _ = send("iot-hub-connections", {"sequenceNumber": "01"}, system=system, properties=properties)
    assert states == {"hub-1": {"$edgeHub": {"connected": True}}}


def test_iot_central_nests_a_component_in_its_module_and_refuses_other_exports(send):
    export = {"deviceId": "a", "enqueuedTime": NOW}
    telemetry = export | {"module": "m", "component": "c", "telemetry": {"v": 1}}
    states, issues = send("iot-central", telemetry, export | {"messageSource": "properties", "properties": []})
    assert (states, len(issues)) == ({"a": {"m": {"c": {"v": 1}}}}, 1)


def test_cloudevents_need_no_subject_and_may_be_binary(send):
    assert send("cloudevents", {"source": "a", "data": {"v": 1}}) == ({"a": {"v": 1}}, [])
    settings = ["deviceIdPaths=@cloudEvents:source", "timePaths=@cloudEvents:time", "readingsPath="]
    properties = {"cloudEvents:source": "a", "cloudEvents:time": EARLIER}
    assert send("cloudevents", {"v": 1}, properties=properties, settings=settings) == ({"a": {"v": 1}}, [])


@pytest.mark.parametrize(
    ("payload", "stored"),
    [
        (b"0", {"value": 0}),
        (b"12 V\n", {"value": "12 V"}),
        (b"[1, 2]", {"value": [1, 2]}),
        (b"[]", {"value": []}),
        (b'\xef\xbb\xbf[{"v": 1}, {"w": 2}]', {"v": 1, "w": 2}),
        (b'{"deviceId": "b", "subtopic": "c"}', {"deviceId": "b", "subtopic": "c"}),
    ],
)
def test_an_mqtt_payload_need_not_be_an_object(send, payload, stored):
    event = {"subject": "devices/a/x/y", "time": NOW, "data_base64": encoded(payload)}
    assert send("event-grid-mqtt", event) == ({"a": {"x/y": stored}}, [])


def test_an_empty_mqtt_payload_is_dropped_and_a_broken_one_refused(send):
    events = [{"subject": "devices/a", "data_base64": encoded(payload)} for payload in (b"", b'{"v": ', b"\xff")]
    states, issues = send("event-grid-mqtt", *events, {"subject": "devices/a"}, {"subject": "other", "data": {}})
    assert states == {}
    assert [part in issue for part, issue in zip(("broken JSON", "not text", "topic"), issues, strict=True)] == [
        True
    ] * 3


@pytest.mark.parametrize(
    ("field", "stored"),
    [
        ({"Value": False}, {"value": False, "quality": "Good"}),
        ({"Value": 2, "Status": 0x40900000}, {"value": 2, "quality": "Uncertain"}),
        ({"Value": 0, "Status": {"Code": 0x80310000}}, {"value": 1, "quality": "Bad"}),
        ({"Value": 0, "StatusCode": 0x80310000}, {"value": 1, "quality": "Bad"}),
        ({"Value": 2, "ServerTimestamp": EARLIER}, {"value": 1, "quality": "Good"}),
        (2, {"value": 2, "quality": "Good"}),
        ({"Status": "on", "Level": 2}, {"value": {"Status": "on", "Level": 2}, "quality": "Good"}),
    ],
)
def test_an_opc_ua_field_follows_its_status_and_time(send, field, stored):
    bodies = [{"PublisherId": "p", "Messages": {"DataSetWriterId": 1, "Payload": {"time": v}}} for v in (1, field)]
    assert send("opc-ua", *bodies) == ({"p/1": {"time": stored}}, [])


def test_opc_ua_may_be_batched_and_compressed_and_lack_its_network_header(send):
    data = {"DataSetWriterId": "w", "MessageType": "ua-deltaframe", "Payload": {"v": {"Value": 1}}}
    others = [data | {"MessageType": kind, "Payload": {"x": 1}} for kind in ("ua-event", "ua-condition", "ua-metadata")]
    sample = {"NodeId": "i=2258", "DataSetWriterId": "w", "Value": {"Value": 1}}
    states, [issue] = send("opc-ua", gzip.compress(json.dumps([data, *others]).encode()), sample, system=FROM_HUB)
    assert states == {"hub-1/w": {"v": {"value": 1, "quality": "Good"}}}
    assert "--mm=PubSub" in issue


def test_a_simulated_uplink_is_dropped_and_an_undecoded_one_refused(send):
    message = {"end_device_ids": {"device_id": "a"}, "received_at": NOW}
    simulated = message | {"simulated": True, "uplink_message": {"decoded_payload": {"v": 1}}}
    states, [issue] = send("things-stack", simulated, message | {"uplink_message": {"frm_payload": "AQ=="}})
    assert (states, "decoded_payload" in issue) == ({}, True)


def test_a_telegraf_series_is_the_same_in_any_order_of_tags_and_a_metric_needs_a_host(send):
    tags = [{}, {"host": "h", "a": "1", "b": "2"}, {"b": "2", "a": "1", "host": "h"}]
    metrics = [{"name": "disk", "tags": each, "fields": {f"v{n}": n}} for n, each in enumerate(tags)]
    states, issues = send("telegraf", {"metrics": metrics})
    assert (states, len(issues)) == ({"h": {"disk": {"a=1,b=2": {"v1": 1, "v2": 2}}}}, 1)


def test_senml_bases_last_until_they_are_replaced_and_no_longer_than_their_pack(send):
    pack = [
        {"bn": "urn:dev:ow:1:", "bu": "W", "bv": 10, "bs": 100},
        {"n": "a", "v": 0, "s": 5},
        {"n": "b", "v": "oops"},
        {"bn": "urn:dev:ow:2", "bv": 0, "v": 1, "u": "V"},
    ]
    states, [issue] = send("senml", pack, [{"n": "urn:dev:ow:1/c", "vs": ""}])
    assert states == {
        "urn:dev:ow:1": {"a": {"value": 10, "sum": 105, "unit": "W"}, "c": {"value": ""}},
        "urn:dev:ow:2": {"value": 1, "unit": "V"},
    }
    assert "wrong type" in issue


def test_senml_times_are_relative_to_the_enqueue_time(send):
    pack = [{"bt": -60, "n": "a", "v": 1, "t": 30}, {"n": "a", "v": 2}]
    system = FROM_HUB | {"x-opt-enqueued-time": "2026-03-01T10:00:00.1234567+00:00"}
    assert send("senml", pack, system=system) == ({"hub-1": {"a": {"value": 1}}}, [])
    assert send("senml", pack, system=FROM_HUB) == ({"hub-1": {"a": {"value": 1}}}, [])


@pytest.mark.parametrize("entry", [b'{"bver": 11}', b'{"scale_": 2}', b"7", b'{"bn": '])
def test_a_senml_pack_ends_at_what_is_not_understood(send, entry):
    states, issues = send("senml", b'[%s,\n{"n": "urn:dev:ow:1", "v": 1}]' % entry)
    assert (states, len(issues)) == ({}, 1)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("bad", [b'x,"1', b"x,\xff", b"x,high", b"x", b"x,1,2", b",1"])
def test_a_bad_csv_line_spoils_only_itself(send, bad, ending):
    header = b'\xef\xbb\xbf"deviceId", level'
    states, issues = send("csv", ending.join([header, b"a,1", bad, b"", header, b"b, 2"]))
    assert (states, len(issues)) == ({"a": {"level": 1}, "b": {"level": 2}}, 1)


def test_csv_without_a_header_is_refused(send):
    states, [issue] = send("csv", b"a,1\n")
    assert (states, "not a header" in issue) == ({}, True)


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ({b"\x01": [b"\xff", cbor2.undefined]}, {"01": ["ff", None]}),
        (cbor2.CBORTag(40_000, {"a": [b"\x02"]}), {"a": ["02"]}),
        (cbor2.CBORSimpleValue(99), 99),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (datetime(2026, 1, 1, tzinfo=UTC), "2026-01-01T00:00:00+00:00"),
        ({"b", "c", "a"}, ["a", "b", "c"]),
        (2**70, str(2**70)),
        (float("nan"), "NaN"),
        (None, None),
    ],
)
def test_cbor_values_that_json_lacks_are_stored(send, value, stored):
    assert send("cbor", cbor2.dumps({"deviceId": "a", "v": value})) == ({"a": {"v": stored}}, [])


def test_cbor_items_are_read_up_to_a_broken_one(send):
    self_described = cbor2.CBORTag(55799, [{"deviceId": "a", "v": 1}, {"deviceId": "b", "v": 2}])
    body = b"".join(map(cbor2.dumps, (self_described, {"deviceId": "c", "v": 3}, {"deviceId": "d", "v": 4})))
    states, [issue] = send("cbor", body[:-1])
    assert (states, "not CBOR" in issue) == ({"a": {"v": 1}, "b": {"v": 2}, "c": {"v": 3}}, True)


def test_an_avro_container_is_read_with_its_own_schema(send):
    fields = [{"name": "deviceId", "type": "string"}, {"name": "raw", "type": ["null", "bytes"]}]
    records = [{"deviceId": "a", "raw": b"\x0f"}, {"deviceId": "a", "raw": None}]
    fastavro.writer(file := io.BytesIO(), {"type": "record", "name": "Other", "fields": fields}, records, "deflate")
    assert send("avro", file.getvalue()) == ({"a": {"raw": "0f"}}, [])


def test_avro_of_another_schema_is_refused(send):
    good = (EXAMPLES / "avro/first.bin").read_bytes()
    bodies = [*(good[:length] for length in range(len(good))), good + b"\0", b"\0\0\0\0\x01" + good, b'{"v": 1}']
    states, issues = send("avro", *bodies)
    assert (states, len(issues)) == ({}, len(bodies))
    assert all("does not fit reading.avsc" in issue for issue in issues)


def test_the_avro_recipes_files_get_into_the_zip_and_work_from_there(tmp_path):
    app, published = tmp_path / "app", tmp_path / "published"
    copied = re.findall(r"^\| \[`(.+?)`\]\(avro/", PAGE, re.MULTILINE)
    (app / "schemas").mkdir(parents=True)
    for name in copied:
        shutil.copy(EXAMPLES / "avro" / name, app)
    left_out = {".env", "local.settings.json", "old.pyc", "transform.py~"}
    for name in (*left_out, "schemas/v2.avsc"):
        (app / name).write_text("{}")

    archive = zipfile.ZipFile(io.BytesIO(build_zip(tmp_path, offline.recipe())))
    names = set(archive.namelist())
    assert names >= {"transform.py", "avro_values.py", "reading.avsc", "schemas/v2.avsc"}
    assert not names & left_out
    assert set(re.findall(r"^[\w-]+", archive.read("requirements.txt").decode(), re.MULTILINE)) > {"fastavro", "orjson"}

    archive.extractall(published)
    code = "import sys, transform; print(transform.decode(sys.stdin.buffer.read(), {})[0]['deviceId'])"
    body = (EXAMPLES / "avro/first.bin").read_bytes()
    run = subprocess.run([sys.executable, "-c", code], cwd=published, input=body, capture_output=True, check=True)
    assert run.stdout.strip() == b"turbine-2"


@pytest.mark.parametrize(("message", "pair"), [({"timestamp": EARLIER}, {}), ({"time": NOW}, {"ts": EARLIER})])
def test_an_old_pair_loses_however_its_time_is_named(send, message, pair):
    opened = {"device_id": "van", "time": "2026-03-01T09:30:00Z", "values": [{"name": "door", "value": "open"}]}
    closed = {"device_id": "van", "values": [{"name": "door", "value": "closed"} | pair]} | message
    assert send("name-value-pairs", opened, closed) == ({"van": {"door": {"value": "open"}}}, [])


@pytest.mark.parametrize(
    ("message", "field"), [({"Status": 2**31}, {}), ({}, {"StatusCode": {"Symbol": "BadTimeout"}})]
)
def test_opc_ua_stores_no_bad_value_wherever_the_status_stands(send, message, field):
    payload = {"t": {"Value": 0, "SourceTimestamp": NOW} | field}
    body = {"PublisherId": "p", "Messages": [{"DataSetWriterId": "w", "Payload": payload} | message]}
    assert send("opc-ua", body) == ({"p/w": {"t": {"quality": "Bad"}}}, [])
