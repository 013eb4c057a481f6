"""A private network through the real engine: our own, a landing zone's, and one that comes to a live deployment."""

import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest
import requests
from azure.core.exceptions import AzureError
from azure.eventhub import EventData, EventHubProducerClient

from components.access import SHUT_OUT
from components.config.facts import facts
from components.config.stack_files import StackFiles
from components.guard import GuardProvider
from components.network import policy
from components.network.obstacles import refuse_unfit_network
from components.release.edits import refuse_impossible_edits
from ingest.errors import Problem
from ingest.services import endpoints
from ingest.services.azure import Azure
from ingest.services.history import History
from lastknown.sandbox import OUTSIDE_ADDRESS
from tests.support.cloud import CENTRAL, EAST, arm, credential, guid, outage, put
from tests.support.networks import calling_from, clients_network, endpoint, group, landing_zone, network, subnets
from tests.support.region import Region
from tests.support.rig import STACKS, Rig, eventually
from tests.support.snapshots import QUICK
from tests.support.stacks import environment, guard_refusals, unchanged, walk, writes

pytestmark = pytest.mark.own_sandbox
EVERYTHING = {"historyDays": 7, "watchedFields": ["door"], "serviceBusTier": "Premium"}


@pytest.fixture
def rig():
    with Rig.start() as rig, rig.active():
        rig.configure(**QUICK)
        yield rig


def primary_erasures_from(secondary):
    """As the secondary's function reads them."""

    async def read(clients):
        account = clients.settings.history.peer_storage
        async with History(account, secondary.azure.async_credential) as history:
            return await history.erasures.exists(retry_total=0)

    return secondary.run(read)


def test_our_own_network_carries_a_drill_from_inside_and_a_failover_from_outside(rig, tmp_path):
    rig.configure(network="private", **EVERYTHING)
    with calling_from(rig, OUTSIDE_ADDRESS):  # As a hosted build agent.
        rig.deploy()
    primary, secondary = (Region(rig, stack) for stack in STACKS)
    operators = clients_network(link for stack in STACKS for link in rig.outputs(stack)["privateLinks"].values())
    rig.control.surroundings(caller=operators)

    drill = rig.lastknown("drill", "--yes", "--direct", "--json", "--report", tmp_path / "drill.html").json()
    assert (len(drill["steps"]), drill["lost"]) == (4, 0)
    assert primary_erasures_from(secondary)
    primary.send({"deviceId": "a", "v": 1}, b"broken")
    eventually(lambda: primary.letters() and primary.notices())
    assert rig.lastknown("history", "a", "--json").json()

    with calling_from(rig, OUTSIDE_ADDRESS):
        for command in (
            "send",
            "check",
            "device a",
            "history a",
            "dead-letters list",
            "watch --timeout 60",
            "drill -y",
        ):
            refused = rig.lastknown(*command.split(), stdin='{"deviceId": "a", "v": 2}', check=False)
            assert (refused.returncode, refused.stderr) == (1, f"lastknown: {SHUT_OUT}\n"), command
        status = rig.lastknown("status", check=False).stdout
        assert SHUT_OUT in status
        assert "Phase normal" in status
        assert "centralus could take over now, as far as can be seen from outside" in status

    with outage(rig, primary.location):
        with calling_from(rig, OUTSIDE_ADDRESS), writes(rig) as written:
            rig.lastknown("failover", "--yes")
        assert [each["path"] for each in written] == [f"{environment(rig).secondary.alias_id}/failover"]
        rig.lastknown("send", stdin='{"deviceId": "b", "v": 1}')
        assert eventually(lambda: secondary.state("b")) == {"v": 1}
    with calling_from(rig, OUTSIDE_ADDRESS), unchanged(rig):
        assert rig.lastknown("failover", "--to", "reprotected", "--yes", check=False).stderr.endswith(f"{SHUT_OUT}\n")

    # A function has no way in but its endpoints.
    side = environment(rig).secondary
    assert arm(
        "DELETE", side.resource_id("Network/privateEndpoints", f"{side.names.endpoint_prefix}-primary-history-blob")
    ).ok
    with pytest.raises(AzureError):
        primary_erasures_from(secondary)


def test_a_landing_zone_attaches_dns_by_policy_and_nothing_drifts(rig, monkeypatch):
    operators = landing_zone(rig)
    rig.configure(historyDays=7)
    rig.control.surroundings(caller=OUTSIDE_ADDRESS)
    rig.deploy()
    groups = {name.rpartition("/")[2] for name in rig.control.resources() if "/privateDnsZoneGroups/" in name}
    assert groups == {"deployedByPolicy", "default"}
    assert "No drift" in rig.lastknown("drift").stdout
    [waited] = (each["inputs"] for each in rig.state("primary") if each["type"].endswith(":PolicyDns"))
    assert b"components.network.policy" in base64.b64decode(waited["__provider"]), "Pulumi's state holds this path"

    rig.control.surroundings(caller=operators, dnsPolicyGroup="")
    primary, secondary = (Region(rig, stack) for stack in STACKS)
    rig.lastknown("check")
    assert primary_erasures_from(secondary)
    for lost in (primary, secondary):
        # The read-only copies' endpoints are in the other region.
        with outage(rig, lost.location):
            for account, service in (
                ("dead_letter_storage", "blob"),
                ("dead_letter_storage", "queue"),
                ("history_storage", "blob"),
            ):
                name = getattr(environment(rig).region(lost.stack).names, account)
                assert requests.get(endpoints.storage(f"{name}-secondary", service), timeout=30).status_code == 401

    # A producer's network with an endpoint to one region only.
    lonely = endpoint(network(EAST), environment(rig).primary.namespace_id, "namespace", EAST)
    [obstacle] = rig.lastknown("status", "--json", check=False).json()["standby"]["obstacles"]
    assert obstacle.startswith("its namespace has 1 of the active one's 2 private endpoints")
    monkeypatch.setattr(policy, "PATIENCE_SECONDS", 0)
    with pytest.raises(Problem, match="no policy has attached a DNS zone to"):
        policy.PolicyDnsProvider().apply(waited | {"endpoints": [*waited["endpoints"], lonely]})


@contextmanager
def producing(rig):
    """Gives the numbers of the events that the alias has accepted. Each is a field of one device."""
    accepted, over, whole = [], threading.Event(), environment(rig)
    options = endpoints.event_hubs_options()
    producer = EventHubProducerClient(whole.producer_host, whole.primary.names.hub, credential(), **options)

    def produce():
        for number in count():
            if over.wait(0.25):
                return
            producer.send_event(EventData(json.dumps({"deviceId": "live", f"n{number}": number})))
            accepted.append(number)

    with producer, ThreadPoolExecutor() as threads:
        running = threads.submit(produce)
        try:
            yield accepted
        finally:
            over.set()
        running.result()


def test_a_live_deployment_is_made_private_in_maintenance_and_loses_no_event(snapshots):
    private = {"network": "private", "allowedIps": [OUTSIDE_ADDRESS]}
    with snapshots.restore() as rig, calling_from(rig, OUTSIDE_ADDRESS):
        for stack in STACKS:
            [reason] = guard_refusals(rig, stack, **private)
            assert reason.startswith("network: cannot change from public to private while the namespaces are paired")
        with producing(rig) as accepted:
            # An edit that is not deployed yet is in the way of no step.
            rig.configure(**private)
            rig.lastknown("failover", "--to", "maintenance", "--yes")
            with pytest.raises(Problem, match="first endpoint shuts out all who have none"):
                GuardProvider().apply({"environment": environment(rig).to_json()})
            before = len(accepted)
            rig.up("primary")
            assert len(accepted) > before
            with unchanged(rig):
                early = rig.lastknown("failover", "--to", "normal", "--yes", check=False)
            assert "has none, so Azure would not pair them" in early.stderr
            rig.up("secondary")
            walk(rig, "normal")
        primary = Region(rig, "primary")
        eventually(lambda: primary.state("live") == {f"n{number}": number for number in accepted})
        assert rig.lastknown("status", "--json").json()["standby"]["ready"]
        with calling_from(rig, "198.51.100.1"):
            for command in ("send", "device live", "dead-letters list"):
                assert (
                    SHUT_OUT in rig.lastknown(*command.split(), stdin='{"deviceId": "a", "v": 1}', check=False).stderr
                )
        [reason] = guard_refusals(rig, allowedIps=["198.51.100.1"])
        assert "while the namespaces are paired" in reason

        firewall = f"{environment(rig).primary.namespace_id}/networkRuleSets/default"
        put(firewall, {"defaultAction": "Deny", "ipRules": [{"ipMask": "203.0.113.0/24"}]})
        [obstacle] = rig.lastknown("status", "--json", check=False).json()["standby"]["obstacles"]
        assert obstacle.startswith("its firewall shuts out 203.0.113.0/24")

        public = {"network": None, "allowedIps": None}
        walk(rig, "maintenance")
        [reason] = guard_refusals(rig, **public)
        side = environment(rig).primary
        opened = {
            "namespace": None,
            "cosmos_account": {"ipRules": []},
            "function_app": {"virtualNetworkSubnetId": None},
        }
        assert all(getattr(side.names, field) in reason for field in opened)
        put(firewall, {"defaultAction": "Allow"})
        for field in ("cosmos_account", "function_app"):
            assert arm("PATCH", side.id_of(field), {"properties": opened[field]}).ok
        assert guard_refusals(rig, **public) == []


def test_the_network_changes_neither_while_the_secondary_takes_the_events_nor_with_the_regions(snapshots):
    with snapshots.restore(code=False) as rig:
        [reason] = guard_refusals(rig, maxThroughputUnits=4, partitions=1)
        assert reason.startswith("partitions: cannot change")  # No phase would allow it, so it comes first.

        walk(rig, "failed-over")
        [reason] = guard_refusals(rig, network="private")
        assert "network: cannot change from public to private while the alias points to secondary" in reason

        walk(rig, "reprotected", "failed-back")
        one_region = facts(StackFiles(rig.project).environment("primary"))
        del one_region["secondaryLocation"]
        rig.configure(network="private")
        with pytest.raises(Problem, match="cannot change its regions and its firewall in one update"):
            refuse_impossible_edits(Azure(), one_region, StackFiles(rig.project).environment("primary"))


def test_subnets_that_cannot_work_are_refused_at_preview(rig, capsys):
    def security_group(*rules):
        common = {"direction": "Outbound", "protocol": "*", "sourceAddressPrefix": "*", "destinationPortRange": "*"}
        listed = [
            {
                "name": access,
                "properties": common | {"priority": rank, "access": access, "destinationAddressPrefix": to},
            }
            for rank, (access, to) in enumerate(rules)
        ]
        made = put(f"{group()}/providers/Microsoft.Network/networkSecurityGroups/n", {"securityRules": listed[::-1]})
        return subnets(network(EAST, networkSecurityGroup={"id": made["id"]}))

    def refusals(given):
        rig.configure("primary", network="private", **given)
        edited = StackFiles(rig.project).environment("primary")
        news = {"facts": json.loads(json.dumps(facts(edited))), "environment": edited.to_json()}
        return [failure.reason for failure in GuardProvider().check({}, news).failures]

    good, closed = subnets(network(EAST)), ("Deny", "Internet")
    elsewhere = f"/subscriptions/{guid()}/{good['endpointSubnetId'].split('/', 3)[3]}"
    for given, reason in (
        (good | {"endpointSubnetId": good["endpointSubnetId"] + "x"}, "endpointSubnetId: there is no subnet"),
        (good | {"endpointSubnetId": elsewhere}, "endpointSubnetId: an endpoint must be in its network's subscription"),
        (subnets(network(CENTRAL)), "functionSubnetId: the subnet is in centralus; give this stack one in eastus2"),
        (subnets(network(EAST, delegations=[])), "functionSubnetId: the subnet must be delegated"),
        (subnets(network(EAST, addressPrefix="10.1.0.0/28")), "functionSubnetId: the subnet is too small"),
        (good | {"endpointSubnetId": subnets(network(EAST))["functionSubnetId"]}, "endpointSubnetId: a delegated"),
        (security_group(("Allow", "10.0.0.0/8"), ("Allow", "Storage"), closed), "functionSubnetId: the rule Deny"),
    ):
        [refusal] = refusals(given)
        assert refusal.startswith(reason)
    for given in (good, security_group(("Allow", "Internet"), closed), security_group(("Allow", "8.0.0.0/8"), closed)):
        assert refusals(given) == []
    refuse_unfit_network(Azure(credential(guid())), environment(rig).primary)
    assert "you may not read all of their network" in capsys.readouterr().out
