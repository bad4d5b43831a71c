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
const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 20;
/** These do not follow a redirect to another origin. */
const CREDENTIALS = ["authorization", "cookie", "proxy-authorization"];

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
  const mode = init?.redirect ?? (input instanceof Request ? input.redirect : undefined);
  /** @type {HostRequest} */
  let sent = { method: request.method, url, headers, body };
  for (let count = 0; count <= MOST_REDIRECTS; count += 1) {
    const response = toResponse(await exchange(sent, signal));
    const location = response.headers.get("location");
    if (mode === "manual" || location === null || !REDIRECTS.includes(response.status)) {
      return Object.defineProperties(response, { url: { value: sent.url }, redirected: { value: count > 0 } });
    }
    if (mode === "error") throw networkError("the request was redirected");
    sent = redirected(sent, response.status, location);
  }
  throw networkError("too many redirects");
}

/**
 * The request that follows a redirect. Libraries count on `fetch` for that, and some take any 3xx for success.
 * @param {HostRequest} request
 * @param {number} status
 * @param {string} location
 * @returns {HostRequest}
 */
function redirected(request, status, location) {
  // The reply from there would pass for the write's, as when a proxy sends a DELETE to its login page.
  if (status < 307 && !["GET", "HEAD"].includes(request.method)) {
    throw networkError(`a ${request.method} was redirected, and may have changed nothing; use the final URL`);
  }
  const url = new URL(location, request.url);
  const isSameOrigin = url.origin === new URL(request.url).origin;
  const headers = request.headers.filter(([name]) => isSameOrigin || !CREDENTIALS.includes(name));
  return { ...request, url: url.href.replace(/#.*/, ""), headers };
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
