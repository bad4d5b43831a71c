// The Kubernetes API, as far as the rule's `allow.kubernetes` grants it. Every read is live.

import * as host from "epilogue:plugin/kubernetes@0.1.0";

import { CallError, callHost } from "./outcome.js";

/**
 * @typedef {object} Metadata
 * @property {string} name
 * @property {string} uid
 * @property {string} [namespace]
 * @property {string} [resourceVersion]
 * @property {string} [deletionTimestamp]
 * @property {string[]} [finalizers]
 * @property {Record<string, string>} [labels]
 * @property {Record<string, string>} [annotations]
 * @property {{ apiVersion: string, kind: string, name: string, uid: string, controller?: boolean }[]} [ownerReferences]
 */

/** @typedef {{ metadata: Metadata, [field: string]: any }} KubernetesObject */

/** The objects of one kind. */
export class Api {
  #collection;

  /**
   * @param {string} apiVersion
   * @param {string} kind
   * @param {string} [namespace] Leave it out for a cluster-scoped kind, or to list across all.
   */
  constructor(apiVersion, kind, namespace) {
    this.#collection = { apiVersion, kind, namespace };
  }

  /**
   * Reads one object, or undefined if there is none of that name.
   * @param {string} name
   * @param {{ metadataOnly?: boolean }} [options]
   * @returns {KubernetesObject | undefined}
   */
  get(name, options = {}) {
    return unlessGone(() => read(() => host.get(this.#collection, name, JSON.stringify(options))));
  }

  /**
   * Yields every object that the selectors match, and fetches pages as they are needed.
   * @param {{ labelSelector?: string, fieldSelector?: string, metadataOnly?: boolean }} [options]
   * @returns {Generator<KubernetesObject, void>}
   */
  *list(options = {}) {
    /** @type {{ limit: number, continue?: string }} */
    const paging = { limit: 100 };
    while (true) {
      let page;
      try {
        page = read(() => host.listPage(this.#collection, JSON.stringify({ ...options, ...paging })));
      } catch (error) {
        if (!(error instanceof CallError && error.kind === "too-large" && paging.limit > 1)) throw error;
        paging.limit = Math.ceil(paging.limit / 4);
        continue;
      }
      yield* page.items ?? [];
      paging.continue = page.metadata.continue;
      if (!paging.continue) return;
    }
  }

  /**
   * Creates an object and returns it.
   * @param {object} object
   * @returns {KubernetesObject}
   */
  create(object) {
    return read(() => host.create(this.#collection, JSON.stringify(object), "{}"));
  }

  /**
   * Applies a merge patch (an object) or a JSON patch (an array), and returns the object.
   * @param {string} name
   * @param {object} patch
   * @param {{ subresource?: "status" | "scale" }} [options]
   * @returns {KubernetesObject}
   */
  patch(name, patch, options = {}) {
    return read(() => host.patch(this.#collection, name, JSON.stringify(patch), JSON.stringify(options)));
  }

  /**
   * Starts deleting the object with this UID. One that is already gone is success.
   * @param {string} name
   * @param {string} uid
   * @param {{ propagationPolicy?: "Background" | "Foreground" | "Orphan" }} [options]
   */
  delete(name, uid, options = {}) {
    unlessGone(() => callHost(() => host.delete(this.#collection, name, uid, JSON.stringify(options))));
  }
}

/** @param {() => string} call */
function read(call) {
  return JSON.parse(callHost(call));
}

/**
 * @template T
 * @param {() => T} call
 */
function unlessGone(call) {
  try {
    return call();
  } catch (error) {
    if (error instanceof CallError && error.status === 404) return undefined;
    throw error;
  }
}
