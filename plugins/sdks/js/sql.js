// PostgreSQL and MySQL, over the connections in the rule's `allow.sql`. The host logs in.

import * as host from "epilogue:plugin/sql@0.1.0";

import { SqlError, callHost } from "./outcome.js";

/**
 * @typedef {object} Values
 * @property {unknown[]} [parameters] For `$1` (PostgreSQL) or `?` (MySQL).
 * @property {Record<string, string>} [identifiers] For `{key}`. The host quotes them.
 */

/** @typedef {{ columns: string[], rows: any[][], count: number }} Rows */

/**
 * Runs a statement, and returns how many rows it returned or changed. Throws a SqlError if the server refuses it.
 * @param {string} connection
 * @param {string} statement
 * @param {Values} [values]
 */
export function execute(connection, statement, values) {
  return run(connection, statement, { ...values, countOnly: true }).count;
}

/**
 * Like `execute`, and returns up to 8 MiB of rows. A whole number beyond 2^53 is rounded, so select it as text.
 * @param {string} connection
 * @param {string} statement
 * @param {Values} [values]
 */
export function query(connection, statement, values) {
  return run(connection, statement, { ...values });
}

/**
 * @param {string} connection
 * @param {string} statement
 * @param {object} options
 * @returns {Rows}
 */
function run(connection, statement, options) {
  const reply = JSON.parse(callHost(() => host.run(connection, statement, JSON.stringify(options))));
  if (reply.error) throw new SqlError(reply.error);
  return reply;
}
