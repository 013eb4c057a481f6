"""What `devices` and `forget --from` do with text, with no sandbox."""

import csv
import io
import itertools
import json

import pytest

from ingest.errors import Problem
from lastknown.listing.advice import cost_note, hints
from lastknown.listing.conditions import parse_condition
from lastknown.listing.formats import Csv, Json, Table
from lastknown.listing.query import Query
from lastknown.listing.reading import read_ids
from lastknown.ui.times import parse_time

TIME = "2026-03-01T12:00:03.000000Z"
FORMATS = [Table, Csv, Json]
PIECES = [*"\\'\",; =+-@#[\t\r\n\x1b\x85\u2028\ufeff\U000e0001é機n07", "x41", "##vso[", "deviceId", "(incomplete)"]
TEXTS = ["".join(parts) for length in (1, 2) for parts in itertools.product(PIECES, repeat=length)]


def written(kind, *pages, field="v"):
    """Each page is {device id: value}."""
    form = kind(Query(fields=[(field,)]))
    rows = [[{"deviceId": each, "lastSeen": TIME, "fields": {"0": v}} for each, v in page.items()] for page in pages]
    return "".join(form.page(page, first=not place) for place, page in enumerate(rows)) + form.end(len(rows))


@pytest.mark.parametrize(
    ("text", "path", "operator", "value"),
    [
        ("celsius>8", ["celsius"], ">", 8.0),
        (" celsius  >=  -1.5e1 ", ["celsius"], ">=", -15.0),
        ("a.b<=.5", ["a", "b"], "<=", 0.5),
        ("door == open", ["door"], "=", "open"),
        ("driver name!=Ann O'Neil", ["driver name"], "!=", "Ann O'Neil"),
        ("on<>True", ["on"], "!=", True),
        ("on=null", ["on"], "=", None),
        ("code='8'", ["code"], "=", "8"),
        (r'note="a=\"b\"\n"', ["note"], "=", 'a="b"\n'),
        ('note=""', ["note"], "=", ""),
        ("code=007", ["code"], "=", "007"),
        ("code=nan", ["code"], "=", "nan"),
        ("iccid=8944500102198304826", ["iccid"], "=", "8944500102198304826"),
        (r"fw\.version.a\=b<2.1.0", ["fw.version", "a=b"], "<", "2.1.0"),
        ("größe=機", ["größe"], "=", "機"),
    ],
)
def test_a_condition_is_read_as_people_type_it(text, path, operator, value):
    condition = parse_condition(text)
    assert (condition, type(condition.value)) == ((tuple(path), operator, value), type(value))


@pytest.mark.parametrize(
    ("texts", "step"),
    [
        (["celsius", "", ">8", " =8", "celsius>", "a!= "], "the shell takes"),
        (["a=>8", "a===8", "a=~b", "a>1 and b<2", 'a="b', "a='b' or 'c'", "a=[1]", "a=\udcff"], "not one value"),
        (["a>true", "a<=null"], "no order"),
        (["a..b=1", ".a=1"], "--where takes a path"),
    ],
)
def test_a_bad_condition_is_refused_with_the_next_step(texts, step):
    for text in texts:
        with pytest.raises(Problem, match=step):
            parse_condition(text)


def test_a_value_is_a_parameter_and_a_name_is_quoted():
    query = Query([parse_condition('a"] OR true --=secret')])
    assert r'c.state["a\"] OR true --"] = @value0' in query.text()
    assert query.values()["value0"] == "secret"


@pytest.mark.parametrize(
    ("conditions", "silent", "heard_indexed", "remedy"),
    [
        (["celsius>8", r"fw\.version=1"], False, False, r"add celsius or fw\.version to `indexedPaths`"),
        (["gps!=1", "celsius>8"], False, True, "add celsius to"),
        ([], True, False, "set `silentAfterMinutes`"),
        (["celsius>8"], True, True, None),
        (["celsius>8", "gps.latitude>1"], True, False, None),
        (["celsius!=8"], False, False, None),
        (["deviceId=trailer-7"], False, False, None),
    ],
)
def test_the_note_on_cost_names_the_index_that_is_missing(conditions, silent, heard_indexed, remedy):
    query = Query(list(map(parse_condition, conditions)), parse_time("", "1h") if silent else None)
    note = cost_note(query, ["gps"], last_heard_indexed=heard_indexed)
    assert remedy in note if remedy else note is None


@pytest.mark.parametrize(
    ("condition", "hint"),
    [
        ("Celsius>8", "did you mean celsius?"),
        ("state.celsius>8", "did you mean celsius?"),
        ("fw.version=1", r"did you mean fw\.version?"),
        ("other=1", "no field other in a sample of 2 devices"),
        ("celsius>8C", "holds a number, and you compared it with text"),
        ("driver=7", "put it in quotes"),
        ("driver=ann", 'did you mean driver="Ann"?'),
        ("celsius>8", None),
    ],
)
def test_a_hint_says_why_a_condition_may_match_nothing(condition, hint):
    found = list(hints(parse_condition(condition), [{}, {"celsius": 4, "driver": "Ann", "fw.version": 1}]))
    assert [hint in each for each in found] == ([True] if hint else [])


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_is_safe_in_a_terminal_and_gives_back_the_exact_ids(kind):
    pages = [{text: text for text in TEXTS}, {"007": "x" * 200_000, "true": None, "a  never": [1]}]
    text = written(kind, *pages, field="\x1b,\n##vso[")
    assert text.replace("\n", "").isprintable()
    assert "##vso[" not in text
    assert read_ids(text.encode(), "it") == [each for page in pages for each in page]


@pytest.mark.parametrize("kind", FORMATS)
def test_an_empty_list_can_be_read_back(kind):
    assert read_ids(written(kind).encode(), "it") == []


def test_text_stays_text_in_a_spreadsheet_and_a_number_stays_a_number():
    page = {"=1+1": "@SUM(1)", "007": -3.5, "1-2": " +1", "1e5": "a;=1", "'a": True, "機 7": {"a": "b"}, "7a": None}
    heading, *rows = csv.reader(io.StringIO(written(Csv, page, field="-v")))
    assert heading == ["deviceId", "lastSeen", "'-v"]
    assert {row[0]: row[2] for row in rows} == {
        "'=1+1": "'@SUM(1)",
        "'007": "-3.5",
        "'1-2": "' +1",
        "'1e5": r"a\x3b=1",
        "''a": "true",
        "機 7": '{"a":"b"}',
        "7a": "null",
    }


def test_an_id_is_marked_as_text_only_if_a_spreadsheet_would_change_it():
    changed, kept = ["MAR1", "7-June", "3 PM", "TRUE", "12:30", "356938035643809"], ["marine-7", "May", "00:1A", "e5"]
    _, *rows = csv.reader(io.StringIO(written(Csv, dict.fromkeys(changed + kept))))
    assert [row[0] for row in rows] == [f"'{each}" for each in changed] + kept


def test_a_table_lines_up_wide_characters_and_later_pages():
    assert written(Table, {"機機機機機": 1}, {"a b": "x"}).splitlines() == [
        "deviceId    lastSeen                     v",
        f"機機機機機  {TIME}  1",
        f'"a b"       {TIME}  "x"',
    ]


def test_json_is_one_array_over_all_pages():
    assert [each["fields"] for each in json.loads(written(Json, {"a": 1}, {"b": None}))] == [{"v": 1}, {"v": None}]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", FORMATS)
def test_a_list_may_have_been_saved_on_windows(kind, encoding):
    assert read_ids(written(kind, {"größe": 1}).replace("\n", "\r\n").encode(encoding), "it") == ["größe"]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_list_that_is_cut_anywhere_never_gives_part_of_an_id(kind):
    ids = ["drone-70", "a,b  c"]
    content = written(kind, dict.fromkeys(ids, 1)).encode()
    for length in range(len(content)):
        try:
            found = read_ids(content[:length], "it")
        except Problem:
            continue
        assert found == ids[: len(found)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("17\n", "heading"),
        (f"drone-7  {TIME}\n", "heading"),
        (f"deviceId;lastSeen\na;{TIME}\n", "heading"),
        (f"deviceId,lastSeen\na,{TIME}\n7,{TIME}\n", "line 3"),
        (f"deviceId,lastSeen\n3.56938E+14,{TIME}\n", "line 2"),
        (f"deviceId,lastSeen\na,b,{TIME}\n", "line 2"),
        (f"deviceId  lastSeen\ntruck 7  {TIME}\n", "line 2"),
        ('[{"deviceId": 7}]', "entry 1"),
        ('[{"deviceId": "a"},', "cut short"),
    ],
)
def test_a_list_that_may_have_been_changed_is_refused(content, cause):
    with pytest.raises(Problem, match=cause):
        read_ids(content.encode(), "it")
