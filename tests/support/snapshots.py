"""Deploys both stacks once for each config, and gives any number of sandboxes a copy of that deployment."""

import base64
import fcntl
import hashlib
import json
import os
from contextlib import contextmanager

import requests

from ingest.services import endpoints
from tests.support.cloud import bearer
from tests.support.pages import settings_in
from tests.support.rig import STACKS, Rig, eventually

QUICK = {"reprotectQuietSeconds": 1, "reprotectDrainSeconds": 30, "maxDelaySeconds": 0, "partitions": 2}
# All that the manual turns on for senders and readers, so that their tests share one deployment.
DOCUMENTED = settings_in("send.md", "read.md#Current state", "read.md#Notifications", "read.md#History")
SUFFIX = "<the sandbox's host suffix>"


class Snapshots:
    def __init__(self, folder):
        self._folder = folder

    @contextmanager
    def started(self, *, code=True, **settings):
        """A new sandbox with both stacks up. Without `code`, the functions are only listed, which saves two seconds."""
        settings = QUICK | settings
        text = self._taken(settings)
        with Rig.start() as rig:
            with rig.active():
                rig.configure(**settings)
                _restore(rig, json.loads(text.replace(SUFFIX, _suffix(rig))), code)
            yield rig

    @contextmanager
    def restore(self, **options):
        """The same, with this process inside it."""
        with self.started(**options) as rig, rig.active():
            yield rig

    def _taken(self, settings):
        """Of the workers that want one, the first deploys it and the others wait."""
        file = self._folder / f"snapshot-{hashlib.sha256(repr(sorted(settings.items())).encode()).hexdigest()[:12]}"
        with file.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not file.exists():
                with Rig.start() as rig, rig.active():
                    rig.configure(**settings)
                    file.write_text(json.dumps(_take(rig.deploy())).replace(_suffix(rig), SUFFIX))
        return file.read_text()


def _suffix(rig):
    return rig.environment()["LASTKNOWN_HOST_SUFFIX"]


@contextmanager
def _azure():
    with requests.Session() as session:
        session.headers.update(bearer())
        session.trust_env, session.verify = False, os.environ["SSL_CERT_FILE"]

        def call(method, address, **options):
            reply = session.request(method, endpoints.management() * address.startswith("/") + address, **options)
            assert reply.ok, reply.text
            return reply.json() if reply.content else None

        yield call


def _take(rig):
    resources = rig.control.resources()
    sites = [name for name, body in resources.items() if body["type"] == "Microsoft.Web/sites"]
    with _azure() as call:
        configs = {path: call("POST", f"{path}/list") for path in (f"{site}/config/appsettings" for site in sites)}
        configs |= {each["id"]: {} for site in sites for each in call("GET", f"{site}/functions")["value"]}
    [package] = {file.read_bytes() for file in rig.sandbox.root.glob("*.zip")}
    states = {stack: rig.state_file(stack).read_text() for stack in STACKS}
    return {"resources": resources, "configs": configs, "states": states, "zip": base64.b64encode(package).decode()}


def _restore(rig, snapshot, code):
    """Through ARM, in the order of creation. What pairing made is left to a new pairing."""
    resources = snapshot["resources"]
    [alias] = (body for body in resources.values() if body["properties"].get("role") == "Primary")
    standby = alias["properties"]["partnerNamespace"]
    usual = rig.control.post("settings")["transitionMs"]
    rig.control.settings(transitionMs=0)
    with _azure() as call:
        for name, body in resources.items():
            copied = name.startswith(f"{standby}/") and "/roleAssignments/" not in name
            if not copied and body is not alias:
                call("PUT", name, json=body)
        call("PUT", alias["id"], json=alias)
        for path, body in snapshot["configs"].items():
            call("PUT", path, json=body)
        eventually(lambda: rig.control.resources().keys() == resources.keys())
        sites = [body for body in resources.values() if code and body["type"] == "Microsoft.Web/sites"]
        for site in sites:
            scm = endpoints.https(f"{site['name']}.scm.azurewebsites.net")
            package = base64.b64decode(snapshot["zip"])
            call("POST", f"{scm}/api/publish", data=package, headers={"Content-Type": "application/zip"})
        for site in sites:
            call("POST", f"{site['id']}/host/default/sync")
            assert call("GET", f"{site['id']}/functions")["value"]
    rig.control.settings(transitionMs=usual)
    for stack, state in snapshot["states"].items():
        rig.state_file(stack).write_text(state)
