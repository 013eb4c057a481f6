import pytest

from benchmarks.soak import BLOWS, soak
from benchmarks.soak_messages import Doors
from tests.support.offline import at
from tests.support.snapshots import DOCUMENTED


def test_under_faults_in_both_regions_documents_match_the_model_and_each_broken_event_has_one_letter(snapshots):
    with snapshots.restore(code=False, **DOCUMENTED) as rig:
        result = soak(rig, events=1350, seed=1)

    assert result.passed, result
    assert set(result.blows) == set(BLOWS)
    assert result.rescued.keys() >= {"amqp-body", "map-property", "crash", "stale-checkpoint"}, result
    assert result.killed_compactions, result
    assert [name for name, count in result.bulk.items() if not count] == ["bulkMisrouted"], result
    assert min(result.broken, result.faults, result.conflicts, result.notifications.messages, result.readings) > 0, (
        result
    )


@pytest.mark.parametrize(
    ("told", "fault"),
    [([0, 2], "missing"), ([0, 1], "wrong_last_words"), ([0, 1, 2, 3], "invented"), ([1, 2], "unlike_the_model")],
)
def test_the_soak_notices_wrong_messages(told, fault):
    def message(n):
        data = {"field": "door", "value": n} | ({"previous": n - 1} if n else {})
        return {"subject": "a", "time": at(n).isoformat(), "stamp": str(n), "data": data}

    doors, documents = Doors(in_order={"a"}), {"a": {"state": {"door": 2}}}
    doors.readings["a"] = [(at(n), n) for n in range(3)]
    assert doors.judge(map(message, range(3)), documents).passed
    assert getattr(doors.judge(map(message, told), documents), fault)
