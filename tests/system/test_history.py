"""History in both regions: the function's code in this process, and the commands."""

import csv
import io
import itertools
import json
import random
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from azure.core.exceptions import HttpResponseError

from ingest.decoding.records import Decoder
from ingest.decoding.user_code import UserCode
from ingest.event import PROBE_PREFIX, PROBE_PROPERTY
from ingest.history import tables
from ingest.history.layout import bucket_of, fingerprint
from ingest.jobs import compaction
from ingest.jobs import history as job
from ingest.pipeline import Pipeline
from ingest.settings import PayloadSettings
from lastknown.history import fetching
from lastknown.history.readings import Period
from lastknown.repair.regions import RegionData
from tests.support.cloud import faults
from tests.support.history import account, all_text, compact, names, viewed
from tests.support.region import DECODER, Region, fresh, new_id
from tests.support.rig import STACKS
from tests.support.snapshots import DOCUMENTED
from tests.support.subscriber import NOTIFYING

READER = "0f8fad5b-d9cb-469f-a165-70867728950e"
START = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=3)
REFUSED = {"service": "blob", "action": "status", "status": 400}


@pytest.fixture(scope="module")
def regions(snapshots):
    with snapshots.restore(code=False, **DOCUMENTED) as rig:
        yield [Region(rig, stack) for stack in STACKS]


@pytest.fixture
def rig(regions):
    return regions[0].rig


@pytest.fixture
def device():
    return new_id()


def taken(device, minute, days_old=0, **readings):
    when = START + timedelta(minutes=minute) - timedelta(days=days_old)
    return fresh({"deviceId": device, "timestamp": when.isoformat(), **readings}, days_old=days_old)


def store(region, *events, decoder=DECODER, revision=0):
    region.run(
        lambda clients: Pipeline(clients.store, clients.letters, decoder, clients.stage).process(
            events, revision=revision
        )
    )


def shown(rig, device, *options, **how):
    return [row["readings"] for row in rig.lastknown("history", device, "--json", *options, **how).json()]


def in_view(device, *regions):
    return [readings for each, _, readings in sorted(viewed(*regions).elements()) if each == device]


def files_of(region, device):
    return [name for name in names(region, "readings/") if f"bucket={bucket_of(fingerprint(device)):02}/" in name]


def forget(rig, device, *options):
    """No function runs, so it does not wait for one."""
    return rig.lastknown("forget", device, *options, "--yes", "--exact", "--timeout", 0.1, check=False)


def unfinished(rig):
    status = rig.lastknown("status", "--json", check=False).json()
    return [status["regions"][stack]["history"]["unfinishedErasures"] for stack in STACKS]


def test_each_reading_shows_once_and_in_order_whether_staged_or_compacted(regions, rig, device):
    east, west = regions
    events = [taken(device, 2, n=2), taken(device, 0, n=0), taken(device, 0, n=0), taken(new_id(), 0, n=9)]
    probe = fresh({"deviceId": f"{PROBE_PREFIX}a", "n": 1})._replace(properties={PROBE_PROPERTY: "true"})
    store(east, *events, probe)
    store(west, taken(device, 1, n=1)._replace(namespace="west"))
    expected = [{"n": 0}, {"n": 0}, {"n": 1}, {"n": 2}]
    assert shown(rig, device) == expected

    compact(east)
    store(east, *events[:2])  # Delivered again, with other bounds.
    assert shown(rig, device) == expected
    for region in regions:
        compact(region)
        assert names(region, "staged/") == []
    assert shown(rig, device) == expected
    assert in_view(device, *regions) == ['{"n":0}', '{"n":0}', '{"n":1}', '{"n":2}']
    assert PROBE_PREFIX not in all_text(east)

    minute = (START + timedelta(minutes=1)).isoformat()
    assert shown(rig, device, "--since", minute) == expected[2:]
    assert shown(rig, device, "--until", minute) == expected[:2]


def test_a_correction_hides_the_events_earlier_rows_even_outside_the_period(regions, rig, device):
    def one_an_hour_later(record, properties):
        return record | {"timestamp": (START + timedelta(hours=1)).isoformat()} if record["n"] else None

    event = fresh([{"deviceId": device, "timestamp": START.isoformat(), "n": n} for n in (0, 1)])
    store(regions[0], event)
    compact(regions[0])
    store(regions[0], event, decoder=Decoder(PayloadSettings(), code=UserCode(transform=one_an_hour_later)), revision=7)
    for _ in range(2):
        assert shown(rig, device) == [{"n": 1}]
        assert shown(rig, device, "--until", (START + timedelta(minutes=30)).isoformat()) == []
        compact(regions[0])
    assert in_view(device, regions[0]) == ['{"n":1}']


@pytest.mark.parametrize(
    "fault",
    [
        {"method": "PUT", "path": "parquet", "probability": 0.5},
        {"method": "PUT", "path": "parquet", "action": "lose-reply", "times": 1},
        {"method": "POST"},
    ],
)
def test_a_compaction_that_breaks_off_loses_and_repeats_nothing(regions, fault):
    devices = [new_id() for _ in range(12)]
    store(regions[0], *(taken(device, 0, n=0) for device in devices))
    with faults(regions[0].rig, REFUSED | fault), pytest.raises(HttpResponseError):
        compact(regions[0])
    assert names(regions[0], "staged/")
    compact(regions[0])
    rows = viewed(regions[0])
    assert [rows[device, START, '{"n":0}'] for device in devices] == [1] * 12


def test_while_history_is_down_events_wait_and_in_the_end_become_letters(regions, rig, device):
    async def consume(clients, event):
        await Pipeline(clients.store, clients.letters, DECODER, clients.stage).consume([event])

    east, new, overdue = regions[0], taken(device, 0, n=1), taken(device, 0, days_old=4, n=0)
    with faults(rig, REFUSED | {"path": "staged"}):
        with pytest.raises(HttpResponseError):
            east.run(lambda clients: consume(clients, new))
        east.run(lambda clients: consume(clients, overdue))
    [letter] = east.letters(device)
    assert (letter["reason"], east.state(device)) == ("expiring", None)
    assert "history storage" in letter["issue"]

    east.run(lambda clients: consume(clients, new))
    rig.lastknown("dead-letters", "replay", letter["id"], "--dry-run")
    assert shown(rig, device) == [{"n": 1}]
    rig.lastknown("dead-letters", "replay", letter["id"], "--yes")
    assert shown(rig, device) == [{"n": 0}, {"n": 1}]


def test_a_replaced_file_stays_until_the_paired_region_surely_has_the_new_one(regions, device):
    east = regions[0]
    for minute in range(3):
        store(east, taken(device, minute, days_old=20, n=minute))
        compact(east)

    def its_files():
        return [name for name in files_of(east, device) if f"{datetime.now(UTC) - timedelta(days=20):%F}" in name]

    assert len(its_files()) == 3
    compact(east, minutes=31)
    assert len(its_files()) == 1
    assert len(in_view(device, east)) == 3


def test_readings_expire_by_their_enqueue_day_however_late_they_were_written(regions, rig, device):
    east, days = regions[0], NOTIFYING["historyDays"]
    store(east, *(taken(device, 0, days_old=age, age=age) for age in (days + 2, days - 1, days - 4)))
    compact(east)
    assert shown(rig, device) == [{"age": days - 1}, {"age": days - 4}]
    compact(east, days=2)
    assert shown(rig, device) == [{"age": days - 4}]


def test_forget_leaves_no_trace_in_either_region_and_reprocess_brings_nothing_back(regions, rig, device):
    east, west = regions
    neighbour = next(each for each in iter(new_id, None) if fingerprint(each)[:2] == fingerprint(device)[:2])
    east.send({"deviceId": device, "driver": "Secret Ann"})
    for region in regions:
        for age in (30, 30, 0):
            store(region, taken(device, 0, age, driver="Secret Ann"), taken(neighbour, 0, age, n=age))
            compact(region)
        store(region, taken(device, 1, driver="Secret Ann"))
    assert all("Secret Ann" in all_text(region) for region in regions)

    with faults(rig, REFUSED | {"location": east.location, "path": "^/erasures"}):
        assert "History hides it" in forget(rig, device).stdout
        compact(west)
    assert (shown(rig, device), unfinished(rig)) == ([], [1, 0])
    assert "history has yet to finish 1 erasure" in rig.lastknown("status", check=False).stdout

    for region in (west, east):
        compact(region)
    assert unfinished(rig) == [0, 0]
    transform = "def transform(record, properties):\n    return record | {'deviceId': 'renamed'}\n"
    with rig.restoring("app/transform.py"):
        (rig.project / "app/transform.py").write_text(transform)
        assert rig.lastknown("reprocess", "--since", "1h", "--yes", "--json").json()["restricted"] == 1
    assert not any(word in all_text(region) for region in regions for word in (device, "Secret Ann"))
    assert len(shown(rig, neighbour)) == 6

    store(east, taken(device, 2, driver="Secret Ann"), fresh({"deviceId": device, "driver": "Bo"}))
    compact(east)
    assert (shown(rig, device), "Secret Ann" in all_text(east)) == ([{"driver": "Bo"}], False)


def test_a_forgotten_field_goes_from_every_revision_over_as_many_runs_as_it_takes(regions, rig, device, monkeypatch):
    east = regions[0]
    events = [taken(device, 0, age, crew={"name": "Secret Cy", "size": age}) for age in (41, 40)]
    store(east, *events)
    store(east, *events, revision=1)
    compact(east)
    forget(rig, device, "--field", "crew.name")
    expected = [{"crew": {"size": 41}}, {"crew": {"size": 40}}]
    assert shown(rig, device) == expected

    monkeypatch.setattr(job, "WORKING_SECONDS", 0)  # One file a run.
    compact(east)
    assert ("Secret Cy" in all_text(east), unfinished(rig)[0]) == (True, 1)
    for _ in files_of(east, device):
        compact(east)
    assert ("Secret Cy" in all_text(east), unfinished(rig)[0]) == (False, 0)
    assert in_view(device, east) == ['{"crew":{"size":41}}', '{"crew":{"size":40}}']


def test_a_lost_region_is_read_from_its_copy_and_the_report_says_so(regions, rig, device, tmp_path):
    for minute, region in enumerate(regions):
        store(region, taken(device, minute, n=minute))
    with faults(rig, REFUSED | {"location": regions[0].location}):
        result = rig.lastknown("history", device, "--csv", check=False)
        assert rig.lastknown("history", device, "--report", tmp_path / "page.html", check=False).returncode == 1
    assert [row["n"] for row in csv.DictReader(io.StringIO(result.stdout))] == ["0", "1"]
    assert (result.returncode, "its copy was read" in result.stderr) == (1, True)
    assert "its copy was read" in (tmp_path / "page.html").read_text()


def test_a_blob_that_cannot_be_read_stays_holds_up_no_other_and_shows_as_a_delay(regions, rig, device, caplog):
    east, name = regions[0], "staged/1700000000000000-bad.json.gz"
    with account(east) as storage:
        blob = storage.get_container_client("history").upload_blob(name, b"not gzip")
        store(east, taken(device, 0, n=1))
        with caplog.at_level("INFO", "lastknown"):
            compact(east)
        assert (names(east, "staged/"), in_view(device, east)) == ([name], ['{"n":1}'])
        assert json.loads(caplog.messages[-1])["oldestStagedSeconds"] > 10**7
        assert "are not compacted" in rig.lastknown("status", check=False).stdout
        assert "was left out" in rig.lastknown("history", device, check=False).stderr
        for forgotten in (new_id(), device):
            forget(rig, forgotten)
            compact(east)
        assert (in_view(device, east), unfinished(rig)[0]) == ([], 2)
        blob.delete_blob()
    for region in regions:
        compact(region)
    assert unfinished(rig) == [0, 0]


def test_only_the_devices_part_of_a_large_file_is_fetched(regions, device, monkeypatch):
    monkeypatch.setattr(tables, "GROUP_BYTES", 2**17)
    others = (each for each in iter(new_id, None) if fingerprint(each)[:2] == fingerprint(device)[:2])
    fleet = [device, *(next(others) for _ in range(19))]
    store(regions[1], *(taken(each, 0, 50, noise=random.randbytes(50_000).hex()) for each in fleet))
    compact(regions[1])
    where = [RegionData(regions[1].azure, regions[1].settings)]
    for each in (min(fleet), device, max(fleet)):
        fetched = fetching.fetch(where, each, Period())
        assert fetched.rows["deviceId"].to_pylist() == [each]
        assert fetched.downloaded_bytes < 250_000


def test_what_is_missing_or_not_allowed_is_said_in_a_line(regions, rig, device, tmp_path):
    store(regions[0], taken(device, 0, cargo={"tooWarm": True}))
    assert "did you mean cargo.tooWarm?" in rig.lastknown("history", device, "--field", "cargo.too_warm").stderr
    assert "`readers`" in rig.lastknown("history", device, as_identity=READER, check=False).stderr
    nothing = rig.lastknown("history", "nobody", "--report", tmp_path / "page.html", check=False)
    assert (nothing.returncode, "no reading of 'nobody'" in nothing.stderr, list(tmp_path.iterdir())) == (1, True, [])
    with rig.restoring():
        rig.configure(historyDays=None)
        assert "set historyDays" in rig.lastknown("history", device, check=False).stderr
        assert "the function keeps history" in forget(rig, device).stderr


def test_an_erasure_covers_a_reading_that_is_ahead_of_the_operators_clock(regions, rig, device):
    store(regions[0], fresh({"deviceId": device, "n": 1}, days_old=-0.001))
    forget(rig, device)
    assert shown(rig, device) == []


def test_a_corrected_body_keeps_the_good_records_that_it_leaves_out(regions, rig, device):
    def record(n, **more):
        return {"deviceId": device, "timestamp": (START + timedelta(minutes=n)).isoformat(), "n": n, **more}

    store(regions[0], fresh([record(0), record(1), {"device": device}]))
    [letter] = regions[0].letters(device)
    body = json.dumps([record(1, fixed=True), record(2)])
    rig.lastknown("dead-letters", "replay", letter["id"], "--body", "-", "--yes", stdin=body)
    assert shown(rig, device) == [{"n": 0}, {"n": 1, "fixed": True}, {"n": 2}]


def test_a_replay_of_many_days_is_compacted_a_few_days_at_a_time(regions, device, monkeypatch):
    east = regions[0]
    compact(east)
    store(east, *(taken(device, 0, age, n=age) for age in range(100, 120)))
    monkeypatch.setattr(job, "time", SimpleNamespace(monotonic=lambda: 0))
    monkeypatch.setattr(
        compaction, "time", SimpleNamespace(monotonic=itertools.count(0, 101).__next__, time_ns=time.time_ns)
    )
    compact(east)
    assert (len(names(east, "staged/")), len(in_view(device, east))) == (12, 8)
