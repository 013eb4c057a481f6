"""Where the benchmarks run: a sandbox's Cosmos DB, and function instances that each have a process."""

import base64
import io
import json
import pickle
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from azure.cosmos import CosmosClient

from benchmarks.fleets import BenchmarkFleet, Trucks
from components.config.parsing import parse_config
from components.release.package import Recipe, build_zip
from ingest.errors import Problem
from ingest.services import endpoints
from ingest.settings import PayloadSettings, Settings
from lastknown.sandbox import OWNER_ID
from lastknown.sandbox.runtime import Event
from tests.support import cloud
from tests.support.rig import ROOT, Rig

# A physical partition serves at most 10,000 request units a second, which is 0.1 ms for each. At that pace, eight of
# them could take 7,000 replacements a second.
COSMOS = {"cosmosLatencyMs": 5, "cosmosUnitMs": 0.1, "cosmosPartitions": 8}
DEFAULTS = parse_config({"name": "benchmark", "role": "primary", "primaryLocation": cloud.EAST})
BATCH_SIZE = DEFAULTS.batch_size
APPS = Path(__file__).with_name("apps")
DATA_CONTRIBUTOR = "00000000-0000-0000-0000-000000000002"
DATABASE = "devices"


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float


@dataclass(frozen=True)
class UnpackedApp:
    """An unpacked zip, with a container of its own."""

    folder: Path
    settings: Settings
    environment: Mapping[str, str]
    fleet: type[BenchmarkFleet]

    def documents(self) -> Iterator[dict[str, Any]]:
        with CosmosClient(endpoints.cosmos(self.settings.cosmos_account), cloud.credential()) as client:
            container = client.get_database_client(DATABASE).get_container_client(self.settings.container)
            yield from container.read_all_items(max_item_count=1000)


class Instance:
    """An app under the Functions runtime, in a new process."""

    def __init__(self, app: UnpackedApp) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(self._command(app), cwd=ROOT, env=app.environment, stdin=pipe, stdout=pipe)
        self.start_up = self._reply()

    def invoke(self, events: Sequence[Event], partition: int = 0) -> Timing:
        assert self.process.stdin
        self.process.stdin.write(self._request(events, partition))
        self.process.stdin.flush()
        return self._reply()

    def _command(self, app: UnpackedApp) -> list[str]:
        return [sys.executable, "-m", "benchmarks.worker", str(app.folder)]

    def _request(self, events: Sequence[Event], partition: int) -> bytes:
        return pickle.dumps((partition, events))

    def _reply(self) -> Timing:
        assert self.process.stdout
        error, *timing = json.loads(self.process.stdout.readline() or '["it exited"]')
        if error:
            raise Problem(f"the function failed: {error}")
        return Timing(*timing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()


class NodeInstance(Instance):
    """A peer on Microsoft's JavaScript SDK, with the app's container. It runs under no Functions runtime."""

    def _command(self, app: UnpackedApp) -> list[str]:
        if not (ROOT / "node_modules" / "@azure" / "cosmos").is_dir():
            raise Problem("Microsoft's JavaScript SDK is not installed: run `make node_modules/.installed`")
        container = [endpoints.cosmos(app.settings.cosmos_account), DATABASE, app.settings.container]
        return ["node", str(APPS / "peer.mjs"), *container, str(app.fleet.schema or ""), app.fleet.message]

    def _request(self, events: Sequence[Event], partition: int) -> bytes:
        return json.dumps([base64.b64encode(event.body).decode() for event in events]).encode() + b"\n"


class Stage:
    """A Cosmos DB account as the default settings declare it: two regions, both taking writes."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._account = cloud.declare("Microsoft.DocumentDB/databaseAccounts", cloud.cosmos_settings())
        role = {"roleDefinitionId": f"{self._account}/sqlRoleDefinitions/{DATA_CONTRIBUTOR}"}
        grant = role | {"principalId": OWNER_ID, "scope": self._account}
        cloud.put(f"{self._account}/sqlRoleAssignments/{cloud.guid()}", grant)
        cloud.put(f"{self._account}/sqlDatabases/{DATABASE}", {"resource": {"id": DATABASE}})
        rig.control.settings(**COSMOS)

    @classmethod
    @contextmanager
    def start(cls) -> Iterator[Self]:
        with Rig.start() as rig, rig.active():
            yield cls(rig)

    def writes(self) -> int:
        """As Cosmos DB counts them."""
        return int(self._rig.control.stats()["writes"])

    def app(self, fleet: type[BenchmarkFleet] = Trucks, entry: str | None = None, **environment: str) -> UnpackedApp:
        """The zip that `pulumi up` would publish. `entry` names a file of `apps/` to load instead of its own."""
        name = cloud.guid()
        resource = {"id": name, "partitionKey": {"paths": ["/deviceId"], "kind": "Hash", "version": 2}}
        cloud.put(f"{self._account}/sqlDatabases/{DATABASE}/containers/{name}", {"resource": resource})

        folder = self._rig.sandbox.root / name
        recipe = replace(Recipe.of(DEFAULTS), protobuf_schema=str(fleet.schema or ""), protobuf_message=fleet.message)
        zipfile.ZipFile(io.BytesIO(build_zip(ROOT, recipe))).extractall(folder)
        if entry:
            (folder / "function_app.py").rename(folder / "published_app.py")
            shutil.copy(APPS / entry, folder / "function_app.py")

        settings = Settings(
            role="primary",
            namespace="benchmark",
            hub="events",
            alias_id=None,
            host_storage="unused",
            cosmos_account=cloud.name_of(self._account),
            database=DATABASE,
            container=name,
            cosmos_locations=(cloud.EAST, cloud.CENTRAL),
            multi_region_writes=True,
            # There is no such account, so an event that became a dead letter would fail the run.
            dead_letter_storage="absent",
            dead_letter_container="letters",
            dead_letter_queue="letters",
            payload=PayloadSettings(protobuf_message=fleet.message or None),
        )
        return UnpackedApp(folder, settings, self._rig.environment() | settings.to_environment() | environment, fleet)
