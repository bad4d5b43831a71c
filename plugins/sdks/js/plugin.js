// Joins a plugin's functions to the contract's exports.

import { write } from "epilogue:plugin/log@0.1.0";

import { CallError, ConfigError, Retry, SqlError, Stalled } from "./outcome.js";
import { Target } from "./target.js";

/** @import * as guest from "epilogue:plugin/guest@0.1.0" */
/** @import { Outcome } from "./outcome.js" */

/**
 * @typedef {object} Needs
 * @property {boolean} [http]
 * @property {boolean} [sql]
 * @property {boolean} [tcp]
 * @property {{ apiGroup: string, resource: string, verbs: string[] }[]} [kubernetes]
 */

/**
 * @template Config
 * @typedef {object} Plugin
 * @property {string} name
 * @property {string} version
 * @property {string} [description]
 * @property {object} [configSchema] A JSON Schema. The host refuses a config that fails it.
 * @property {Needs} [needs] The access that every config needs. A rule that grants less does not load.
 * @property {(config: Config) => void | Promise<void>} [check]
 *   Throws a ConfigError when a rule loads. Strings still hold their `{{ }}` templates.
 * @property {(target: Target, config: Config) => Outcome | Promise<Outcome>} cleanup
 *   Runs at least once, and may be stopped at any point: what is already gone is success.
 */

/** @typedef {{ ids: string[], next?: string }} Page */

/**
 * What to use in place of the globals that the engine lacks. Defining them would mislead packages that test for them.
 * @type {Record<string, string | undefined>}
 */
const HINTS = {
  WebSocket: "a plugin has no sockets, so use fetch, or the SDK's Connection",
  Worker: "a plugin has one thread, so use promises",
  XMLHttpRequest: "use fetch",
};

/**
 * The host's log. `console` goes there too.
 * @type {Record<"debug" | "info" | "warn" | "error", (message: string) => void>}
 */
export const log = {
  debug: (message) => write("debug", message),
  info: (message) => write("info", message),
  warn: (message) => write("warn", message),
  error: (message) => write("error", message),
};

/**
 * Makes the value that the plugin's module must export as `guest`.
 * @template Config
 * @param {Plugin<Config>} definition
 */
export function plugin(definition) {
  const { name, version, description, configSchema, needs } = definition;
  return {
    describe: () => JSON.stringify({ name, version, description, configSchema, needs }),

    /** @param {string} config */
    async check(config) {
      try {
        await definition.check?.(JSON.parse(config));
      } catch (error) {
        const { pointer, message } = error instanceof ConfigError ? error : { pointer: "", message: uncaught(error) };
        // The bindings take `payload` for the error of a `result`.
        throw Object.assign(new Error(message), { payload: { pointer, message } });
      }
    },

    /**
     * @param {string} config
     * @returns {Promise<guest.Outcome>}
     */
    async cleanup(config) {
      try {
        return lower(await definition.cleanup(new Target(), JSON.parse(config)));
      } catch (error) {
        return failure(error);
      }
    },
  };
}

/**
 * Makes the value that a plugin with an inventory must export as `inventory`. Set WORLD in the Makefile too.
 * @template Config
 * @param {object} definition
 * @param {object} definition.configSchema A JSON Schema for the rule's `resource.inventory`.
 * @param {(config: Config, cursor: string) => Page | Promise<Page>} definition.listPage
 *   Runs in a fresh instance each time, and gets the last page's `next`, which is empty at first.
 */
export function inventoryOf({ configSchema, listPage }) {
  return {
    configSchema: () => JSON.stringify(configSchema ?? {}),

    /**
     * @param {string} config
     * @param {string} cursor
     */
    async listPage(config, cursor) {
      try {
        return JSON.stringify(await listPage(JSON.parse(config), cursor));
      } catch (error) {
        const isExpected = [CallError, Retry, SqlError, Stalled].some((kind) => error instanceof kind);
        const reason = isExpected && error instanceof Error ? error.message : uncaught(error);
        throw Object.assign(new Error(reason), { payload: reason });
      }
    },
  };
}

/**
 * @param {Outcome | undefined} outcome
 * @returns {guest.Outcome}
 */
function lower(outcome) {
  if (outcome instanceof Error) return failure(outcome);
  switch (outcome?.state) {
    case "done":
      return { tag: "done", val: outcome.note?.toString() };
    case "wait":
      return { tag: "wait", val: { delayMs: milliseconds(outcome.delayMs), reason: String(outcome.reason) } };
    default:
      return { tag: "stalled", val: "the cleanup returned no outcome; return done() when it is finished" };
  }
}

/**
 * @param {unknown} error
 * @returns {guest.Outcome}
 */
function failure(error) {
  if (error instanceof ConfigError) {
    return { tag: "stalled", val: `config${error.pointer}: ${error.message}` };
  }
  const isFromHost = error instanceof CallError || error instanceof SqlError;
  if (error instanceof Stalled || (isFromHost && error.needsAPerson)) {
    return { tag: "stalled", val: error.message };
  }
  if (error instanceof Retry && error.notBeforeMs !== undefined) {
    return { tag: "retry", val: { reason: error.message, notBeforeMs: milliseconds(error.notBeforeMs) } };
  }
  const isExpected = error instanceof Retry || isFromHost;
  return { tag: "retry", val: { reason: isExpected ? error.message : uncaught(error) } };
}

/** @param {unknown} error */
function uncaught(error) {
  const missing = error instanceof ReferenceError ? HINTS[error.message.split(" ")[0]] : undefined;
  const reason = `uncaught ${String(error)}${missing ? `; ${missing}` : ""}`;
  const stack = error instanceof Error ? error.stack?.trim() : undefined;
  log.error(stack ? `${reason}; stack: ${stack.replaceAll("\n", " <- ")}` : reason);
  return reason;
}

/** @param {number} span */
function milliseconds(span) {
  return BigInt(Math.ceil(Math.min(Math.max(span, 0), Number.MAX_SAFE_INTEGER)) || 0);
}
