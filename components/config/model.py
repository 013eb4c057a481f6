"""Every setting of a stack, as one typed model. The docstrings become docs/configuration.md."""

import json
from dataclasses import replace
from ipaddress import IPv4Network
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from components.config.declarations import Pinned, Scope
from components.config.names import BY_COSMOS, BY_REGION, Names
from components.config.thresholds import AlertThresholds
from components.config.tiers import PREMIUM, SAS_RULES, STANDARD, Tier
from ingest.settings import INGEST_GROUP, TOOLS_GROUP, WATCH_SUBSCRIPTION, DottedPath, PayloadSettings, Role, Several

type Phase = Literal["normal", "failed-over", "reprotected", "failed-back", "maintenance"]
type Consistency = Literal["Eventual", "ConsistentPrefix", "Session", "BoundedStaleness", "Strong"]
type Backup = Literal["continuous", "periodic"]

# To Cosmos DB, 0.0.0.0 means all of Azure.
NOT_PUBLIC = ("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
MAX_REQUEST_UNITS = 1_000_000
MAX_BATCH_SIZE = 5000
# By an instance's memory, the megabytes that a batch may hold: so many of the largest events. See benchmarks/README.md.
BATCH_MB = {512: 10, 2048: 100, 4096: 300}


def letters_and_digits(text: object) -> str:
    return "".join(filter(str.isalnum, str(text))).lower()


def _given_group(environment: Any) -> str:
    return environment.here.names.resource_group if environment.config.existing_resource_group else ""


def _partitions_obstacle(deployed: str, config: "Config") -> str | None:
    possible = config.tier.adds_partitions and config.partitions > int(deployed)
    return None if possible else "only Premium adds partitions and no tier removes any"


def _text(value: object) -> object:
    """YAML reads `1234` and `true` as a number and a boolean."""
    return json.dumps(value) if isinstance(value, int | float) else value


def _number(value: object) -> object:
    return int(value) if isinstance(value, str) and value.strip().isdecimal() else value


def _public_range(text: str) -> str:
    """As all the firewalls take it: Storage's takes no /32 or /31."""
    try:
        addresses = IPv4Network(text)
    except ValueError:
        raise ValueError("should be an IPv4 address, or a range from its first address, as 203.0.113.0/24") from None
    if any(addresses.overlaps(IPv4Network(reserved)) for reserved in NOT_PUBLIC):
        raise ValueError("should hold public addresses only; a private network needs endpoints of its own")
    if addresses.prefixlen == 31:
        raise ValueError("should be listed as its two addresses, since Storage takes no /31")
    return str(addresses).removesuffix("/32")


# The portal shows "East US 2" for eastus2.
type Location = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9]{2,17}$"), BeforeValidator(letters_and_digits)]
type Principals = Several[Annotated[UUID, BeforeValidator(lambda value: str(value).strip())]]
type EntityName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9]([A-Za-z0-9._-]{0,48}[A-Za-z0-9])?$")]
type WatchedField = Annotated[DottedPath, Field(max_length=200)]
type TagName = Annotated[str, StringConstraints(pattern=r"^[^<>%&\\?/]+$", max_length=128)]
type TagValue = Annotated[str, StringConstraints(max_length=256), BeforeValidator(_text)]


def _resource_id(kind: str) -> StringConstraints:
    return StringConstraints(pattern=rf"(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/{kind}/[^/]+$")


type SubnetId = Annotated[str, _resource_id("Microsoft.Network/virtualNetworks/[^/]+/subnets")]
type ZoneId = Annotated[str, _resource_id("Microsoft.Network/privateDnsZones")]
type PublicRange = Annotated[str, AfterValidator(_public_range)]

# A paired standby takes no new firewall rule, and a pair must not be without an endpoint on either side.
_UNPAIRED = Pinned("namespace", "unpaired", implied="")
# The primary stack closes Cosmos DB, which shuts out the secondary's function until its own stack follows.
_NETWORK = Pinned("namespace", "unpaired, on primary", implied="public")
_BY_SECONDARY = replace(BY_REGION, stack="secondary")
_ANY_KEYS = Pinned("namespace", "unpaired", aspect="whether there are any", value=lambda e: bool(e.config.sas_senders))
_STANDBY_ZONES = replace(
    BY_COSMOS, aspect="in the secondary stack", value=lambda e: e.secondary and e.secondary.config.zone_redundant
)


class Config(PayloadSettings):
    model_config = ConfigDict(validate_by_name=False, str_strip_whitespace=True, hide_input_in_errors=True)

    name: Annotated[str, BY_REGION] = Field(pattern=r"^[a-z][a-z0-9-]{0,18}[a-z0-9]$")
    """Names the environment and, through it, every resource: 2 to 20 lower-case letters, digits and hyphens."""
    role: Annotated[Role, BY_REGION]
    """Which region this stack is."""
    primary_location: Annotated[Location, Scope.AGREED, replace(BY_REGION, stack="primary")]
    """The region that takes events in normal times."""
    secondary_location: Annotated[Location | None, Scope.AGREED, _BY_SECONDARY, BY_COSMOS] = None
    """The standby region. Empty for an environment with one region."""
    tags: dict[TagName, TagValue] = Field({}, max_length=45)
    """Put on every resource. Azure keeps a namespace's tags as they were when it was created."""
    names: Names = Field(default_factory=Names)
    """Replaces derived names. `{name}`, `{role}` and `{location}` in a value are filled in."""
    existing_resource_group: Annotated[str | None, replace(BY_REGION, value=_given_group)] = None
    """Deploy into this resource group, which is never deleted. Takes the same placeholders as `names`."""
    protect_data: bool = True
    """Makes Pulumi refuse to delete or replace anything that holds data."""
    zone_redundant: Annotated[bool, Pinned("host_storage"), _STANDBY_ZONES] = True
    """Spreads this region's Cosmos DB replica, host storage and history over availability zones."""

    senders: Principals = ()
    """Object ids that may send events."""
    readers: Annotated[Principals, Scope.PRIMARY] = ()
    """Object ids that may read device documents and history."""
    operators: Principals = ()
    """Object ids that may run every command, and take failover steps."""
    consumers: Annotated[dict[EntityName, Principals], Scope.PRIMARY, Pinned("namespace", "on primary")] = Field({})
    """Other teams' consumer groups, each with the object ids that read it."""
    sas_senders: Annotated[Several[EntityName], Scope.PRIMARY, _ANY_KEYS, Pinned("namespace", "on primary")] = ()
    """Producers that take only a connection string: one Send-only rule for each name."""

    phase: Annotated[Phase | None, Scope.SECONDARY] = None
    """The phase that this update steps into. Unset, an update starts no step."""
    drained_consumers: Annotated[Several[str], Scope.SECONDARY] = ()
    """Your word, for one re-protection, that these `consumers` have read all of the standby's events."""
    reprotect_quiet_seconds: Annotated[int, Scope.SECONDARY] = Field(10, ge=1, le=3600)
    """How long the old hub must be idle before re-protection. Raise it if some producers send less often."""
    reprotect_drain_seconds: Annotated[int, Scope.SECONDARY] = Field(90, ge=1, le=86_400)
    """How long re-protection waits for the old hub's last events to be read, before it refuses."""

    event_hubs_tier: Annotated[Literal["Standard", "Premium"], Scope.AGREED, Pinned("namespace")] = "Standard"
    """The tier of both namespaces."""
    throughput_units: Annotated[int, Pinned("namespace", "unpaired")] = Field(1, ge=1, le=max(STANDARD.units))
    """What the namespace starts with; on Premium, its processing units. Size each region for the whole load."""
    max_throughput_units: Annotated[int, Pinned("namespace", "unpaired")] = Field(10, ge=1, le=max(STANDARD.units))
    """The ceiling of auto-inflate, on Standard."""
    partitions: Annotated[int, Scope.PRIMARY, Pinned("hub", "on primary", obstacle=_partitions_obstacle)] = Field(
        8, ge=1, le=PREMIUM.partitions
    )
    """The hub's partitions, each read by one instance at a time. Only Premium can add some later."""

    cosmos_capacity: Annotated[Literal["autoscale", "manual", "serverless"], Scope.PRIMARY, BY_COSMOS] = "autoscale"
    """How Cosmos DB is billed. Serverless has one region."""
    cosmos_throughput: Annotated[int, Scope.PRIMARY] = Field(4000, ge=400, le=MAX_REQUEST_UNITS, multiple_of=100)
    """RU/s: the ceiling with autoscale, the fixed amount with manual."""
    multi_region_writes: Annotated[bool, Scope.PRIMARY] = True
    """Both regions take writes. Off, there is one write region, with automatic failover."""
    cosmos_consistency: Annotated[Consistency, Scope.PRIMARY] = "Session"
    """The account's default consistency."""
    cosmos_backup: Annotated[Backup, Scope.PRIMARY, replace(BY_COSMOS, free_to="continuous")] = "continuous"
    """Continuous restores to any second of the last 7 days; periodic keeps a copy every 4 hours for 48."""
    indexed_paths: Annotated[Several[DottedPath], Scope.PRIMARY] = ()
    """Fields of `state` to index for queries, such as `battery` or `position.latitude`. Each makes writes dearer."""
    change_feed_leases: Annotated[bool, Scope.PRIMARY] = False
    """Creates a lease container that `readers` may write, for reading the change feed."""

    max_delay_seconds: int = Field(1, ge=0, le=600)
    """How long the trigger waits for a full batch. Longer folds more events into each write."""
    instance_memory_mb: Annotated[Literal[512, 2048, 4096], BeforeValidator(_number)] = 2048
    """The size of a function instance."""
    batch_size: int = Field(1000, ge=1, le=MAX_BATCH_SIZE)
    """The most events in one batch. Lower it if [large events](run.md#batches-and-delay) exhaust the memory."""
    prefetch_count: int | None = Field(None, ge=1, le=MAX_BATCH_SIZE)
    """The events that the trigger [reads ahead](run.md#batches-and-delay). Unset, 50 on an instance of 2,048 MB."""
    always_ready_instances: int = Field(0, ge=0, le=32)
    """Instances kept running, and billed, so that the first event after a lull meets no cold start."""
    function_zone_redundant: bool = False
    """Spreads the function over availability zones, which bills at least two always-ready instances."""
    protobuf_schema: str | None = None
    """A `.proto` file, relative to the project. Set, bodies are protobuf instead of JSON."""
    dead_letter_retention_days: int | None = Field(None, ge=1, le=36_500)
    """Deletes dead letters at this age. Unset, they are kept."""

    watched_fields: Annotated[Several[WatchedField], Scope.PRIMARY] = Field((), max_length=16)
    """Fields of `state` whose changes are sent to Service Bus, such as `door` or `fridge.tooWarm`. At most 16."""
    silent_after_minutes: Annotated[int | None, Scope.PRIMARY] = Field(None, ge=2, le=43_200)
    """Sends a message when a device has not been heard for this long, and another when it is back."""
    subscribers: Annotated[dict[EntityName, Principals], Scope.PRIMARY] = Field({})
    """The systems that get those messages: a subscription for each name, with the object ids that read it."""
    service_bus_tier: Annotated[Literal["Standard", "Premium"], Scope.PRIMARY, Pinned("service_bus")] = "Standard"
    """The tier of both Service Bus namespaces. Premium has one messaging unit."""

    history_days: Annotated[int | None, Scope.PRIMARY] = Field(None, ge=1, le=36_500)
    """Keeps every reading for this long, as Parquet files. Lowering it deletes readings. Unset, there is no history."""

    network: Annotated[Literal["public", "private"], Scope.PRIMARY, _NETWORK] = "public"
    """Private gives every data service a private endpoint, and closes its public one. See [network](network.md)."""
    allowed_ips: Annotated[Several[PublicRange], Scope.PRIMARY, _UNPAIRED] = Field((), max_length=128)
    """Public addresses or ranges that still reach every data service of a private network. At most 128."""
    trusted_services: Annotated[bool, Scope.PRIMARY, replace(_UNPAIRED, implied="false")] = False
    """Lets Azure's trusted services, such as IoT Hub, through to the Event Hubs of a private network."""
    function_subnet_id: Annotated[SubnetId | None, _UNPAIRED] = None
    """An existing subnet for this region's function. Unset, the region gets a virtual network of its own."""
    endpoint_subnet_id: Annotated[SubnetId | None, _UNPAIRED] = None
    """An existing subnet for this region's private endpoints. Set it together with `functionSubnetId`."""
    private_dns: Annotated[Literal["own", "given", "policy"], replace(_UNPAIRED, implied="own")] = "own"
    """Whether the endpoints' DNS zones are created, given in `privateDnsZoneIds`, or attached by Azure Policy."""
    private_dns_zone_ids: Annotated[Several[ZoneId], _UNPAIRED] = ()
    """Existing `privatelink` zones for this region's endpoints. With `policy`, those that it is not to choose."""

    existing_workspace_id: Annotated[str, _resource_id("Microsoft.OperationalInsights/workspaces")] | None = None
    """Log to this Log Analytics workspace, which is never deleted."""
    log_retention_days: int = Field(30, ge=30, le=730)
    """How long the region's own workspace keeps logs."""
    alert_emails: Several[Annotated[str, StringConstraints(pattern=r"^[^@\s]+@[^@\s]+\.[^@\s]+$")]] = ()
    """Addresses that alerts are sent to."""
    alert_webhooks: Several[Annotated[str, StringConstraints(pattern=r"^https://\S+$")]] = ()
    """URLs that alerts are posted to. Set them with `--secret`."""
    alert_action_group_id: Annotated[str, _resource_id("Microsoft.Insights/actionGroups")] | None = None
    """An existing action group that alerts also go to."""
    alert_thresholds: AlertThresholds = Field(default_factory=AlertThresholds)
    """When each alert fires. [Alerts](alerts.md) names the keys."""

    @property
    def location(self) -> str:
        return (
            self.secondary_location if self.role == "secondary" and self.secondary_location else self.primary_location
        )

    @property
    def tier(self) -> Tier:
        return STANDARD if self.event_hubs_tier == "Standard" else PREMIUM

    @property
    def writes_in_both_regions(self) -> bool:
        return self.multi_region_writes and self.secondary_location is not None

    @property
    def is_private(self) -> bool:
        return self.network == "private"

    @property
    def notifies(self) -> bool:
        return bool(self.watched_fields or self.silent_after_minutes)

    @property
    def consumer_groups(self) -> tuple[str, ...]:
        return (INGEST_GROUP, TOOLS_GROUP, *self.consumers)

    @property
    def prefetch(self) -> int:
        """Nothing bounds a batch in bytes. But one of large events is about twice this, which then fits an instance."""
        return self.prefetch_count or min(self.batch_size, BATCH_MB[self.instance_memory_mb] // 2)

    @property
    def batch_event_kb(self) -> int:
        """The mean size of event at which a full batch still fits an instance."""
        return BATCH_MB[self.instance_memory_mb] * 1000 // self.batch_size

    @property
    def payload(self) -> PayloadSettings:
        """Only what was set, since a default is a guess that the function counts."""
        return PayloadSettings(**self.model_dump(include=set(PayloadSettings.model_fields), exclude_unset=True))

    @model_validator(mode="after")
    def _possible(self) -> Self:
        two_regions = self.secondary_location is not None
        tier, room = self.tier, self.tier.consumer_groups - len(("$Default", INGEST_GROUP, TOOLS_GROUP))
        or_premium = ", or set eventHubsTier to Premium" * (tier is STANDARD)
        too_many = len(self.consumers) > room
        groups = [group.lower() for group in self.consumer_groups]
        impossible = {
            "secondaryLocation: it is the same region as primaryLocation; choose another, or empty it for one region": (
                self.secondary_location == self.primary_location
            ),
            "secondaryLocation: a stack whose role is secondary needs one; set it": (
                self.role == "secondary" and not two_regions
            ),
            "cosmosCapacity: serverless has one region; use autoscale or manual, or empty secondaryLocation": (
                self.cosmos_capacity == "serverless" and two_regions
            ),
            "cosmosConsistency: Strong excludes multi-region writes; use Session, or set multiRegionWrites to false": (
                self.cosmos_consistency == "Strong" and self.writes_in_both_regions
            ),
            "cosmosThroughput: autoscale goes in steps of 1000; round it up": (
                self.cosmos_capacity == "autoscale" and self.cosmos_throughput % 1000 != 0
            ),
            f"partitions: {self.event_hubs_tier} allows {tier.partitions}; lower it{or_premium}": (
                self.partitions > tier.partitions
            ),
            "maxThroughputUnits: it is below throughputUnits; raise it": (
                tier.auto_inflates and self.max_throughput_units < self.throughput_units
            ),
            f"throughputUnits: on Premium, use one of {', '.join(map(str, PREMIUM.units))}": (
                self.throughput_units not in tier.units
            ),
            f"consumers: give each group a name of its own; {INGEST_GROUP} and {TOOLS_GROUP} are taken": (
                len(set(groups)) < len(groups)
            ),
            f"consumers: {self.event_hubs_tier} has room for {room}; remove some{or_premium}": too_many,
            f"sasSenders: a namespace has room for {SAS_RULES}, each named once; let producers share a rule": (
                len(self.sas_senders) > min(SAS_RULES, len({name.lower() for name in self.sas_senders}))
            ),
            "subscribers: they would get nothing; set watchedFields or silentAfterMinutes, or remove them": (
                bool(self.subscribers) and not self.notifies
            ),
            f"subscribers: give each a name of its own; {WATCH_SUBSCRIPTION} is taken": (
                len({name.lower() for name in (WATCH_SUBSCRIPTION, *self.subscribers)}) <= len(self.subscribers)
            ),
            "functionZoneRedundant: it needs zone-redundant host storage; set zoneRedundant to true": (
                self.function_zone_redundant and not self.zone_redundant
            ),
            "protobufSchema and protobufMessage: set both, or neither": (
                (self.protobuf_schema is None) != (self.protobuf_message is None)
            ),
            "names.resourceGroup: existingResourceGroup names the group already; remove one": (
                bool(self.existing_resource_group and self.names.resource_group)
            ),
            "phase: only the secondary stack takes steps; remove it here, and set it there": (
                self.phase is not None and self.role != "secondary"
            ),
        }
        for fix, applies in impossible.items():
            if applies:
                raise ValueError(fix)
        return self
