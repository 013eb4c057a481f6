"""Makes events, and puts them through the pure half of the function."""

import json
from datetime import UTC, datetime, timedelta

from components.config.parsing import parse_config
from components.release.package import Recipe
from components.release.trial import try_events
from ingest.decoding.records import Decoder
from ingest.decoding.user_code import UserCode
from ingest.event import Event
from ingest.merging.document import to_document
from ingest.settings import PayloadSettings

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def event(body, sequence_number=0, enqueued_time=NOON, **rest):
    text = body if isinstance(body, str | bytes) else json.dumps(body)
    return Event(text.encode() if isinstance(text, str) else text, enqueued_time, sequence_number, **rest)


class Outcome:
    """What becomes of some events, or of bodies that were enqueued at noon."""

    def __init__(self, *bodies, schema=None, transform=None, decode=None, **settings):
        events = [body if isinstance(body, Event) else event(body, n) for n, body in enumerate(bodies)]
        self.trial = try_events(events, Decoder(PayloadSettings(**settings), schema, UserCode(decode, transform)))
        self.documents = {name: to_document(device) for name, device in self.trial.devices.items()}
        self.states = {name: document["state"] for name, document in self.documents.items()}
        self.letters = self.trial.to_json()["deadLetters"]
        self.guesses = self.trial.to_json()["guesses"]
        self.reasons = [letter["reason"] for letter in self.letters]


def through_cosmos(value):
    """A document as Cosmos DB may return it: names in another order, and every whole double as an integer."""
    if isinstance(value, dict):
        return {name: through_cosmos(value[name]) for name in sorted(value, reverse=True)}
    if isinstance(value, list):
        return [through_cosmos(item) for item in value]
    return int(float(value)) if type(value) in (int, float) and float(value).is_integer() else value


def recipe(**settings):
    place = {"name": "fleet", "role": "primary", "primaryLocation": "first", "secondaryLocation": "second"}
    return Recipe.of(parse_config(place | settings))
