"""The region's Service Bus topic. Whatever goes wrong here, the messages are still in their documents."""

import asyncio
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Final

import orjson
from azure.core.credentials_async import AsyncTokenCredential

from ingest.event import PROBE_PREFIX
from ingest.logs import describe, logger
from ingest.merging.news import Watch
from ingest.merging.outbox import Message
from ingest.services import endpoints
from ingest.settings import TOPIC, NotificationSettings
from ingest.times import to_text

if TYPE_CHECKING:
    from azure.servicebus import ServiceBusMessage
    from azure.servicebus.aio import ServiceBusClient, ServiceBusSender

# Service Bus that fails or is slow can hold up a batch for the first, and is then left alone for the second.
SENDING_SECONDS, RESTING_SECONDS = 5, 45
PROMPT_SECONDS: Final = 1
CLOSING_SECONDS: Final = 1
# Standard takes 256 KiB. Left to fill that, the SDK forgets the batch's own envelope, and the send is refused.
BATCH_BYTES: Final = 250 * 2**10
CONTENT_TYPE: Final = "application/cloudevents+json"
NEVER: Final = timedelta(days=36_500)

type Unsent = Mapping[str, Sequence[Message]]
"""By device."""


def cloud_event(source: str, device_id: str, message: Message) -> dict[str, Any]:
    event: dict[str, Any] = {
        "specversion": "1.0",
        "id": message.id,
        "source": source,
        "type": message.type,
        "subject": device_id,
        "time": to_text(message.stamp[0]),
        "datacontenttype": "application/json",
        "stamp": "{:018}-{:018}-{:019}-{:018}-{:06}".format(*message.stamp),
        "data": message.data,
    }
    return event | {"gap": True} if message.gap else event


def service_bus_client(namespace: str, credential: AsyncTokenCredential, **options: Any) -> "ServiceBusClient":
    from azure.servicebus.aio import ServiceBusClient  # Slow to load, and most deployments have no use for it.

    return ServiceBusClient(
        endpoints.service_bus_host(namespace), credential, **endpoints.service_bus_options() | options
    )


class Topic:
    def __init__(self, settings: NotificationSettings, source: str, credential: AsyncTokenCredential) -> None:
        self.watch = Watch(settings.watched_fields)
        self._namespace, self._source, self._credential = settings.service_bus, source, credential
        self._sender: ServiceBusSender | None = None
        self._turn = asyncio.Lock()  # The SDK's sender serves one task at a time.
        self._resting_until = self._delay = 0.0

    @property
    def resting(self) -> bool:
        return time.monotonic() < self._resting_until

    async def send(self, unsent: Unsent) -> list[str]:
        """Raises nothing. Gives the devices all of whose messages Service Bus has taken."""
        sent: list[str] = []
        if unsent and not self.resting:
            started = time.monotonic()
            try:
                async with asyncio.timeout(SENDING_SECONDS), self._turn:
                    if not self.resting:
                        await self._send(unsent, sent)
            except Exception as error:
                logger.warning("Messages wait in their outboxes: %s", describe(error))
                self._resting_until = time.monotonic() + RESTING_SECONDS
            self._note_delay(started, time.monotonic())
        return sent

    async def close(self) -> None:
        sender, self._sender = self._sender, None
        if sender:
            with suppress(Exception):
                await asyncio.wait_for(sender.close(), CLOSING_SECONDS)

    def _note_delay(self, started: float, now: float) -> None:
        """Sends that are slow one after another count as one that fails."""
        late = now - started - PROMPT_SECONDS
        self._delay = self._delay + late if late > 0 else 0
        if self._delay > SENDING_SECONDS:
            self._delay, self._resting_until = 0, now + RESTING_SECONDS

    async def _send(self, unsent: Unsent, sent: list[str]) -> None:
        from azure.servicebus.exceptions import MessageSizeExceededError, ServiceBusError

        if self._sender is None:
            client = service_bus_client(self._namespace, self._credential, retry_total=2, retry_backoff_factor=0.1)
            self._sender = client.get_topic_sender(TOPIC)
        sender, packed = self._sender, list[str]()
        probes = [device_id for device_id in unsent if device_id.startswith(PROBE_PREFIX)]
        batch = await sender.create_message_batch(BATCH_BYTES)
        for device_id in (each for each in unsent if each not in probes):
            for message in unsent[device_id]:
                wrapped = self._wrap(device_id, message)
                try:
                    batch.add_message(wrapped)
                except MessageSizeExceededError:
                    await sender.send_messages(batch)
                    sent += packed
                    batch, packed = await sender.create_message_batch(BATCH_BYTES), []
                    batch.add_message(wrapped)
            packed.append(device_id)
        if len(batch):
            await sender.send_messages(batch)
        sent += packed

        for device_id in probes:
            # With an id of its own each time, since one that was dropped as a duplicate could not be cancelled.
            wrapped = self._wrap(device_id, unsent[device_id][-1]._replace(id=uuid.uuid4().hex))
            try:
                await sender.cancel_scheduled_messages(
                    await sender.schedule_messages(wrapped, datetime.now(UTC) + NEVER)
                )
                sent.append(device_id)
            except ServiceBusError as error:  # It must not cost the real messages a rest.
                logger.warning("A probe's message could not be scheduled: %s", describe(error))

    def _wrap(self, device_id: str, message: Message) -> "ServiceBusMessage":
        from azure.servicebus import ServiceBusMessage

        body = orjson.dumps(cloud_event(self._source, device_id, message))
        return ServiceBusMessage(body, message_id=message.id, subject=message.type, content_type=CONTENT_TYPE)
