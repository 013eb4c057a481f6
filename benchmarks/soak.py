"""Sends shuffled, repeated and broken events through both regions of a sandbox amid faults, and checks the result.

python -m benchmarks.soak [--events N] [--seed S]
"""

from __future__ import annotations

import argparse
import base64
import itertools
import json
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from benchmarks.soak_fleet import SoakFleet
from benchmarks.soak_messages import Verdict
from tests.support.rig import STACKS, Rig, eventually

if TYPE_CHECKING:
    from tests.support.region import Region

EVENTS_A_ROUND = 5000
# In one of so many, Cosmos DB takes no bulk requests.
ROUNDS_TO_A_REFUSAL = 4
# Each round ends with the next of these, in a shuffled order, in a random region.
BLOWS = (
    "kill",
    "second instance",
    "outage",
    "hold replication",
    "undeliverable",
    "bad code",
    "new hub",
    "kill before sending",
    "no service bus",
    "no history",
    "kill compaction",
)
TRANSFORM = """
import os, time

def transform(record, properties):
    if "stuck" in record:
        time.sleep(3600)
    if "fatal" in record:
        os._exit(1)
    return record
"""
# So short that the rescue also runs beside triggers that are only slow.
SHORT_WAITS = {
    "jobs.rescue.STALL_SECONDS": 3,
    "decoding.time_limit.MAX_CODE_SECONDS": 3,
    "jobs.outboxes.LEFT_OVER_SECONDS": {"primary": 0, "secondary": 0},
    "services.topic.RESTING_SECONDS": 1,
    "services.bulk.RESTING_SECONDS": 1,
}
FAULTS: list[dict[str, Any]] = [
    {"service": "cosmos", "path": "/docs", "action": "status", "status": 429, "probability": 0.03},
    {"service": "cosmos", "path": "/docs", "action": "status", "status": 503, "probability": 0.003},
    {"service": "cosmos", "path": "/docs", "action": "status", "status": 408, "probability": 0.003},
    {"service": "cosmos", "path": "/docs", "action": "status", "status": 403, "probability": 0.003},
    {"service": "cosmos", "method": "PUT", "action": "lose-reply", "probability": 0.005},
    {"service": "cosmos", "method": "PUT", "action": "hang", "probability": 0.0002},
    {"service": "cosmos", "action": "delay", "delayMs": 200, "probability": 0.005},
    {"service": "cosmos", "action": "throttle", "probability": 0.02},
    {"service": "cosmos", "action": "fill", "probability": 0.02},
    {"service": "cosmos", "action": "split", "probability": 0.05, "times": 1},
    {"service": "blob", "method": "PUT", "path": r"\.json$", "action": "status", "status": 403, "probability": 0.01},
    {"service": "blob", "method": "PUT", "action": "lose-reply", "probability": 0.03},
    {"service": "queue", "method": "POST", "action": "status", "status": 503, "probability": 0.05},
    {"service": "servicebus", "action": "status", "probability": 0.05},
    {"service": "servicebus", "action": "lose-reply", "probability": 0.03},
]
BLOW_FAULTS: dict[str, dict[str, Any]] = {
    "kill before sending": {"service": "servicebus", "action": "hang"},
    "no service bus": {"service": "servicebus", "action": "status"},
    # Not a status that the SDK retries, so the batch fails.
    "no history": {"service": "blob", "method": "PUT", "path": "/staged/", "action": "status", "status": 403},
}


@dataclass
class Result:
    events: int = 0
    broken: int = 0
    devices: int = 0
    delivered: int = 0
    """Events in the batches that the functions finished: what is over `events` was delivered again."""
    faults: int = 0
    blows: Counter[str] = field(default_factory=Counter)
    conflicts: int = 0
    bulk: dict[str, int] = field(default_factory=dict)
    """What Cosmos DB counted of bulk requests."""
    rescued: Counter[str] = field(default_factory=Counter)
    """Events that the rescue read, by cause."""
    wrong_documents: list[str] = field(default_factory=list)
    missing_letters: int = 0
    extra_letters: int = 0
    unannounced_letters: int = 0
    notifications: Verdict = field(default_factory=Verdict)
    killed_compactions: int = 0
    readings: int = 0
    missing_readings: int = 0
    extra_readings: int = 0
    """Both are of history, through the manual's view: once after ingestion, and again after the repairs."""

    @property
    def passed(self) -> bool:
        wrong = self.wrong_documents or self.missing_letters or self.extra_letters or self.unannounced_letters
        return self.notifications.passed and not (wrong or self.missing_readings or self.extra_readings)


def soak(rig: Rig, events: int, seed: int) -> Result:
    # Not before the sandbox is up: aiohttp decides whom it trusts when it is imported.
    from tests.support.region import Region
    from tests.support.stacks import publish_transform
    from tests.support.subscriber import subscribed

    chance = random.Random(seed)
    fleet, result = SoakFleet(events, chance), Result(events)
    regions = [Region(rig, stack) for stack in STACKS]
    rig.configure(maxDelaySeconds=1)  # With a minimum batch, a failed checkpoint stops the trigger's timer.
    for stack in STACKS:
        publish_transform(rig, TRANSFORM, stack, **SHORT_WAITS)
    regions[0].break_pairing()  # A standby takes no events while it is paired.

    size, told = min(EVENTS_A_ROUND, -(-events // len(BLOWS))), list[dict[str, Any]]()
    blows = itertools.chain.from_iterable(chance.sample(BLOWS, len(BLOWS)) for _ in itertools.count())
    with subscribed(rig, told.append):
        for bodies, blow in zip(itertools.batched(fleet.bodies, size, strict=False), blows, strict=False):
            own = [BLOW_FAULTS[blow]] if blow in BLOW_FAULTS else []
            rig.control.set_faults(*own, *FAULTS, seed=chance.randrange(2**31))
            rig.control.settings(bulkRefused=result.blows.total() % ROUNDS_TO_A_REFUSAL == 1)
            _round(rig, chance.sample(regions, 2), bodies, blow, fleet)
            result.faults += sum(rule["hits"] for rule in rig.control.faults())
            rig.control.set_faults()
            rig.control.settings(bulkRefused=False)
            if blow == "kill compaction":
                result.killed_compactions += sum(_kill_compaction(rig, region) for region in regions)
            eventually(lambda: _all_sent(regions[0]), 300)
            result.blows[blow] += 1
            print(f"round {result.blows.total()}: {blow}", file=sys.stderr)
        eventually(lambda: _conflicts_merged(regions) and _all_sent(regions[0]), 300)
        _compare_history(fleet, regions, result)
        _repair(rig)
        _compare_history(fleet, regions, result)
        eventually(lambda: _all_sent(regions[0]), 300)
        eventually(lambda: not any(region.depths()["alarms"].waiting for region in regions), 900)

    _compare(fleet, regions, told, result)
    result.delivered = sum(line["events"] for line in rig.logged("batch"))
    result.bulk = {key: count for key, count in rig.control.stats().items() if key.startswith("bulk")}
    result.conflicts = sum(line["merged"] for line in rig.logged("conflicts"))
    for line in rig.logged("rescue"):
        result.rescued[line["cause"]] += line["events"]
    return result


def _round(rig: Rig, regions: list[Region], bodies: tuple[bytes, ...], blow: str, fleet: SoakFleet) -> None:
    """With no partition key, so that partitions race for a device as well as regions and instances."""
    struck, other = regions
    if blow == "hold replication":
        rig.control.settings(replicationHeld=True)
    elif blow == "second instance":
        rig.control.add_instance(struck.location)
    elif blow == "undeliverable":
        mapped = {"data_body": bodies[1], "application_properties": {"map": {"a": 1}}}
        struck.send_amqp({"value_body": bodies[0]}, mapped)
        bodies = bodies[2:]
    elif blow == "bad code":
        struck.send(*fleet.poisons())
    elif blow == "new hub":
        struck.remake_hub()
    writes = rig.control.stats()["writes"]
    # A conflict, or a new hub's skipped events, would bring these out of order.
    for device, records in fleet.orderly():
        (other if blow in ("outage", "hold replication", "new hub") else struck).send(*records, key=device)
    struck.send(*bodies[::2])
    if blow in ("kill before sending", "no history"):
        with suppress(AssertionError):
            eventually(lambda: rig.control.faults()[0]["hits"], timeout=10)
        if blow == "kill before sending":
            rig.control.kill_host(struck.location)
        rig.control.set_faults(*FAULTS)
    elif blow in ("kill", "outage"):
        with suppress(AssertionError):  # Nothing is written if all of its partitions have stalled.
            eventually(lambda: rig.control.stats()["writes"] > writes, timeout=10)
        (rig.control.kill_host if blow == "kill" else rig.control.outage)(struck.location)
    other.send(*bodies[1::2])
    other.rescue(timeout=900)
    rig.control.restore(struck.location)
    struck.rescue(timeout=900)
    rig.control.settings(replicationHeld=False)
    if blow in ("second instance", "bad code"):
        rig.control.kill_host(struck.location)


def _kill_compaction(rig: Rig, region: Region) -> bool:
    """When it has written its files, and is about to delete the staged blobs. False if it had none."""
    rig.control.set_faults({"service": "blob", "location": region.location, "method": "POST", "action": "hang"})
    with ThreadPoolExecutor() as threads:
        run = threads.submit(rig.control.run_timer, region.location, "compact")
        eventually(lambda: rig.control.faults()[0]["hits"] or run.done())
        caught = bool(rig.control.faults()[0]["hits"])
        rig.control.kill_host(region.location)
        rig.control.set_faults()
    return caught


def _repair(rig: Rig) -> None:
    """Both add rows of a higher revision. The letters that are replayed have one good record each, and stay."""
    with patch("ingest.decoding.time_limit.MAX_CODE_SECONDS", SHORT_WAITS["decoding.time_limit.MAX_CODE_SECONDS"]):
        assert rig.lastknown("reprocess", "--since", "1d", "--yes", "--json").json()["events"]
    rig.lastknown("dead-letters", "replay", "--reason", "no-record", "--yes", check=False)


def _compare_history(fleet: SoakFleet, regions: list[Region], result: Result) -> None:
    from tests.support.history import names, viewed

    def compacted(region: Region) -> bool:
        region.rig.control.run_timer(region.location, "compact")
        return not names(region, "staged/")

    eventually(lambda: all(map(compacted, regions)), 900)
    found = viewed(*regions)
    result.readings = found.total()
    result.missing_readings += (fleet.history - found).total()
    result.extra_readings += (found - fleet.history).total()


def _all_sent(region: Region) -> bool:
    """The timer may die with an event of the last round."""
    unsent = "SELECT VALUE c.id FROM c WHERE IS_DEFINED(c.unsentSince)"
    if not region.run(lambda clients: clients.store.query(unsent)):
        return True
    region.rig.control.run_timer(region.location, "notify")
    return False


def _conflicts_merged(regions: list[Region]) -> bool:
    for region in regions:
        region.run_timer("merge_conflicts")
    return not any(regions[0].container().list_conflicts())


def _compare(fleet: SoakFleet, regions: list[Region], told: list[dict[str, Any]], result: Result) -> None:
    documents = {name: each for name, each in regions[0].documents().items() if "ttl" not in each}  # Less the probes.
    result.notifications = fleet.doors.judge(told, documents)
    result.devices = len(documents)
    result.wrong_documents = fleet.model.differences(documents.values())
    # A broken event that is sent again is another event.
    expected = Counter(body for body in fleet.bodies if body in fleet.broken) + Counter(fleet.poisoned)
    found: Counter[bytes] = Counter()
    for region in regions:
        letters = region.letters()
        found.update(base64.b64decode(letter["messageBody"]) for letter in letters)
        announced = {json.loads(notice.content)["id"] for notice in region.notices()}
        result.unannounced_letters += sum(letter["id"] not in announced for letter in letters)
    result.broken = expected.total()
    result.missing_letters, result.extra_letters = (expected - found).total(), (found - expected).total()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__.partition("\n")[0])
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.events < 100:
        parser.error("--events must be at least 100")
    with Rig.start() as rig, rig.active():
        from tests.support.subscriber import NOTIFYING

        rig.configure(**NOTIFYING)
        rig.deploy()
        started = time.monotonic()
        result = soak(rig, arguments.events, arguments.seed)
    summary = vars(result) | {"seconds": round(time.monotonic() - started), "passed": result.passed}
    print(json.dumps(summary, indent=2, default=vars))
    return 0 if result.passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
