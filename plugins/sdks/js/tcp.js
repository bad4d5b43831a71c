// Other protocols, as far as the rule's `allow.tcp` grants them. The host does the TLS.

import * as host from "epilogue:plugin/tcp@0.1.0";

import { callHost } from "./outcome.js";

/** It ends with the attempt at the latest. */
export class Connection {
  #handle;

  /** @param {string} address `HOST:PORT` */
  constructor(address) {
    this.#handle = callHost(() => host.connect(address));
  }

  /**
   * Sends all of it.
   * @param {string | Uint8Array} data
   */
  send(data) {
    callHost(() => this.#handle.send(typeof data === "string" ? new TextEncoder().encode(data) : data));
  }

  /**
   * Waits for data. Nothing means that the server has closed the connection.
   * @param {{ most?: number, timeoutMs?: number }} [options]
   */
  receive({ most = 65536, timeoutMs } = {}) {
    return /** @type {Uint8Array<ArrayBuffer>} */ (callHost(() => this.#handle.receive(most, timeoutMs)));
  }

  close() {
    this.#handle.close();
  }
}
