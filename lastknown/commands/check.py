"""`lastknown check`: send a probe through the alias, and wait for its document."""

import argparse

from ingest.services.azure import Azure
from lastknown.health.canary import NOT_NOTIFIED, PATIENCE_SECONDS, send_canary
from lastknown.project import open_environment
from lastknown.terminal import print_json
from lastknown.ui.options import add_timeout_option


def configure(parser: argparse.ArgumentParser) -> None:
    add_timeout_option(parser, f"how long to wait for the document (default: {PATIENCE_SECONDS} + maxDelaySeconds)")


def run(arguments: argparse.Namespace, azure: Azure) -> int:
    environment = open_environment(arguments)
    result = send_canary(azure, environment, arguments.timeout)
    host, location = environment.producer_host, result.region.location
    if arguments.json:
        print_json(
            {
                "stored": result.seconds is not None,
                "latencySeconds": None if result.seconds is None else round(result.seconds, 2),
                "notified": result.notified,
                "producerHost": host,
                "location": location,
                "deviceId": result.device_id,
            }
        )
    elif result.seconds is None:
        print(
            f"{host} accepted the probe, but {location} did not store it within {result.timeout:g} s; "
            "`lastknown status` shows whether its function is stopped or behind."
        )
    else:
        print(f"The probe went through {host}, and was stored in {location} after {result.seconds:.1f} s.")
        if result.notified is not None:
            print("Service Bus took its message, which no subscriber gets." if result.notified else NOT_NOTIFIED)
    return 0 if result.passed else 1
