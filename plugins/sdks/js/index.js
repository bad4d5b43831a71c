// Write an Epilogue plugin: `export const guest = plugin({...})`.

import "./fetch.js";

export * as cel from "./cel.js";
export { send } from "./http.js";
export { Api } from "./kubernetes.js";
export { CallError, ConfigError, Retry, SqlError, Stalled, done, unexpected, wait } from "./outcome.js";
export { inventoryOf, log, plugin } from "./plugin.js";
export * as sql from "./sql.js";
export { Target } from "./target.js";
export { Connection } from "./tcp.js";

/** @typedef {import("./outcome.js").Outcome} Outcome */
/** @typedef {import("./kubernetes.js").KubernetesObject} KubernetesObject */
