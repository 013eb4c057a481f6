"""The outbox, in this process and then in the deployed function, with the manual's subscriber reading both regions."""

import asyncio
import json
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from benchmarks.silence_timeline import rehearse_silence
from ingest.event import PROBE_PREFIX, PROBE_PROPERTY
from ingest.jobs.conflicts import merge_conflicts
from ingest.jobs.notifications import run_notifications
from ingest.merging.outbox import Kind, Message
from ingest.pipeline import Pipeline
from ingest.services import topic
from ingest.services.azure import Azure
from ingest.services.conflict_feed import count_conflicts
from lastknown.sandbox import OWNER_ID
from tests.support.cloud import apart, bus_namespace, faults, grant, name_of, put
from tests.support.cosmos import counting
from tests.support.region import DECODER, Region, fresh, new_id
from tests.support.rig import STACKS, eventually
from tests.support.snapshots import DOCUMENTED
from tests.support.subscriber import SUBSCRIBER, subscribed

BUS_DOWN = {"service": "servicebus", "action": "status"}


@pytest.fixture(scope="module")
def regions(snapshots):
    with snapshots.restore(code=False, **DOCUMENTED) as rig:
        yield [Region(rig, stack) for stack in STACKS]


@pytest.fixture(scope="module")
def received(regions):
    events = []
    with subscribed(regions[0].rig, events.append):
        yield events


@pytest.fixture
def device():
    return new_id()


def doors(device, *values):
    return [fresh({"deviceId": device, "door": value}) for value in values]


def timer(region, minutes_on):
    now = datetime.now(UTC) + timedelta(minutes=minutes_on)
    quiet = region.settings.notifications.model_copy(update={"silent_after_minutes": None})
    region.run(lambda clients: run_notifications(region.azure, clients, now), notifications=quiet)


def about(device, regions, received):
    """What the subscriber has of a device once it has read everything, in order."""
    eventually(lambda: not any(region.depths()["alarms"].waiting for region in regions))
    return sorted((event for event in received if event["subject"] == device), key=lambda event: event["stamp"])


def values(events):
    return [event["data"].get("value") for event in events]


def test_a_change_costs_one_more_write_and_one_send_and_no_change_costs_nothing(regions, received, device):
    def cost(*readings):
        before = rig.control.stats(), len(rig.control.requests("servicebus"))
        regions[0].consume(*doors(device, *readings))
        after = rig.control.stats()
        return [after[each] - before[0][each] for each in ("reads", "writes", "queries")], len(
            rig.control.requests("servicebus")
        ) - before[1]

    rig = regions[0].rig
    cost("closed")
    assert cost("closed", "closed") == ([1, 1, 0], 0)
    assert cost("open", "closed") == ([1, 2, 0], 1)
    first, second, _ = about(device, regions, received)
    assert (first["type"], first["data"]) == ("lastknown.changed", {"field": "door", "value": "closed"})
    assert second["data"] == {"field": "door", "value": "open", "previous": "closed"}


def test_many_devices_changes_are_stored_and_removed_in_bulk_and_so_are_those_left_over(regions, received):
    here, devices = regions[0], [new_id() for _ in range(12)]
    grown = counting(here.rig)
    here.consume(*(doors(device, "open")[0] for device in devices))
    assert grown("bulkWrites") == grown("writes") == 2 * len(devices)

    with faults(here.rig, BUS_DOWN):
        here.consume(*(doors(device, "closed")[0] for device in devices))
    timer(here, 2)

    assert grown("bulkWrites") >= 4 * len(devices)
    assert [values(about(device, regions, received)) for device in devices] == [["open", "closed"]] * len(devices)
    documents = here.documents()
    assert [documents[device]["outbox"] for device in devices] == [[]] * len(devices)


def test_a_batch_with_more_changes_than_an_outbox_holds_loses_none(regions, received, device):
    regions[0].consume(*doors(device, *range(130)))
    assert values(about(device, regions, received)) == list(range(130))


def test_messages_that_fill_several_batches_are_all_sent(regions, device, monkeypatch):
    """At this size, the SDK by itself would fill a batch to just over the limit."""
    monkeypatch.setattr(topic, "SENDING_SECONDS", 60)
    messages = [Message.new(device, Kind.BACK, (1, 1, 0, 0, 0), {"n": "x" * 7}, known_by=n) for n in range(1000, 2100)]
    unsent = {f"{device}-{n:04}": [message] for n, message in enumerate(messages)}
    namespace = bus_namespace()
    grant("bus sender", namespace, OWNER_ID)
    put(f"{namespace}/topics/changes", {})
    settings = regions[0].settings.notifications.model_copy(update={"service_bus": name_of(namespace)})

    async def send():
        sender = topic.Topic(settings, "/test", Azure().async_credential)
        try:
            return await sender.send(unsent)
        finally:
            await sender.close()

    assert asyncio.run(send()) == list(unsent)


@pytest.mark.parametrize("action", ["status", "hang"])
def test_ingestion_goes_on_without_service_bus_and_the_other_region_sends_what_is_left(
    regions, received, device, action, monkeypatch, caplog
):
    here, there = regions
    monkeypatch.setattr(topic, "SENDING_SECONDS", 1)
    with faults(here.rig, BUS_DOWN | {"location": here.location, "action": action}):
        here.consume(*doors(device, *range(103)))
        assert here.state(device) == {"door": 102}
        with caplog.at_level("INFO", "lastknown"):
            timer(here, 10)
        assert json.loads(caplog.messages[-1])["oldestUnsentSeconds"] >= 600
        monkeypatch.undo()
        timer(there, 0)
        assert not about(device, regions, received)
        timer(there, 2)
    events = about(device, regions, received)
    assert values(events) == list(range(3, 103))
    assert [event["data"]["value"] for event in events if event.get("gap")] == [3]
    assert "unsentSince" not in here.documents()[device]


def test_a_service_bus_that_is_only_slow_is_left_alone_too_and_a_failing_canary_holds_up_nothing(
    regions, device, monkeypatch
):
    async def three_batches(clients):
        pipeline = Pipeline(clients.store, clients.letters, DECODER)
        return [(await pipeline.consume(doors(device, value))).sent for value in range(3)]

    canary = fresh({"deviceId": f"{PROBE_PREFIX}x", "canary": True})._replace(properties={PROBE_PROPERTY: "true"})
    with faults(regions[0].rig, BUS_DOWN | {"method": "SCHEDULE"}):
        assert regions[0].consume(canary, *doors(new_id(), "open")).sent == 1
    monkeypatch.setattr(topic, "PROMPT_SECONDS", -3)  # So that every send is three seconds late.
    assert regions[0].run(three_batches)[::2] == [1, 0]


def test_a_conflict_keeps_the_losers_messages_until_they_are_sent_and_announces_the_survivor(regions, received, device):
    here, there = regions
    here.consume(*doors(device, "closed"))
    with apart(here.rig):
        here.consume(*doors(device, "open"))
        with faults(here.rig, BUS_DOWN):
            there.consume(*doors(device, "ajar", "closed"))
        there.consume(*doors(new_id(), "closed"))
    with faults(here.rig, BUS_DOWN):
        here.run(merge_conflicts)
    assert here.run(lambda clients: count_conflicts(clients.store)) == 1
    here.run(merge_conflicts)
    assert here.run(lambda clients: count_conflicts(clients.store)) == 0
    assert values(about(device, regions, received)) == ["closed", "open", "ajar", "closed"]


def test_a_value_that_survives_a_conflict_is_announced_though_its_own_region_saw_no_change(regions, received, device):
    here, there = regions
    here.consume(*doors(device, "closed"))
    with apart(here.rig):
        there.consume(*doors(device, "open"))
        here.consume(*doors(device, "closed"))
    here.run(merge_conflicts)
    assert about(device, regions, received)[-1]["data"] == {"field": "door", "value": "closed", "previous": "open"}


def test_status_opens_with_messages_that_have_waited_too_long(regions, device, monkeypatch):
    monkeypatch.setattr("ingest.merging.outbox.time", SimpleNamespace(time_ns=lambda: time.time_ns() - 600 * 10**9))
    with faults(regions[0].rig, BUS_DOWN):
        regions[0].consume(*doors(device, "open"))
    assert regions[0].rig.lastknown("status", check=False).stdout.startswith("Notifications are not getting out;")
    timer(regions[0], 0)
    assert regions[0].rig.lastknown("status", "--json").json()["alarm"] is None


def test_forget_takes_back_what_is_unsent_and_says_so(regions, received, device):
    with faults(regions[0].rig, BUS_DOWN):
        regions[0].consume(*doors(device, "secret"))
    regions[0].rig.lastknown("forget", device, "--yes")
    assert [event["type"] for event in about(device, regions, received)] == ["lastknown.forgotten"]
    assert "secret" not in json.dumps(regions[0].documents()[device])


def test_replay_announces_what_it_stores(regions, received, device):
    rig = regions[0].rig
    regions[0].consume(fresh({"serial": device, "door": "open"}))
    with rig.restoring():
        rig.configure(deviceIdPaths=["serial"])
        rig.lastknown("dead-letters", "replay", "--all", "--yes")
    assert values(about(device, regions, received)) == ["open"]


def test_watch_shows_both_regions_as_text_and_needs_an_operator(regions, received):
    rig, device = regions[0].rig, "two\x1b[2Jregions"
    for region, value in zip(regions, ("closed", "open"), strict=True):
        region.consume(*doors(device, value))
    lines = set()

    def seen():
        lines.update(line.partition("  ")[2] for line in rig.lastknown("watch", "--timeout", "3").stdout.splitlines())
        return lines >= {'two\\x1b[2Jregions  door = "closed"', 'two\\x1b[2Jregions  door = "open", was "closed"'}

    eventually(seen, 30)
    assert "to `operators`" in rig.lastknown("watch", as_identity=SUBSCRIBER, check=False).stderr


@pytest.mark.own_sandbox
def test_check_and_status_prove_the_deployed_path_and_a_failing_subscriber_gets_its_message_again(snapshots):
    with snapshots.restore(**DOCUMENTED) as rig:
        region, tries = Region(rig, "primary"), []
        assert rig.lastknown("check", "--json").json()["notified"]
        assert region.depths() == {"alarms": (0, 0)}

        region.send({"deviceId": "a", "cargo": {"tooWarm": True}})
        with subscribed(rig, lambda event: tries.append(event["id"]) or 1 / 0):
            eventually(lambda: region.depths() == {"alarms": (0, 1)})
        assert (len(tries), len(set(tries))) == (10, 1)
        assert "eastus2: subscriber alarms has 0 waiting, and 1 dead-lettered." in rig.lastknown("status").stdout
        with faults(rig, {"service": "arm", "path": "Microsoft.ServiceBus", "action": "status", "status": 400}):
            status = rig.lastknown("status", "--json", check=False).json()
        assert (status["healthy"], status["standby"]["ready"], status["alarm"]) == (False, True, None)
        region.run_timer("notify")
        assert rig.logged("outbox", "primary")[-1]["deadLettersBySubscriber"] == {"alarms": 1}
        assert rig.logged("silence", "primary")[-1]["probes"] == 2

        with faults(rig, BUS_DOWN):
            failed = rig.lastknown("check", "--timeout", "4", check=False)
        assert (failed.returncode, "did not reach Service Bus" in failed.stdout) == (1, True)


@pytest.mark.own_sandbox
def test_no_outage_of_ours_makes_the_fleet_silent_and_its_own_does(snapshots):
    with snapshots.restore(code=False, **DOCUMENTED) as rig:
        result = rehearse_silence(rig, devices=5, silent_after=2, outage=4)
    assert result == {
        "our outage": 0,
        "a hub that refuses sends": 0,
        "a drill": 0,
        "the fleet stops": 5,
        "devices reported": 5,
        "back": 1,
    }
