"""Proves the whole path with one event: the alias, the hub, the function, Cosmos DB, and Service Bus if it is used."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from azure.core.exceptions import AzureError

from components.config.environment import Environment, Side
from components.failover.observation import observe
from ingest.event import CANARY_FIELD
from ingest.services.azure import Azure
from ingest.services.store import Documents
from lastknown.events.probes import new_probe_id, send_probe
from lastknown.events.producer import Producer

# Room for a cold start, on top of the time for which the trigger waits to fill a batch.
PATIENCE_SECONDS = 120
# A function that has just failed to send leaves the message to its timer.
SENDING_SECONDS = 100
POLL_SECONDS = 0.1
REMOVAL_SECONDS = 10
NOT_NOTIFIED = (
    "The probe's message did not reach Service Bus; deploy the settings if they are new, "
    "or read the function's warnings on the dashboard."
)


@dataclass(frozen=True)
class CanaryResult:
    device_id: str
    region: Side
    timeout: float
    seconds: float | None
    """From sending the canary to reading its document. None if that never appeared."""
    notified: bool | None
    """Whether the function got the canary's message to Service Bus. None if notifications are off."""

    @property
    def passed(self) -> bool:
        return self.seconds is not None and self.notified is not False


def send_canary(azure: Azure, environment: Environment, timeout: float | None) -> CanaryResult:
    # Cosmos DB is read where the function writes, so that the latency holds no replication and no silent region.
    region = environment.region((environment.secondary and observe(azure, environment).active) or "primary")
    return asyncio.run(_fly(azure, environment, region, timeout or PATIENCE_SECONDS + region.config.max_delay_seconds))


async def _fly(azure: Azure, environment: Environment, region: Side, timeout: float) -> CanaryResult:
    device_id, notified = new_probe_id("canary"), None
    async with azure.clients(environment.settings(region)) as clients, Producer(azure, environment) as producer:
        await producer.connect()
        await clients.store.connection.container()
        started = time.monotonic()
        try:
            await send_probe(producer, device_id, {CANARY_FIELD: True})
            stored = await _becomes(clients.store, device_id, bool, timeout)
            seconds = time.monotonic() - started if stored else None
            if region.config.notifies:
                notified = stored and await _becomes(clients.store, device_id, _is_sent, min(timeout, SENDING_SECONDS))
            return CanaryResult(device_id, region, timeout, seconds, notified)
        finally:
            # What cannot be removed now, or is stored later, expires by its `ttl`.
            with suppress(AzureError, TimeoutError):
                await asyncio.wait_for(clients.store.delete(device_id), REMOVAL_SECONDS)


def _is_sent(document: Mapping[str, Any]) -> bool:
    """It has had a message, and Service Bus has taken it."""
    return document.get("outbox") == []


async def _becomes(
    store: Documents, device_id: str, wanted: Callable[[Mapping[str, Any]], bool], timeout: float
) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while not wanted(await store.read(device_id) or {}):
                await asyncio.sleep(POLL_SECONDS)
            return True
    return False
