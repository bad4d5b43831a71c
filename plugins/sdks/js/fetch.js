// Replaces the engine's `fetch`, which never gives back the host's handles and so fails after about 250 requests.

import * as host from "epilogue:plugin/http@0.1.0";

import { toResponse } from "./http.js";
import { CallError, callHost } from "./outcome.js";
import "./timeouts.js";

/** @import { Request as HostRequest } from "epilogue:plugin/http@0.1.0" */
/** @typedef {{ request: HostRequest, resolve(reply: host.Response): void, reject(error: unknown): void }} Exchange */

/** The host's limit. */
const MOST_AT_ONCE = 8;
/** How long a wait for the host keeps timers from firing. */
const SLICE_MS = 20;
/** The host frames each request itself, and refuses these. */
const FRAMING = ["connection", "content-length", "expect", "host", "keep-alive", "te", "trailer", "transfer-encoding"];

/** @type {Set<Exchange>} */
const queued = new Set();
/** @type {Map<number, Exchange>} */
const started = new Map();
let isPumping = false;

/** @type {typeof globalThis.fetch} */
async function fetch(input, init) {
  const request = new Request(input, init);
  const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined);
  const url = request.url.replace(/#.*/, "");
  const headers = [...request.headers].filter(([name]) => !FRAMING.includes(name));
  const body = new Uint8Array(await request.arrayBuffer());
  const response = toResponse(await exchange({ method: request.method, url, headers, body }, signal));
  return Object.defineProperty(response, "url", { value: url });
}

/**
 * @param {HostRequest} request
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<host.Response>}
 */
function exchange(request, signal) {
  let onAbort = () => {};
  const reply = new Promise((resolve, reject) => {
    if (signal?.aborted) throw signal.reason;
    const entry = { request, resolve, reject };
    onAbort = () => abort(entry, signal?.reason);
    signal?.addEventListener("abort", onAbort);
    queued.add(entry);
    startQueued();
    pumpSoon();
  });
  // One signal may serve many requests, and would keep their bodies in memory.
  return reply.finally(() => signal?.removeEventListener("abort", onAbort));
}

/**
 * @param {Exchange} entry
 * @param {unknown} reason
 */
function abort(entry, reason) {
  queued.delete(entry);
  for (const [id, other] of started) {
    if (other === entry && started.delete(id)) host.cancel(id);
  }
  entry.reject(reason);
}

function startQueued() {
  for (const entry of queued) {
    if (started.size >= MOST_AT_ONCE) return;
    queued.delete(entry);
    try {
      const id = callHost(() => host.start(entry.request));
      started.set(id, entry);
    } catch (error) {
      entry.reject(networkError(error));
    }
  }
}

/** Through a timer, so that the plugin's own code and timers run between two waits. */
function pumpSoon() {
  if (isPumping || started.size === 0) return;
  isPumping = true;
  setTimeout(pump, 0);
}

function pump() {
  isPumping = false;
  const ended = started.size > 0 ? host.nextReply(SLICE_MS) : undefined;
  if (ended) {
    const [id, reply] = ended;
    if (reply.tag === "ok") started.get(id)?.resolve(reply.val);
    else started.get(id)?.reject(networkError(new CallError(reply.val)));
    started.delete(id);
  }
  startQueued();
  pumpSoon();
}

/**
 * Libraries know a request that got no reply by this type.
 * @param {unknown} cause
 */
function networkError(cause) {
  return new TypeError(`fetch failed: ${cause instanceof Error ? cause.message : cause}`, { cause });
}

globalThis.fetch = fetch;
