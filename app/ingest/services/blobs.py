"""Many blobs of one container at a time."""

from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from itertools import batched
from typing import Any, Final, NamedTuple
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from azure.core.exceptions import HttpResponseError
from azure.core.pipeline.transport import HttpRequest
from azure.storage.blob import StorageErrorCode
from azure.storage.blob._shared.response_handlers import process_storage_error
from azure.storage.blob.aio import ContainerClient

from ingest.services import endpoints
from ingest.services.parallel import for_each

AT_ONCE: Final = 16
# The most that Storage deletes in one request.
DELETED_AT_ONCE: Final = 256
# By default the SDK waits a minute for an answer, and 15 s before its first retry.
SHORT_RETRIES: Final[Mapping[str, Any]] = {
    "connection_timeout": 5,
    "read_timeout": 10,
    "initial_backoff": 0.3,
    "increment_base": 0,
    "random_jitter_range": 0.2,
}
_PROPERTIES: Final = ("Content-Length", "Etag", "Last-Modified")


def client_options() -> dict[str, Any]:
    """For an asynchronous client of blobs or queues."""
    return {**SHORT_RETRIES, "use_env_settings": endpoints.behind_proxy()}


class Listed(NamedTuple):
    name: str
    size: int
    etag: str
    modified_text: str
    metadata: dict[str, str]

    @property
    def modified(self) -> datetime:
        return parsedate_to_datetime(self.modified_text)


async def listing(container: ContainerClient, prefix: str = "") -> AsyncIterator[Listed]:
    """In order of name."""
    query = {"restype": "container", "comp": "list", "include": "metadata"} | ({"prefix": prefix} if prefix else {})
    while True:
        page = ElementTree.fromstring(await _get(container, f"?{urlencode(query)}"))
        for blob in page.iter("Blob"):
            size, etag, modified = (blob.findtext(f"Properties/{name}", "") for name in _PROPERTIES)
            metadata = {each.tag: each.text or "" for each in blob.iterfind("Metadata/*")}
            yield Listed(blob.findtext("Name", ""), int(size), etag, modified, metadata)
        if not (marker := page.findtext("NextMarker")):
            return
        query["marker"] = marker


async def download(container: ContainerClient, names: Collection[str]) -> dict[str, bytes]:
    """By name, less those that somebody has removed meanwhile."""
    found: dict[str, bytes] = {}

    async def fetch(name: str) -> None:
        try:
            found[name] = await _get(container, f"/{quote(name)}")
        except HttpResponseError as error:
            if getattr(error, "error_code", None) != StorageErrorCode.BLOB_NOT_FOUND:
                raise

    await for_each(names, fetch, at_once=AT_ONCE)
    return found


async def remove(container: ContainerClient, names: Iterable[str]) -> None:
    async def delete(some: Iterable[str]) -> None:
        async for answer in await container.delete_blobs(*some, raise_on_any_failure=False):
            if answer.status_code not in (202, 404):
                raise HttpResponseError(response=answer)

    await for_each(batched(names, DELETED_AT_ONCE, strict=False), delete, at_once=4)


async def _get(container: ContainerClient, rest_of_url: str) -> bytes:
    """With the SDK's sign-in and retries, but without its models, which cost several times as much as the request."""
    request = HttpRequest("GET", container.url + rest_of_url, headers={"x-ms-version": container.api_version})
    pipeline: Any = container._pipeline
    response = (await pipeline.run(request)).http_response
    if response.status_code != 200:
        process_storage_error(HttpResponseError(response=response))
    return bytes(response.body())
