import * as attempt from "epilogue:plugin/attempt@0.1.0";

import { callHost } from "./outcome.js";

/** The object to clean up after, and the attempt at it. */
export class Target {
  constructor() {
    const { apiVersion, kind, namespace, name, uid } = attempt.target();
    this.apiVersion = apiVersion;
    this.kind = kind;
    /** Undefined for a cluster-scoped object. */
    this.namespace = namespace;
    this.name = name;
    this.uid = uid;
    /** The name of the rule that runs the plugin. */
    this.rule = attempt.rule();
    this.cause = attempt.cause();
    /** Counts from 1. A number can come twice if the host restarts. */
    this.attempt = attempt.number();
  }

  /**
   * The whole object, as read at the start of this attempt.
   * @returns {import("./kubernetes.js").KubernetesObject}
   */
  object() {
    return JSON.parse(attempt.object());
  }

  /** Whether a person has run `epilogue retry` since the last attempt. */
  retryRequested() {
    return attempt.retryRequested();
  }

  /**
   * The last checkpoint, unless it is not JSON. It is never proof that work was done: if it is `restored`, anyone
   * who may edit the object could have written it.
   * @returns {{ value: unknown, restored: boolean } | undefined}
   */
  checkpoint() {
    const saved = attempt.checkpoint();
    try {
      return saved && { value: JSON.parse(saved.value), restored: saved.restored };
    } catch {
      return undefined;
    }
  }

  /**
   * Keeps up to 4 KiB of JSON for later attempts. It is stored when this attempt ends.
   * @param {unknown} value
   */
  saveCheckpoint(value) {
    callHost(() => attempt.saveCheckpoint(JSON.stringify(value)));
  }

  /**
   * The last memo since the host started, or null.
   * @returns {unknown}
   */
  memo() {
    return JSON.parse(attempt.memo() ?? "null");
  }

  /**
   * Keeps up to 16 KiB of JSON for later attempts, in the host's memory alone, where nobody can read or forge it.
   * @param {unknown} value
   */
  saveMemo(value) {
    callHost(() => attempt.saveMemo(JSON.stringify(value)));
  }
}
