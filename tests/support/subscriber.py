"""The manual's settings for notifications, and its subscriber, run as it stands."""

import threading
from contextlib import contextmanager
from functools import partial

from azure.identity import ManagedIdentityCredential
from azure.servicebus import ServiceBusClient

from ingest.services import endpoints
from tests.support.pages import settings_in
from tests.support.rig import ROOT, STACKS

NOTIFYING = settings_in("read.md#Notifications", "read.md#History")
[SUBSCRIBER] = NOTIFYING["subscribers"]["alarms"]


@contextmanager
def subscribed(rig, handle):
    page, stop = {}, threading.Event()
    exec((ROOT / "examples/subscriber.py").read_text("utf-8"), page)
    page["ServiceBusClient"] = partial(ServiceBusClient, retry_total=0, **endpoints.service_bus_options())
    page["DefaultAzureCredential"] = partial(ManagedIdentityCredential, client_id=SUBSCRIBER)
    threads = page["subscribe"]([rig.outputs(stack)["serviceBusHost"] for stack in STACKS], handle, stop)
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
