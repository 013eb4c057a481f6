"""The life of two stacks through the real engine."""

import pickle
from base64 import b64decode

import pytest
from azure.identity import AzureCliCredential, ManagedIdentityCredential

from components.guard import GuardProvider
from ingest.services.azure import Azure
from tests.support.cloud import guid
from tests.support.rig import STACKS
from tests.support.stacks import environment, guard_refusals, phase, refusal

PRIMARY = ("--stack", "primary")


@pytest.fixture(scope="module")
def rig(snapshots):
    with snapshots.restore(code=False) as rig:
        yield rig


def test_a_misspelt_key_is_one_line_before_any_resource(rig):
    with rig.restoring():
        rig.pulumi("config", "set", "partitons", "4", *PRIMARY)
        errors = refusal(rig, "up", "--yes", "--skip-preview", *PRIMARY)
    assert "partitons: no such setting; did you mean partitions?" in errors


def test_deployed_stacks_are_paired_and_show_no_change(rig):
    assert phase(rig) == "normal"
    assert [rig.changes(stack) for stack in STACKS] == [{}, {}]


def test_outputs_lead_to_the_alias_and_the_documents_and_hold_no_secret(rig):
    outputs = rig.outputs("secondary")
    assert outputs["eventHubsHost"] == f"{environment(rig).primary.names.alias}.servicebus.windows.net"
    assert all(isinstance(value, str) and "key" not in value.lower() for value in outputs.values())
    account = rig.control.resources()[environment(rig).cosmos_account_id]
    assert account["properties"]["documentEndpoint"].startswith(outputs["cosmosEndpoint"])


def test_dynamic_providers_are_stored_by_paths_that_never_change(rig):
    stored = [each["inputs"]["__provider"] for each in rig.state("secondary") if "__provider" in each.get("inputs", {})]
    kinds = [type(pickle.loads(b64decode(provider))) for provider in stored]
    assert sorted(f"{kind.__module__}.{kind.__name__}" for kind in kinds) == [
        "components.code.CodeProvider",
        "components.failover.alias.AliasProvider",
        "components.guard.GuardProvider",
    ]
    assert max(map(len, stored)) < 200  # By reference, not by value.


def test_a_change_that_would_replace_data_is_refused_even_without_a_preview(rig):
    with rig.restoring():
        rig.configure(name="other", protectData=False)
        assert "name: cannot change from lastknown to other" in refusal(rig, "up", "-y", "-f", *PRIMARY)


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"partitions": 16}, "partitions"),
        ({"cosmosCapacity": "manual"}, "cosmosCapacity"),
        ({"primaryLocation": "westus3"}, "primaryLocation"),
        ({"secondaryLocation": "westus3"}, "secondaryLocation"),
        ({"secondaryLocation": ""}, "secondaryLocation"),
        ({"eventHubsTier": "Premium", "sasSenders": ["legacy"]}, "eventHubsTier"),
        ({"zoneRedundant": False}, "zoneRedundant"),
        ({"cosmosBackup": "periodic"}, "cosmosBackup"),
        ({"names": {"container": "things"}}, "names.container"),
        ({"existingResourceGroup": "rg-lastknown-{location}"}, "existingResourceGroup"),
        ({"sasSenders": ["legacy"]}, "sasSenders"),
    ],
)
def test_the_guard_names_each_edit_that_cannot_be_made(rig, settings, key):
    [reason] = guard_refusals(rig, **settings)
    assert reason.startswith(key)


@pytest.mark.parametrize("settings", [{"cosmosThroughput": 8000}, {"consumers": {"billing": []}}, {"batchSize": 10}])
def test_the_guard_lets_other_edits_through(rig, settings):
    assert not guard_refusals(rig, **settings)


@pytest.mark.own_sandbox
def test_destroy_refuses_while_data_is_protected_and_removes_everything_once_it_is_not(snapshots):
    with snapshots.restore(code=False) as rig:
        assert "protect" in refusal(rig, "destroy", "--yes", "--stack", "secondary")
        rig.configure(protectData=False)
        for stack in reversed(STACKS):
            rig.up(stack)
            rig.pulumi("destroy", "--stack", stack, "--yes", "--skip-preview")
        assert not rig.control.resources()


@pytest.mark.parametrize("words", ["not signed in", "access denied"])
def test_the_guard_refuses_a_first_deployment_without_the_sign_in_that_its_last_steps_need(rig, words, monkeypatch):
    monkeypatch.setenv("PATH", "")  # So that there is no `az` to ask.
    guard = GuardProvider()
    guard.azure = Azure(
        AzureCliCredential() if words == "not signed in" else ManagedIdentityCredential(client_id=guid())
    )
    [failure] = guard.check({}, {"facts": {}, "environment": environment(rig).to_json()}).failures
    assert words in failure.reason
