"""`lastknown drill`, each in an environment of its own."""

import re
import signal
import subprocess

import pytest

from components.config.stack_files import StackFiles
from ingest.services import endpoints
from tests.support.cloud import faults, put
from tests.support.rig import eventually
from tests.support.stacks import OPERATED, config_files, phase, probes

pytestmark = pytest.mark.own_sandbox
DIRECT_DRILL = ("drill", "--yes", "--drained", "--direct")


@pytest.fixture
def rig(snapshots):
    with snapshots.restore(**OPERATED) as rig:
        yield rig


@pytest.fixture
def environment(rig):
    return StackFiles(rig.project).environment("primary")


def test_a_drill_walks_the_cycle_through_pulumi_and_tells_lost_events_from_failed_sends(rig, environment, tmp_path):
    files, report = config_files(rig), tmp_path / "drill.html"
    refused = {"service": "amqp", "location": "centralus", "action": "status", "times": 10}
    dropped = {"service": "amqp", "location": "centralus", "action": "drop", "times": 3}
    with faults(rig, refused, dropped):
        result = rig.lastknown("drill", "--yes", "--drained", "--json", "--report", report, check=False)

    results = result.json()
    assert (result.returncode, results["lost"], results["failure"]) == (1, 3, None)
    lost = [(step["phase"], step["lost"]) for step in results["steps"]]
    assert lost == [("failed-over", 3), ("reprotected", 0), ("failed-back", 0), ("normal", 0)]
    assert results["sent"] >= 250
    assert all(step["sent"] >= 50 and step["freshAfterSeconds"] > 0 for step in results["steps"])
    assert results["failedSends"] >= 5
    assert results["steps"][0]["sendsFailedSeconds"] > 0
    assert (phase(rig), probes(environment), config_files(rig)) == ("normal", [], files)
    page = report.read_text()
    assert endpoints.management() in page
    assert '<rect class="lost"' in page
    assert not re.search(r"<script|<link|src=|url\(", page)


def test_a_drill_that_fails_says_how_to_go_on_and_removes_its_devices(rig, environment, tmp_path):
    put(f"{environment.primary.namespace_id}/eventhubs/<b>stray")
    result = rig.lastknown(*DIRECT_DRILL, "--report", tmp_path / "drill.html", check=False)

    assert result.returncode == 1
    assert "The phase is failed-over" in result.stderr
    assert "reprotected, then failed-back, then normal" in result.stderr
    assert "has the hub &lt;b&gt;stray" in (tmp_path / "drill.html").read_text()
    assert probes(environment) == []


def test_ctrl_c_ends_a_drill_tidily(rig, environment):
    stuck = {"service": "arm", "path": "/failover$", "action": "hang"}
    with faults(rig, stuck), rig.spawn("lastknown", *DIRECT_DRILL, stderr=subprocess.PIPE) as drill:
        eventually(lambda: rig.control.faults()[0]["hits"])
        assert probes(environment)
        drill.send_signal(signal.SIGINT)
        parting = drill.stderr.read()
    assert drill.returncode == 130
    assert parting.endswith("The drill has stopped. The phase is normal.\n")
    assert probes(environment) == []
