// How an attempt ends, and the errors that end it early.

/** @import { CallError as HostError } from "epilogue:plugin/types@0.1.0" */

/** @typedef {{ state: "done", note?: string } | { state: "wait", delayMs: number, reason: string }} Outcome */

/**
 * The cleanup is finished, and the object may go.
 * @param {string} [note] Goes to the log.
 * @returns {Outcome}
 */
export function done(note) {
  return { state: "done", note };
}

/**
 * Work is under way, or blocked by something that will pass. This is not an error.
 * @param {number} delayMs
 * @param {string} reason
 * @returns {Outcome}
 */
export function wait(delayMs, reason) {
  return { state: "wait", delayMs, reason };
}

/** Throw it for a failure that may pass. The host backs off. */
export class Retry extends Error {
  /**
   * @param {string} reason
   * @param {{ notBeforeMs?: number }} [options]
   */
  constructor(reason, { notBeforeMs } = {}) {
    super(reason);
    this.notBeforeMs = notBeforeMs;
  }
}

/** Throw it for a failure that needs a person. */
export class Stalled extends Error {}

/** What is wrong with a config. */
export class ConfigError extends Error {
  /**
   * @param {string} pointer A JSON pointer such as `/url`, from which the host finds the line.
   * @param {string} message
   */
  constructor(pointer, message) {
    super(message);
    this.pointer = pointer;
  }
}

/** A failed call to the host. Uncaught, it stalls if trying again cannot help, and is retried otherwise. */
export class CallError extends Error {
  /** @param {HostError} error */
  constructor({ kind, status, message }) {
    super(message);
    this.kind = kind;
    /** The API server's status code, if it answered. */
    this.status = status;
  }

  get needsAPerson() {
    return ["denied", "invalid", "too-large"].includes(this.kind);
  }
}

/** A database has refused a statement. Uncaught, it is retried if it may pass, and stalls otherwise. */
export class SqlError extends Error {
  /** @param {{ sqlstate: string, message: string, mayPass: boolean }} error */
  constructor({ sqlstate, message, mayPass }) {
    super(`${message} (SQLSTATE ${sqlstate})`);
    this.sqlstate = sqlstate;
    this.needsAPerson = !mayPass;
  }
}

/**
 * The error to throw for a reply that is not the one hoped for. 408, 429 and 5xx are retried, no sooner than
 * `Retry-After` asks. Any other status stalls.
 * @param {string} request Such as `DELETE ${url}`. A query is left out of the reason, since it often carries keys.
 * @param {Response} response
 * @returns {Promise<Retry | Stalled>}
 */
export async function unexpected(request, response) {
  const { status, headers } = response;
  const start = response.bodyUsed ? "" : (await response.text()).trim().slice(0, 200);
  const reason = `${request.split("?")[0]} answered ${status}${start && ": "}${start}`;
  if (status !== 408 && status !== 429 && status < 500) {
    return new Stalled(reason);
  }
  return new Retry(reason, { notBeforeMs: Number(headers.get("retry-after")) * 1000 || undefined });
}

/**
 * @template T
 * @param {() => T} call
 * @returns {T}
 */
export function callHost(call) {
  try {
    return call();
  } catch (error) {
    const payload = /** @type {{ payload?: HostError }} */ (error).payload;
    throw payload ? new CallError(payload) : error;
  }
}
