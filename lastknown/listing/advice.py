"""What to tell a person about a query: what would make it cheap, and why it may have matched nothing."""

import json
from collections.abc import Iterator, Sequence
from typing import Final

from ingest.decoding.paths import join_path, split_path
from ingest.event import Record
from ingest.services.store import Documents
from lastknown.listing.conditions import Condition
from lastknown.listing.query import Query, pages
from lastknown.repair.field_paths import similar_field, spell_field, values_at
from lastknown.ui.wording import counted

SAMPLE_DEVICES: Final = 100
_KINDS: Final = {
    **dict.fromkeys((int, float), "a number"),
    str: "text",
    bool: "true or false",
    list: "an array",
    dict: "an object",
}


def cost_note(query: Query, indexed_paths: Sequence[str], *, last_heard_indexed: bool) -> str | None:
    """None if an index narrows the query already, or if none could. One for `!=` leaves nearly every device."""
    paths = [condition.path for condition in query.conditions if condition.operator != "!="]
    indexed = any(path[: len(entry)] == entry for entry in map(split_path, indexed_paths) for path in paths)
    if indexed or (query.silent_since and last_heard_indexed):
        return None
    # The id is kept beside the state, so no index would find it there. `why_no_match` says what to do.
    entries = dict.fromkeys(join_path(path) for path in paths if path != ("deviceId",))
    remedies = [f"add {' or '.join(entries)} to `indexedPaths`"] if entries else []
    if query.silent_since:
        remedies.append("set `silentAfterMinutes`, which indexes lastHeard and turns on messages about silence")
    if not remedies:
        return None
    return f"No index serves this query, so it may read every document. To make it cheap, {', or '.join(remedies)}."


async def why_no_match(store: Documents, query: Query) -> list[str]:
    """Judges by a few devices, since a look at all of them would cost as much as the query did."""
    sample = Query(fields=[()], limit=SAMPLE_DEVICES if query.conditions else 1)
    states = [row["fields"].get("0", {}) async for page in pages(store, sample) for row in page]
    if not states:
        return ["There are no devices yet. If some have reported, see `lastknown dead-letters list`."]
    return ["No device matches.", *(hint for condition in query.conditions for hint in hints(condition, states))]


def hints(condition: Condition, states: Sequence[Record]) -> Iterator[str]:
    name, wanted = spell_field(condition.path), condition.value
    values = [value for state in states for value in values_at(state, condition.path)]
    if not values:
        similar = next(filter(None, (similar_field(name, state) for state in states)), None)
        step = f"did you mean {spell_field(similar)}?" if similar else "`lastknown device ID` shows a device's fields."
        yield f"There is no field {name} in a sample of {counted(len(states), 'device')}; {step}"
    elif wanted is not None and condition.operator != "!=":
        held = {_KINDS[type(value)] for value in values if value is not None}
        if held and (kind := _KINDS[type(wanted)]) not in held:
            step = f" To compare with text, put it in quotes: '{name}=\"...\"'." if "text" in held else ""
            yield f"{name} holds {' or '.join(sorted(held))}, and you compared it with {kind}.{step}"
        elif isinstance(wanted, str) and condition.operator == "=" and wanted not in values:
            alike = (each for each in values if type(each) is str and each.strip().lower() == wanted.strip().lower())
            if meant := next(alike, None):
                yield f"Text must match exactly; did you mean {name}={json.dumps(meant, ensure_ascii=False)}?"
