"""Senders and readers, on one deployment that has every option for them. The snippets of their pages are run here."""

import asyncio
import gzip
import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from azure.cosmos.exceptions import CosmosHttpResponseError
from azure.eventhub import EventHubProducerClient
from azure.eventhub.aio import EventHubConsumerClient

from components.config.stack_files import StackFiles
from ingest.merging.device import forget
from ingest.services import endpoints
from lastknown.events import sending
from tests.support.cloud import arm, faults, guid, outage
from tests.support.pages import run_snippets
from tests.support.region import Region, body_of, new_id
from tests.support.rig import STACKS, eventually
from tests.support.snapshots import DOCUMENTED
from tests.support.stacks import walk

[READER], [SENDER], [SAS_SENDER] = DOCUMENTED["readers"], DOCUMENTED["senders"], DOCUMENTED["sasSenders"]


@pytest.fixture(scope="module")
def rig(snapshots):
    with snapshots.restore(**DOCUMENTED) as rig:
        yield rig


@pytest.fixture(scope="module")
def region(rig):
    return Region(rig, "primary")


@pytest.fixture
def pages(rig, monkeypatch):
    """Runs both pages as a principal, and gives what they define."""
    outputs, build = rig.outputs("primary"), EventHubProducerClient.__init__

    def redirected(*arguments, **options):
        build(*arguments, **options | endpoints.event_hubs_options())

    monkeypatch.setattr(EventHubProducerClient, "__init__", redirected)
    monkeypatch.setenv("COSMOS_ENDPOINT", outputs["cosmosEndpoint"])
    monkeypatch.setenv("EVENT_HUBS_HOST", outputs["eventHubsHost"])

    def run_as(principal):
        monkeypatch.setenv("AZURE_CLIENT_ID", principal)
        return run_snippets("formats.md", "read.md", "send.md")

    return run_as


@pytest.fixture(scope="module")
def keys(rig):
    """What the page's `az` command asks for."""
    alias = StackFiles(rig.project).environment("primary").primary.alias_id
    return arm("POST", f"{alias}/authorizationRules/{SAS_SENDER}/listKeys").json()


def ago(**period):
    return (datetime.now(UTC) - timedelta(**period)).isoformat()


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.fixture(scope="module")
def fleet(rig, region):
    records = lines(
        {"deviceId": "site/7 größe.", "time": ago(minutes=10), "battery": 0.002, "label": "\x1b[2J"},
        {"deviceId": "site/7 größe.", "time": ago(hours=3), "battery": 0.9, "gps": {"latitude": 47.4}},
        {"deviceId": "silent", "time": ago(days=9), "battery": 0.001},
        {"deviceId": "erased", "time": ago(days=9)},
        {"deviceId": "機" * 29, "long": True},
    )
    rig.lastknown("send", "--lines", stdin=records, as_identity=SENDER)
    region.drain()
    region.run(lambda clients: clients.store.change("erased", lambda stored: forget(stored, datetime.now(UTC))))


def test_a_reader_finds_a_device_by_its_encoded_id(pages, fleet):
    state_of = pages(READER)["state_of"]
    assert state_of("site/7 größe.") == {"battery": 0.002, "label": "\x1b[2J", "gps": {"latitude": 47.4}}
    assert state_of("erased") == {}
    assert state_of("機" * 29) == {"long": True}
    assert state_of("nobody") is state_of("無" * 29) is None


def test_a_reader_queries_an_indexed_path(pages, fleet):
    page = pages(READER)
    assert {"path": "/state/battery/*"} in page["devices"].read()["indexingPolicy"]["includedPaths"]
    found = [row for row in page["low_on_battery"](0.5) if not row["deviceId"].startswith("drone-")]
    assert found == [{"deviceId": "silent", "battery": 0.001}, {"deviceId": "site/7 größe.", "battery": 0.002}]


def test_a_reader_writes_leases_but_no_device(rig, pages):
    page = pages(READER)
    database = page["client"].get_database_client("lastknown")
    leases = database.get_container_client(rig.outputs("primary")["cosmosLeaseContainer"])
    leases.upsert_item({"id": "billing", "continuation": "17"})
    assert leases.read_item("billing", partition_key="billing")["continuation"] == "17"
    with pytest.raises(CosmosHttpResponseError, match="items/upsert"):
        page["devices"].upsert_item({"id": "forged", "deviceId": "forged"})


def test_a_sender_sends_but_reads_no_device(rig, region, pages):
    page, device_id = run_snippets("send.md"), new_id()
    with pytest.raises(CosmosHttpResponseError, match="does not have required RBAC permissions"):
        pages(SENDER)["state_of"](device_id)
    with page["with_identity"]() as producer:
        page["report"](producer, device_id, speed=3)
    assert eventually(lambda: region.state(device_id)) == {"speed": 3}


@pytest.mark.parametrize(("command", "key"), [(["send"], "senders"), (["device", "silent"], "readers")])
def test_a_stranger_is_told_in_one_line_which_key_to_join(rig, command, key):
    stranger = guid()
    denied = rig.lastknown(*command, stdin="{}", as_identity=stranger, check=False)
    [line] = denied.stderr.splitlines()
    assert denied.returncode == 1
    assert f"{stranger} to `{key}`" in line


def test_device_shows_how_fresh_each_field_is(rig, fleet):
    heading, battery, latitude, label = rig.lastknown("device", "site/7 größe.").stdout.splitlines()
    assert re.fullmatch(r"site/7 größe\., last seen \S+ \(1\d minutes ago\)", heading)
    assert re.fullmatch(r"  battery = 0.002  \(1\d minutes ago\)", battery)
    assert re.fullmatch(r"  gps.latitude = 47.4  \(3 hours ago, from \S+\)", latitude)
    assert label.startswith(r'  label = "\u001b[2J"')
    assert "everything was forgotten" in rig.lastknown("device", "erased").stdout


def test_device_fails_for_an_unknown_id(rig):
    missing = rig.lastknown("device", "nobody", "--json", check=False)
    assert (missing.returncode, missing.stdout) == (1, "")
    assert "no device 'nobody'" in missing.stderr


def test_send_passes_each_file_on_unchanged_with_its_properties(rig, region, tmp_path):
    bodies = [b"", b"\xff\x00 not JSON\r\n", gzip.compress(b"[]"), bytes(sending.MAX_EVENT_BYTES - 100)]
    for number, body in enumerate(bodies):
        (tmp_path / str(number)).write_bytes(body)
    sent = rig.lastknown("send", *tmp_path.iterdir(), "--property", "from=a=b", "--json").json()
    assert (sent["sent"], sent["bytes"]) == (4, sum(map(len, bodies)))
    region.drain()
    found = [body_of(letter) for letter in region.letters() if letter["properties"] == {"from": "a=b"}]
    assert sorted(found) == sorted(bodies)


def test_send_keeps_each_devices_events_on_one_partition_and_in_order(rig, region, monkeypatch):
    monkeypatch.setattr(sending, "WINDOW_EVENTS", 7)
    # The bad second record makes each a dead letter, which tells where the hub put it.
    events = lines(*([{"serial": {"no": f"meter-{n % 6}"}, "n": n}, "ordered"] for n in range(24)))
    with rig.restoring():
        rig.configure(deviceIdPaths=["serial.no"])
        rig.lastknown("send", "--lines", stdin=events)
    region.drain()
    letters = sorted(region.letters("ordered"), key=lambda letter: letter["sequenceNumber"])
    assert len({letter["partition"] for letter in letters}) > 1
    for meter in range(6):
        own = [letter for letter in letters if f"meter-{meter}" in letter["systemProperties"].values()]
        assert [json.loads(body_of(letter))[0]["n"] for letter in own] == list(range(meter, 24, 6))
        assert len({letter["partition"] for letter in own}) == 1


def test_send_simulates_a_fleet(rig, region):
    assert "Sent 60 events" in rig.lastknown("send", "--simulate", 60, "--devices", 3).stdout
    region.drain()
    assert {name for name in region.documents() if name.startswith("drone-")} == {"drone-1", "drone-2", "drone-3"}


def test_send_says_what_was_accepted_before_it_failed(rig, region):
    def held():
        return sum(partition.last_sequence_number + 1 for partition in region.backlog())

    before, events = held(), lines(*({"deviceId": f"pump-{n}"} for n in range(40)))
    with faults(rig, {"service": "amqp", "path": "Partitions/1$", "action": "status"}):
        failed = rig.lastknown("send", "--lines", stdin=events, check=False)
    pattern = r"accepted (\d+) events: all (\d+) before stdin:(\d+), and (\d+) after it"
    accepted, earlier, line, later = map(int, re.search(pattern, failed.stderr).groups())
    assert failed.returncode == 1
    assert earlier + later == accepted == held() - before < 40
    region.drain()
    assert [f"pump-{n}" in region.documents() for n in range(line)] == [True] * earlier + [False]


def test_a_sas_key_cannot_receive_and_is_in_no_output_or_state(rig, keys):
    for stack in STACKS:
        assert not any(keys[name] in json.dumps(rig.state(stack)) for name in ("primaryKey", "secondaryKey"))

    async def first_outcome():
        outcomes = asyncio.Queue()

        async def note(_, outcome):
            outcomes.put_nowait(outcome)

        async with EventHubConsumerClient.from_connection_string(
            keys["aliasPrimaryConnectionString"],
            "$Default",
            eventhub_name="events",
            retry_total=0,
            **endpoints.event_hubs_options(),
        ) as consumer:
            receiving = asyncio.create_task(
                consumer.receive(note, on_error=note, partition_id="0", starting_position="-1")
            )
            outcome = await asyncio.wait_for(outcomes.get(), 60)
            receiving.cancel()
            return outcome

    assert "'Listen' claim" in str(asyncio.run(first_outcome()))


def test_a_sas_sender_and_a_reader_outlive_the_primary_region(rig, region, pages, keys, monkeypatch):
    monkeypatch.setenv("EVENTS_CONNECTION", keys["aliasPrimaryConnectionString"])
    page, device_id = pages(READER), new_id()
    with page["with_key"]() as producer:
        page["report"](producer, device_id, before=1)
        eventually(lambda: page["state_of"](device_id))
        with outage(rig, region.location):
            rig.lastknown("failover", "--to", "failed-over", "--direct", "--yes")
            page["report"](producer, device_id, after=2)

            def state():
                return rig.lastknown("device", device_id, "--json", as_identity=READER).json()["state"]

            eventually(lambda: state() == {"before": 1, "after": 2})
    monkeypatch.delenv("AZURE_CLIENT_ID")
    walk(rig, "reprotected", "failed-back", "normal")
