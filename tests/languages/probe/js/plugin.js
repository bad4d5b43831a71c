import * as host from "epilogue:plugin/http@0.1.0";

import { Api, ConfigError, Connection, Stalled } from "./sdk/epilogue/index.js";
import { cel, done, inventoryOf, log, plugin, send, sql, unexpected, wait } from "./sdk/epilogue/index.js";

/** @import { Outcome, Target } from "./sdk/epilogue/index.js" */
/** @typedef {{ action: string, urls?: string[] }} Config */

/**
 * @param {typeof send} transport
 * @param {string[]} urls
 */
async function post(transport, urls = []) {
  let [size, header] = [0, ""];
  for (const url of urls) {
    const headers = { "X-Probe": "ping", "Content-Type": "application/json" };
    const response = await transport(url, { method: "POST", headers, body: JSON.stringify({ text: "snow ☃" }) });
    if (!response.ok) throw await unexpected(`POST ${url}`, response);
    size += (await response.arrayBuffer()).byteLength;
    header = response.headers.get("x-reply") ?? "";
  }
  return done(`${size} bytes, ${header}`);
}

/** @type {Record<string, (target: Target, config: Config) => Outcome | Promise<Outcome>>} */
const actions = {
  introduce(target) {
    const names = `${target.apiVersion} ${target.kind} ${target.namespace}/${target.name} ${target.uid}`;
    return done(`${names} ${target.object().spec.type} by ${target.rule} ${target.cause} ${target.attempt}`);
  },

  resume(target) {
    const saved = target.checkpoint();
    const count = Number(saved?.value ?? 0);
    target.saveCheckpoint(count + 1);
    return wait(3000, `attempt ${target.attempt} found ${count}, ${saved?.restored ? "restored" : "held"}`);
  },

  sweep(target) {
    const maps = new Api("v1", "ConfigMap", target.namespace);
    let count = 0;
    for (const { metadata } of maps.list({ labelSelector: "owner=web", fieldSelector: "metadata.name!=spared" })) {
      maps.delete(metadata.name, metadata.uid);
      count += 1;
    }
    return done(`deleted ${count}`);
  },

  write(target) {
    const jobs = new Api("batch/v1", "Job", target.namespace);
    if (!jobs.get("note", { metadataOnly: true })) {
      const pod = { restartPolicy: "Never", containers: [{ name: "a", image: "a" }] };
      jobs.create({ metadata: { name: "note" }, spec: { template: { spec: pod } } });
    }
    jobs.patch("note", [{ op: "add", path: "/metadata/labels", value: { step: "one" } }]);
    jobs.patch("note", { status: { active: 1 } }, { subresource: "status" });
    const job = jobs.get("note");
    if (!job) throw new Stalled("no Job");
    jobs.delete("note", job.metadata.uid, { propagationPolicy: "Foreground" });
    jobs.delete("note", job.metadata.uid);
    return done(`step ${job.metadata.labels?.step}`);
  },

  sql(target) {
    const found = sql.query("main", "SELECT name FROM t WHERE a = $1", { parameters: [target.name] });
    const count = sql.execute("main", "DELETE FROM {t}", { identifiers: { t: found.rows[0][0] } });
    return done(`${found.columns[0]}, ${count} rows`);
  },

  tcp(target) {
    const connection = new Connection("cache:6379");
    connection.send(`DEL ${target.name}\r\n`);
    const bytes = [];
    for (let chunk = connection.receive(); chunk.length > 0; chunk = connection.receive({ timeoutMs: 1000 })) {
      bytes.push(...chunk);
    }
    connection.close();
    return done(`got ${new TextDecoder().decode(new Uint8Array(bytes))}`);
  },

  memo(target) {
    const count = Number(target.memo());
    target.saveMemo(count + 1);
    try {
      return done(cel.evaluate("/action", { item: 1 }));
    } catch (refusal) {
      return wait(0, `${cel.expand("/action", {})} ${count}: ${/** @type {Error} */ (refusal).message}`);
    }
  },

  post: (_, { urls }) => post(send, urls),
  fetch: (_, { urls }) => post(fetch, urls),
  "post-often": (_, { urls = [] }) => post(send, Array(1000).fill(urls[0])),
  "fetch-often": (_, { urls = [] }) => post(fetch, Array(1000).fill(urls[0])),

  // The SDK's `fetch` never reaches this limit of the host's.
  "start-many"(_, { urls = [] }) {
    const start = () => host.start({ method: "POST", url: urls[0], headers: [], body: new Uint8Array() });
    const ids = Array.from({ length: 8 }, start);
    try {
      return done(`started ${start()}`);
    } catch (refusal) {
      ids.forEach((id) => host.cancel(id));
      const [last, answered] = [start(), host.nextReply(60_000)?.[0]];
      const { message } = /** @type {{ payload: Error }} */ (refusal).payload;
      return done(`${message}; only the last is answered: ${last === answered && !host.nextReply(0)}`);
    }
  },

  // @ts-expect-error: the slip that this action is for.
  nothing() {},

  async crash() {
    await new Promise((resolve) => setTimeout(resolve, 1));
    throw new RangeError("the tape ran out");
  },
};

export const guest = plugin({
  name: "probe",
  version: "0.1.0",
  configSchema: {
    type: "object",
    properties: { action: { type: "string" }, urls: { type: "array", items: { type: "string" } } },
    required: ["action"],
    additionalProperties: false,
  },
  needs: { kubernetes: [{ apiGroup: "", resource: "configmaps", verbs: ["list"] }] },

  /** @param {Config} config */
  check(config) {
    if (config.action === "refuse") throw new ConfigError("/action", "the probe refuses");
  },

  cleanup(target, config) {
    log.warn(`probing ${config.action}`);
    return actions[config.action](target, config);
  },
});

export const inventory = inventoryOf({
  configSchema: { type: "object", properties: { url: { type: "string" } }, required: ["url"] },

  /** @param {{ url: string }} config */
  async listPage(config, cursor) {
    const ids = /** @type {string[]} */ (await (await send(`${config.url}?after=${cursor}`)).json());
    return { ids, next: ids.at(-1) };
  },
});
