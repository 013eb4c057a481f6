// Azurite, inside this process: the gateway hands it requests directly. Loading it takes a second, so that waits for the first.
import { randomBytes } from "node:crypto";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { STORAGE } from "./resources.mjs";
import { indexBy } from "./table.mjs";
import { load, news } from "./world.mjs";

const part = (path) => load(`azurite/dist/src/${path}.js`).default;
const context = () => ({ contextId: "arm", contextID: "arm", startTime: new Date() });

/** The gateway has already checked that the account exists. Nobody ever learns its key. */
const key1 = randomBytes(32);
const accounts = { getAccount: (name) => ({ name, key1 }) };

/** Azurite's telemetry is never turned on here, and loading it would take a third of Azurite's start. */
load.cache[load.resolve("azurite/dist/src/common/Telemetry.js")] = /** @type {any} */ ({ loaded: true, exports: { AzuriteTelemetryClient: { TraceRequest() {} } } });

async function start(service, { title: Service, speedUp }) {
  const logger = part("common/Logger");
  const metadata = new (part(`${service}/persistence/Loki${Service}MetadataStore`))(service, true);
  const extentMetadata = new (part("common/persistence/LokiExtentMetadataStore"))(`${service}-extents`, true);
  const { default: ExtentStore, SharedChunkStore } = load("azurite/dist/src/common/persistence/MemoryExtentStore.js");
  const StorageError = part(`${service}/errors/StorageError`);
  const extents = new ExtentStore(service, SharedChunkStore, extentMetadata, logger, (...details) => new StorageError(...details));
  for (const store of [metadata, extentMetadata, extents]) await store.init();
  indexBy(extentMetadata, extentMetadata.EXTENTS_COLLECTION, "id");
  speedUp(metadata);
  if (service === "blob") acceptAnyBoundary();
  const { BASIC } = load("azurite/dist/src/common/models.js").OAuthLevel;
  // No access log; not loose (blob only); skip the API version check; accept bearer tokens.
  const options = [false, undefined, ...(service === "blob" ? [false] : []), true, BASIC];
  const factory = new (part(`${service}/${Service}RequestListenerFactory`))(metadata, extents, accounts, ...options);
  return { metadata, listener: factory.createRequestListener() };
}

/** Azurite cuts a batch's boundary at its first `=`, and that of the asynchronous Python SDK begins with fifteen. */
function acceptAnyBoundary() {
  const { prototype } = part("blob/handlers/ContainerHandler");
  const { submitBatch } = prototype;
  prototype.submitBatch = async function (body, length, type, options, context) {
    const renamed = (await text(body)).replaceAll(type.split("boundary=")[1], "batch");
    context.request.getHeaders()["content-type"] = "multipart/mixed; boundary=batch";
    return submitBatch.call(this, new PassThrough().end(renamed), length, type, options, context);
  };
}

const SERVICES = {
  blob: {
    title: "Blob",
    type: `${STORAGE}/blobservices/containers`,
    pending: /** @type {Function[]} */ ([]),
    all: (store) => store.db.getCollection(store.CONTAINERS_COLLECTION),
    speedUp: (store) => indexBy(store, store.BLOBS_COLLECTION, "name"),
    saved(store, accountName, name) {
      const properties = { etag: '"0x1"', lastModified: new Date(), leaseStatus: "unlocked", leaseState: "available" };
      return store.createContainer(context(), { accountName, name, properties });
    },
    removed: (store, account, name) => store.deleteContainer(context(), account, name),
  },
  queue: {
    title: "Queue",
    type: `${STORAGE}/queueservices/queues`,
    pending: /** @type {Function[]} */ ([]),
    all: (store) => store.db.getCollection(store.QUEUES_COLLECTION),
    // It would scan the queue on every call, and no rehearsal lasts a message's seven days.
    speedUp: (store) => (store.clearExpiredMessages = () => {}),
    saved: (store, accountName, name) => store.createQueue({ accountName, name }, context()),
    removed: (store, account, name) => store.deleteQueue(account, name, context()),
  },
};

// Containers and queues follow what ARM declares, and those that clients made go with their account.
for (const service of Object.values(SERVICES)) {
  for (const change of ["saved", "removed"]) {
    news.on(change, ({ type, key, name }) => {
      if (type === service.type) service.pending.push((store) => service[change](store, key.split("/").at(-5), name));
    });
  }
  const empty = (store, accountName) => Promise.all(service.all(store).find({ accountName }).map(({ name }) => service.removed(store, accountName, name)));
  news.on("removed", ({ type, name }) => type === STORAGE && service.pending.push((store) => empty(store, name)));
}

async function catchUp(service, previous) {
  const started = await previous;
  // A container that is already there, or already gone, is what was asked for.
  for (const apply of service.pending.splice(0)) await apply(started.metadata).catch(() => {});
  return started;
}

export async function handOver(name, request, response) {
  const service = SERVICES[name];
  service.ready = catchUp(service, service.ready ?? start(name, service));
  (await service.ready).listener(request, response);
}
