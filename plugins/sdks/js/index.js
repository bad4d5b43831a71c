// Write an Epilogue plugin: `export const guest = plugin({...})`.

export { send } from "./http.js";
export { Api } from "./kubernetes.js";
export { CallError, ConfigError, Retry, Stalled, done, unexpected, wait } from "./outcome.js";
export { log, plugin } from "./plugin.js";
export { Target } from "./target.js";

/** @typedef {import("./outcome.js").Outcome} Outcome */
/** @typedef {import("./kubernetes.js").KubernetesObject} KubernetesObject */
