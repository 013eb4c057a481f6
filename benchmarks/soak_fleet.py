"""The soak's events, and the models of what they should leave behind."""

import json
import random
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks.soak_messages import FIELD, Doors
from tests.support.model import Model, canonical

EVENTS_A_DEVICE = 50
BROKEN_SHARE = 0.01
RESENT_SHARE = 0.05
DOOR_SHARE = 0.3
ORDERLY_DEVICES, ORDERLY_EVENTS = 4, 20

type Row = tuple[str, datetime, str]


class SoakFleet:
    """Makes the events, and tells the model. Their times all differ, so the model needs no enqueue times."""

    def __init__(self, events: int, chance: random.Random) -> None:
        self.model, self.doors = Model(), Doors()
        self.broken: set[bytes] = set()
        self.poisoned: list[bytes] = []
        self.history: Counter[Row] = Counter()
        """A body that is sent again is another event, and so another reading."""
        self._rows: dict[bytes, Row] = {}
        self._chance = chance
        self._devices = [
            f"fleet/{'é' if number % 10 else '機' * 29} {number}" for number in range(max(1, events // EVENTS_A_DEVICE))
        ]
        self._start = datetime.now(UTC) - timedelta(days=1)
        originals = [self._body(number) for number in range(events - int(events * RESENT_SHARE))]
        self.bodies = originals + chance.choices(originals, k=events - len(originals))
        chance.shuffle(self.bodies)
        self.history.update(self._rows[body] for body in self.bodies if body in self._rows)

    def _body(self, number: int) -> bytes:
        device, taken = self._chance.choice(self._devices), self._start + timedelta(milliseconds=number)
        readings = self._readings(depth=0) | ({FIELD: number} if self._chance.random() < DOOR_SHARE else {})
        record = {"deviceId": device, "timestamp": taken.isoformat(), **readings}
        if self._chance.random() >= BROKEN_SHARE:
            self._rows[body := json.dumps(record).encode()] = self._stores(device, readings, taken)
            return body
        kind = self._chance.choice(["cut short", "no id", "not text", "half good"])
        body = {
            "cut short": json.dumps(record).encode()[:-1],
            "no id": json.dumps({"number": number}).encode(),
            "not text": b"\xff\xfe\x00%d" % number,
            "half good": json.dumps([record, None]).encode(),
        }[kind]
        if kind == "half good":
            self._rows[body] = self._stores(device, readings, taken)
        self.broken.add(body)
        return body

    def _stores(self, device: str, readings: dict[str, Any], taken: datetime) -> Row:
        self.model.add(device, readings, taken)
        if FIELD in readings:
            self.doors.readings[device].append((taken, readings[FIELD]))
        return device, taken, canonical(readings)

    def orderly(self) -> Iterator[tuple[str, list[dict[str, Any]]]]:
        """More events of the devices that keep to one partition, and often repeat their value."""
        for device in (f"orderly-{number}" for number in range(ORDERLY_DEVICES)):
            self.doors.in_order.add(device)
            records, history = [], self.doors.readings[device]
            for _ in range(ORDERLY_EVENTS):
                value = history[-1][1] if history and self._chance.random() < 0.5 else len(history)
                taken = self._start + timedelta(seconds=len(history))
                self.history[self._stores(device, {FIELD: value}, taken)] += 1
                records.append({"deviceId": device, "timestamp": taken.isoformat(), FIELD: value})
            yield device, records

    def poisons(self) -> list[bytes]:
        """One event on which the transform never returns, and one on which it ends the process."""
        made = [json.dumps({"deviceId": "poison", name: len(self.poisoned)}).encode() for name in ("stuck", "fatal")]
        self.poisoned += made
        return made

    def _readings(self, depth: int) -> dict[str, Any]:
        """Few of many names, so that an event which goes missing is likely to leave a hole."""
        names = self._chance.sample(range(4 if depth else 60), self._chance.randint(0 if depth else 1, 3))
        return {f"field{name}": self._value(depth) for name in names}

    def _value(self, depth: int) -> Any:
        if depth < 2 and self._chance.random() < 0.3:
            return self._readings(depth + 1)
        number = self._chance.randrange(10**6)
        return self._chance.choice([number, number / 8, f"é{number}", [number], None, True])
