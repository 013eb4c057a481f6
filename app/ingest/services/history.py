"""One region's history account: staged batches, Parquet files, the timer's notes, and erasures."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from datetime import date
from itertools import batched
from typing import Final

from azure.core.credentials_async import AsyncTokenCredential
from azure.storage.blob.aio import BlobServiceClient
from pydantic import BaseModel

from ingest.history.erasures import Request
from ingest.history.layout import READINGS, STAGED, File, day_in, folder
from ingest.history.staging import staged_at, staged_name, to_staged
from ingest.merging.fold import Part
from ingest.services import blobs, endpoints
from ingest.services.parallel import for_each
from ingest.settings import ERASURE_CONTAINER, HISTORY_CONTAINER
from ingest.times import to_micros

_NOTES: Final = "notes.json"

type Stage = Callable[[Iterable[Part]], Awaitable[None]]
"""Puts records into history."""


class Notes(BaseModel):
    """What the timer would otherwise have to list all files for. Losing them costs only time."""

    untidy_days: set[str] = set()
    """They may hold files that others have replaced."""
    erased: set[str] = set()
    """The requests whose data is in no file and no staged batch any more."""
    rewritten: set[str] = set()
    """Those whose data is in no file."""
    erasing: set[str] = set()
    erased_up_to: str = ""
    """The last path that those have been applied to."""


class History(AbstractAsyncContextManager["History"]):
    """Nothing connects until it is used."""

    def __init__(self, account: str, credential: AsyncTokenCredential) -> None:
        self.account = BlobServiceClient(endpoints.storage(account, "blob"), credential, **blobs.client_options())
        self.blobs = self.account.get_container_client(HISTORY_CONTAINER)
        self.erasures = self.account.get_container_client(ERASURE_CONTAINER)
        self._requests: dict[str, bytes] = {}

    async def stage(self, parts: Iterable[Part]) -> None:
        """A blob for each day, since a replay can span hundreds, and compaction cannot stop within a blob."""
        days: defaultdict[date, list[Part]] = defaultdict(list)
        for part in parts:
            days[part.event.enqueued_time.date()].append(part)

        async def upload(some: list[Part]) -> None:
            await self.blobs.upload_blob(staged_name(time.time_ns() // 1000), to_staged(some), overwrite=True)

        await for_each(days.values(), upload, at_once=blobs.AT_ONCE)

    async def oldest_staged(self) -> int | None:
        """When it was staged."""
        async for name in self.blobs.list_blob_names(name_starts_with=STAGED, results_per_page=10):
            if staged := staged_at(name):
                return staged
        return None

    async def read_staged(self) -> AsyncIterator[tuple[str, bytes]]:
        """Oldest first, by name. One that is compacted meanwhile is left out."""
        async for page in self.blobs.list_blob_names(name_starts_with=STAGED).by_page():
            for some in batched([name async for name in page if staged_at(name)], blobs.AT_ONCE, strict=False):
                for found in sorted((await blobs.download(self.blobs, some)).items()):
                    yield found

    async def days(self) -> list[str]:
        return [day async for each in self.blobs.walk_blobs(READINGS) if (day := day_in(each.name))]

    async def files(self, day: str, bucket: int | None = None) -> list[File]:
        """With those that have been replaced, in order."""
        listed = [
            File.of(blob.name, blob.metadata, blob.size, to_micros(blob.modified), blob.etag)
            async for blob in blobs.listing(self.blobs, folder(day, bucket))
        ]
        return sorted(filter(None, listed))

    async def write(self, file: File, content: bytes, *, overwrite: bool = False) -> None:
        await self.blobs.upload_blob(file.path, content, metadata=file.metadata, overwrite=overwrite)

    async def read_notes(self) -> Notes:
        return Notes.model_validate_json((await blobs.download(self.blobs, [_NOTES])).get(_NOTES, "{}"))

    async def note(self, notes: Notes) -> None:
        await self.blobs.upload_blob(_NOTES, notes.model_dump_json(), overwrite=True)

    async def requests(self, bucket: int | None = None) -> set[Request]:
        names = self.erasures.list_blob_names(name_starts_with=None if bucket is None else f"{bucket:02}/")
        return {request async for name in names if (request := Request.named(name))}

    async def read_requests(self, requests: Collection[Request]) -> dict[str, bytes]:
        """They never change, so each is fetched once. Those that are not asked for again are let go."""
        names = {request.name for request in requests}
        fetched = await blobs.download(self.erasures, names - self._requests.keys())
        self._requests = {name: content for name, content in (self._requests | fetched).items() if name in names}
        return self._requests

    async def add_requests(self, contents: Mapping[str, bytes]) -> None:
        async def add(name: str) -> None:
            await self.erasures.upload_blob(name, contents[name], overwrite=True)

        await for_each(contents, add, at_once=blobs.AT_ONCE)

    async def __aexit__(self, *_: object) -> None:
        await self.account.close()
