"""`lastknown try`: what would be stored or dead-lettered, offline."""

import argparse
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from components.release.trial import Trial, as_events, read_events, try_events
from ingest.decoding.paths import join_path, split_path
from ingest.decoding.records import HUB_ID_PATH
from ingest.decoding.tally import Guess
from ingest.decoding.values import describable
from ingest.errors import Problem
from ingest.event import Event, Record
from ingest.merging.dead_letter import brief
from ingest.services.azure import Azure
from lastknown.events.bodies import add_body_options, blank_event, read_bodies
from lastknown.events.decoding import transform_prints_aside, trial_decoder
from lastknown.repair.field_paths import similar_field, values_at
from lastknown.terminal import print_json, print_lines, printable, tell
from lastknown.ui.times import parse_time
from lastknown.ui.wording import counted, device_lines

# What was done, and what settles it.
GUESSES = {
    Guess.NO_ZONE: ("the time {} names no zone, so it was read as UTC", "Set timeZone, to UTC if that is right"),
    Guess.TOO_OLD: (
        "the time {} is too old to believe, so the enqueue time stands in",
        "If it is right, raise maxAgeDays, or give --at for an old sample. If it is no time, set timePaths",
    ),
    Guess.AHEAD: (
        "the time {} is over five minutes ahead, so the enqueue time stands in",
        "If it is a local time, set timeZone. If it is no time, set timePaths",
    ),
    Guess.NOT_A_TIME: (
        "{} was not read as a time, since it is before 2000 or has no certain spelling",
        "If it is a time, convert it in the transform. If not, leave its field out of timePaths",
    ),
    Guess.ID_OVERRIDDEN: (
        "the record names {}, but was stored under IoT Hub's id",
        f"Set deviceIdPaths to [deviceId, {HUB_ID_PATH}] to believe the record, or to [{HUB_ID_PATH}]",
    ),
    Guess.OVERWRITTEN: (
        "records of one device and one time differ in {}, so the last one won",
        "Tell them apart with nestUnder, deviceIdPaths or timePaths",
    ),
    Guess.OUTDATED: (
        "the record from {} changed nothing, as it is over a day old and newer values are there",
        "If the device's clock is wrong, lower maxAgeDays",
    ),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_body_options(parser)
    parser.add_argument(
        "--events",
        metavar="FILE",
        help="read whole events instead, as JSON with the keys of a dead letter: messageBody (base64) or body, and "
        "optionally enqueuedTime, sequenceNumber, properties and systemProperties; - reads stdin",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a payload setting, such as deviceIdPaths; VALUE is JSON where it parses as JSON",
    )
    parser.add_argument("--at", metavar="TIME", help="when the events were enqueued, for old samples (default: now)")
    parser.add_argument("--transform", type=Path, metavar="FILE", help="run this instead of app/transform.py")


def run(arguments: argparse.Namespace, _azure: Azure) -> int:
    with transform_prints_aside():
        config, decoder = trial_decoder(arguments.stack, dict(map(_setting, arguments.set)), arguments.transform)
        trial = try_events(_events(arguments), decoder)
    if arguments.json:
        print_json(trial.to_json())
    else:
        _show(trial, by_source=arguments.events is None)
    for line in _misspelt(config.watched_fields, [device.state for device in trial.devices.values()]):
        tell(line)
    return 1 if trial.rejections else 0


def _misspelt(watched_fields: Iterable[str], states: Sequence[Record]) -> Iterator[str]:
    """A field that is merely absent may come in another event. One that is nearly there would never be announced."""
    for field in watched_fields:
        if any(values_at(state, split_path(field)) for state in states):
            continue
        if similar := next(filter(None, (similar_field(field, state) for state in states)), None):
            yield f"watchedFields has {field}, which none of these devices has; did you mean {join_path(similar)}?"


def _setting(assignment: str) -> tuple[str, object]:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise Problem(f"--set takes KEY=VALUE, not {assignment!r}")
    try:
        return key.strip(), json.loads(text or "null")
    except ValueError:
        return key.strip(), text


def _events(arguments: argparse.Namespace) -> Iterable[Event]:
    enqueued = parse_time("--at", "0s" if arguments.at is None else arguments.at)
    if arguments.events is None:
        return as_events(read_bodies(arguments.files, lines=arguments.lines), blank_event(arguments, enqueued))
    if arguments.files or arguments.lines or arguments.property or arguments.partition_key:
        raise Problem(
            "--events takes the place of FILE, --lines, --property and --partition-key: give one or the other"
        )
    [envelopes] = read_bodies([arguments.events], lines=False)
    return read_events(envelopes, enqueued)


def _show(trial: Trial, *, by_source: bool) -> None:
    def source(event: Event) -> str:
        return event.partition if by_source else f"event {event.sequence_number}"

    for _, device in sorted(trial.devices.items()):
        print_lines(device_lines(device))
    for event, reason, issue, *_ in trial.rejections.values():
        print(printable(f"dead letter: {source(event)}: {reason}: {issue}"))
    for guess, (event, value) in trial.tally.examples.items():
        what, remedy = GUESSES[guess]
        more = f" (and {counted(others, 'more record')})" if (others := trial.tally.guesses[guess] - 1) else ""
        example = brief(json.dumps(describable(value), ensure_ascii=False))
        print_lines([f"guess: {source(event)}: {what.format(example)}{more}.", f"  {remedy}."])

    counts = [counted(len(trial.devices), "device"), counted(len(trial.rejections), "dead letter")]
    if trial.tally.dropped:
        counts.append(f"{counted(trial.tally.dropped, 'record')} dropped by the transform")
    if trial.tally.substituted_times:
        counts.append(f"{counted(trial.tally.substituted_times, 'record')} with no usable time (timePaths)")
    print(f"{counted(trial.events, 'event')}: {', '.join(counts)}")
