"""Keeps the tests on loopback, and lends them sandboxes.

While a test or a module uses one of these fixtures, the test process is inside that sandbox (see `Rig.active`).
"""

import gc
import importlib
import os
import signal
import tempfile
from unittest.mock import patch

import pytest

from components.failover import cycle, observation
from tests.support.rig import AUTHORITY, GC_THRESHOLD, OUTSIDE, Rig
from tests.support.snapshots import Snapshots

LONGEST = (
    *("test_soak", "test_notifications", "test_rescue", "test_releases"),
    *(
        "test_network",
        "test_installation",
        "test_failover_cycle",
        "test_operations",
        "test_pipeline",
        "test_dead_letters",
    ),
    *("test_drill", "test_faults", "test_clients", "test_stalls", "test_failover", "test_upgrade", "test_deployment"),
)
RIGS = ("sandbox", "deployed", "shared")
# A credential that is built outside a sandbox must not look for a login, or for the cloud's metadata address.
NO_IDENTITY = {
    "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
    "IDENTITY_ENDPOINT": "http://127.0.0.1:1/no-sandbox",
    "IDENTITY_HEADER": "none",
}


def pytest_configure():
    gc.set_threshold(GC_THRESHOLD)
    # A shell starts a background job with Ctrl-C ignored, and the processes that we interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.update(NO_IDENTITY)
    OUTSIDE.update(NO_IDENTITY)
    # This also settles the process's temporary folder, before a sandbox offers its own.
    with tempfile.NamedTemporaryFile() as trusted, patch.dict(os.environ, SSL_CERT_FILE=trusted.name):
        AUTHORITY.cert_pem.write_to_path(trusted.name)
        importlib.import_module("aiohttp")


@pytest.hookimpl(tryfirst=True)  # Before xdist reads the marks.
def pytest_collection_modifyitems(items):
    """Keep the tests that share a sandbox, or anything else, on one worker, and start the longest modules first."""
    # Those that need no sandbox come last, and keep the cores busy while the last of the others wait.
    slow = {item.path for item in items if {"snapshots", "sandbox"} & set(item.fixturenames)}
    items.sort(key=lambda item: [*map(item.path.stem.startswith, LONGEST), item.path in slow, True].index(True))
    sharing = {item.path: name for item in items for name in ("shared", "desk") if name in item.fixturenames}
    for item in items:
        if not item.get_closest_marker("own_sandbox"):
            item.add_marker(pytest.mark.xdist_group(sharing.get(item.path, item.nodeid.partition("::")[0])))


@pytest.fixture(scope="session")
def snapshots(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    return Snapshots(own if worker_id == "master" else own.parent)


@pytest.fixture
def short_patience(monkeypatch):
    """In this process, a second look at a region that is down takes no longer than the first."""
    monkeypatch.setattr(observation, "PATIENT_SECONDS", observation.ANSWER_SECONDS)
    monkeypatch.setattr(cycle, "PATIENT_SECONDS", observation.ANSWER_SECONDS)


@pytest.fixture(scope="module")
def sandbox():
    """The module's own sandbox, with nothing deployed."""
    with Rig.start() as rig, rig.active():
        yield rig


@pytest.fixture(scope="module")
def deployed(snapshots):
    """The module's own sandbox, with both stacks up."""
    with snapshots.restore() as rig:
        yield rig


@pytest.fixture(scope="session")
def _shared(snapshots):
    with snapshots.started() as rig:
        yield rig


@pytest.fixture(scope="module")
def shared(_shared):
    """Both stacks up, for all the tests that add devices of their own and disturb nothing else."""
    with _shared.active():
        yield _shared


@pytest.fixture(autouse=True)
def _inside_own_sandbox(request):
    """Where a module uses two sandboxes, each test is inside the one that it names."""
    if names := [name for name in RIGS if name in request.fixturenames]:
        with request.getfixturevalue(names[0]).active():
            yield
    else:
        yield
