"""A region's dead letters: a blob holds each record, and a notice on a queue announces it."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, Final, NamedTuple, Self
from urllib.parse import quote, unquote

import orjson
from azure.core.credentials_async import AsyncTokenCredential
from azure.core.exceptions import ResourceExistsError
from azure.storage.blob import ContentSettings, StorageErrorCode
from azure.storage.blob.aio import ContainerClient
from azure.storage.queue.aio import QueueClient

from ingest.decoding.ids import usable_id
from ingest.decoding.properties import IOT_HUB_DEVICE_ID, partition_key
from ingest.event import Rejection
from ingest.merging.dead_letter import to_letter
from ingest.services import endpoints
from ingest.services.blobs import AT_ONCE, client_options
from ingest.services.parallel import for_each
from ingest.settings import MAX_COUNTED, Settings

# A blob's metadata takes 8 KiB in all.
MAX_DEVICES_TEXT: Final = 6000
TOO_MANY_DEVICES: Final = "*"


def blob_name(letter_id: str) -> str:
    return f"{letter_id}.json"


def devices_of(letter: Mapping[str, Any]) -> list[str]:
    """Whose data a letter may hold. Where the body cannot be read, the partition key is all that says so."""
    system = letter["systemProperties"]
    hint = usable_id(system.get(IOT_HUB_DEVICE_ID)) or partition_key(system)
    return letter["deviceIds"] or ([hint] if hint else [])


class Label(NamedTuple):
    """A letter's blob metadata: enough to count, filter and find letters from a listing alone."""

    reason: str
    enqueued_time: datetime
    device_ids: list[str] | None
    """None if there are too many for a header: then read the letter, and ask `devices_of`."""

    @classmethod
    def of(cls, letter: Mapping[str, Any]) -> Self:
        return cls(letter["reason"], datetime.fromisoformat(letter["enqueuedTime"]), devices_of(letter))

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Self:
        devices = metadata.get("devices")
        ids = None if devices == TOO_MANY_DEVICES else list(map(unquote, devices.split(","))) if devices else []
        return cls(metadata["reason"], datetime.fromisoformat(metadata["enqueued"]), ids)

    def to_metadata(self) -> dict[str, str]:
        metadata = {"reason": self.reason, "enqueued": self.enqueued_time.isoformat()}
        devices = ",".join(quote(device_id, safe="") for device_id in self.device_ids or ())
        if self.device_ids is None or len(devices) > MAX_DEVICES_TEXT:
            devices = TOO_MANY_DEVICES
        return metadata | {"devices": devices} if devices else metadata


class LetterBox:
    def __init__(self, settings: Settings, credential: AsyncTokenCredential) -> None:
        blobs, queues = (endpoints.storage(settings.dead_letter_storage, service) for service in ("blob", "queue"))
        self.blobs = ContainerClient(blobs, settings.dead_letter_container, credential, **client_options())
        self._queue = QueueClient(queues, settings.dead_letter_queue, credential, **client_options())

    async def post(self, rejections: Collection[Rejection]) -> None:
        """Safe to repeat: an event keeps its first letter, and each attempt sends a notice."""
        await for_each(rejections, self._post, at_once=AT_ONCE)

    async def count(self) -> int:
        """Up to MAX_COUNTED."""
        count = 0
        async for _ in self.blobs.list_blob_names():
            if (count := count + 1) == MAX_COUNTED:
                break
        return count

    async def close(self) -> None:
        await self.blobs.close()
        await self._queue.close()

    async def _post(self, rejection: Rejection) -> None:
        letter = to_letter(rejection)
        name = blob_name(letter["id"])
        try:
            await self.blobs.upload_blob(
                name,
                orjson.dumps(letter),
                metadata=Label.of(letter).to_metadata(),
                content_settings=ContentSettings("application/json"),
            )
        except ResourceExistsError as error:
            # A container that is being deleted gives 409 too.
            if getattr(error, "error_code", None) != StorageErrorCode.BLOB_ALREADY_EXISTS:
                raise
        notice = {"id": letter["id"], "blob": name, "reason": letter["reason"], "enqueuedTime": letter["enqueuedTime"]}
        await self._queue.send_message(orjson.dumps(notice).decode())  # It expires after the default, seven days.
