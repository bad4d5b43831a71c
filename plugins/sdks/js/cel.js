// Has the host evaluate the CEL in the rule's config. wit/plugin.wit says how a schema marks the fields.

import * as host from "epilogue:plugin/cel@0.1.0";

import { callHost } from "./outcome.js";

/**
 * The value of the expression at a JSON pointer into the config.
 * @param {string} pointer
 * @param {Record<string, unknown>} variables
 * @returns {any}
 */
export function evaluate(pointer, variables) {
  return JSON.parse(callHost(() => host.evaluate(pointer, JSON.stringify(variables))));
}

/**
 * A part of the config, with the templates that name `item` or `captured` expanded too.
 * @param {string} pointer
 * @param {Record<string, unknown>} variables
 * @returns {any}
 */
export function expand(pointer, variables) {
  return JSON.parse(callHost(() => host.expand(pointer, JSON.stringify(variables))));
}
