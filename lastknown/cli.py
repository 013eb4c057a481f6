"""Picks the command, runs it, and turns what goes wrong into one line.

Only the chosen command's module is imported: the Azure SDKs and Pulumi take a second to load.
"""

import argparse
import importlib
import io
import logging
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ingest.errors import Problem
from ingest.services.azure import Azure
from lastknown.sandbox import SandboxError
from lastknown.ui.shared_options import add_shared_options
from lastknown.ui.version import ShowVersion


class Command(NamedTuple):
    summary: str
    options: str = ""
    """The shared options that it takes."""
    # The config key that lists who may run it; None where that takes roles on the subscription.
    allowed: str | None = "operators"


COMMANDS = {
    "demo": Command("tell the whole story in the sandbox: deploy, ingest, lose a region, come back"),
    "init": Command("write a deployable project"),
    "sandbox": Command("run commands against local stand-ins for Azure"),
    "try": Command("show what would be stored or dead-lettered, offline", "stack json"),
    "size": Command("work out capacity and monthly cost from a workload", "json"),
    "send": Command("send events", "stack json", allowed="senders"),
    "device": Command("show one device, and how fresh each field is", "stack json", allowed="readers"),
    "watch": Command("print the notifications of both regions as they come", "stack json"),
    "devices": Command("list or count the devices that meet some conditions", "stack json", allowed="readers"),
    "history": Command("show one device's past readings, or write a report of them", "stack json", allowed="readers"),
    "status": Command("show the phase, the lag, and whether the standby could take over", "stack json"),
    "check": Command("send a probe through the alias and wait for its document", "stack json"),
    "failover": Command("point the alias at the standby region", "stack yes"),
    "drill": Command("rehearse the whole failover cycle under load, and measure it", "stack yes json"),
    "dead-letters": Command("list, show, replay or purge what could not be stored"),
    "reprocess": Command("merge the hub's retained events again", "stack json yes"),
    "forget": Command("erase devices, or one of their fields", "stack json yes"),
    "review": Command("preview the stacks as a pull-request summary and gate", "stack json", allowed=None),
    "deploy": Command("update the stacks in order, never taking a failover step", "stack", allowed=None),
    "drift": Command("show where Azure differs from the project", "stack json", allowed=None),
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="lastknown", description="The last known state of every device, on Azure.")
    parser.add_argument("--version", action=ShowVersion, nargs=0, help="show the version, and where its manual is")
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = choices.add_parser(name, help=command.summary, description=command.summary)
        if name in argv[:1]:
            module = importlib.import_module(f"lastknown.commands.{name.replace('-', '_').replace('try', 'try_')}")
            getattr(module, "configure", lambda _: None)(subparser)
            add_shared_options(subparser, command.options)
            subparser.set_defaults(run=module.run)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parse(sys.argv[1:] if argv is None else argv)
    return exit_code(partial(arguments.run, arguments), COMMANDS[arguments.command].allowed)


def exit_code(run: Callable[[Azure], int], allowed: str | None) -> int:
    """Only a bug ends in a traceback."""
    # With no handler at all, Python prints the SDKs' warnings about each retry ahead of our one line.
    logging.getLogger("azure").addHandler(logging.NullHandler())
    azure = Azure()
    try:
        return run(azure)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        sys.stdout = None  # The reader has gone, as `head` does; flushing at exit would complain again.
        return 1
    except (Problem, SandboxError) as problem:
        return _fail(str(problem))
    except Exception as error:
        from components.access import explain

        if message := explain(azure, error, allowed):
            return _fail(message)
        raise


def _fail(message: str) -> int:
    from lastknown.terminal import printable

    print(f"lastknown: {printable(message)}", file=sys.stderr)
    return 1
