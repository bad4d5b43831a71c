import * as host from "epilogue:plugin/http@0.1.0";

import { callHost } from "./outcome.js";

const STATUSES_WITHOUT_BODY = [204, 205, 304];

/**
 * @typedef {object} Init
 * @property {string} [method]
 * @property {Record<string, string>} [headers]
 * @property {string | Uint8Array<ArrayBuffer>} [body]
 * @property {number} [timeoutMs] Gives up sooner than the attempt's time limit would.
 */

/**
 * Like `fetch`, under the same grants, but one request at a time, and with no redirect followed. It rejects with a
 * CallError, so a denial stalls the cleanup.
 * @param {string | URL} url
 * @param {Init} [init]
 * @returns {Promise<Response>}
 */
export async function send(url, { method = "GET", headers = {}, body = "", timeoutMs } = {}) {
  const request = {
    method,
    url: String(url),
    headers: Object.entries(headers),
    body: typeof body === "string" ? new TextEncoder().encode(body) : body,
    timeoutMs,
  };
  return toResponse(callHost(() => host.send(request)));
}

/** @param {host.Response} reply */
export function toResponse(reply) {
  const content = STATUSES_WITHOUT_BODY.includes(reply.status) ? null : /** @type {BufferSource} */ (reply.body);
  return new Response(content, { status: reply.status, headers: reply.headers });
}
