// Settings for the bundler in jco, which a project's rolldown.config.js passes on. This file runs in Node.js.

const NO_FILES = "a plugin has no files, so import the data or use the rule's config";
const NO_SOCKETS = "a plugin has no sockets, so use fetch, or the SDK's Connection";
const NO_PROCESSES = "a plugin cannot start a program, so call its API or create a Job";

/**
 * For these, jco would add imports to the contract, and the host would refuse the whole plugin.
 * @type {Record<string, string>}
 */
const MISSING = {
  child_process: NO_PROCESSES,
  cluster: NO_PROCESSES,
  dgram: NO_SOCKETS,
  dns: NO_SOCKETS,
  "dns/promises": NO_SOCKETS,
  fs: NO_FILES,
  "fs/promises": NO_FILES,
  http: NO_SOCKETS,
  http2: NO_SOCKETS,
  https: NO_SOCKETS,
  net: NO_SOCKETS,
  tls: NO_SOCKETS,
  worker_threads: "a plugin has one thread, so use promises",
};
const STUB = "\0epilogue-missing:";
const FETCH = "epilogue-fetch";

/**
 * Source for a value that has the shape of Node's own, and whose functions throw.
 * @param {string} path
 * @param {unknown} value
 * @returns {string}
 */
function stub(path, value, depth = 0) {
  if (path === "fs.existsSync") return "() => false";
  if (typeof value === "function") return `function () { refuse(${JSON.stringify(path)}); }`;
  if (typeof value !== "object" || value === null || Array.isArray(value)) return JSON.stringify(value) ?? "undefined";
  const fields = depth < 2 ? Object.entries(value) : [];
  return `{${fields.map(([key, field]) => `${JSON.stringify(key)}: ${stub(`${path}.${key}`, field, depth + 1)}`)}}`;
}

const sandbox = {
  name: "epilogue",

  /**
   * @this {{ resolve(id: string, importer: string): Promise<unknown> }}
   * @param {string} id
   * @param {string} [importer]
   */
  resolveId(id, importer = "") {
    // The AWS SDK's parser for browsers wants DOMParser, which the engine lacks. Its other one needs nothing.
    if (id === "./xml-parser" && importer.includes("@aws-sdk/xml-builder/")) {
      return importer.replace(/[^/]*$/, "xml-parser.js");
    }
    if (id === FETCH) return this.resolve("./fetch.js", decodeURIComponent(new URL(import.meta.url).pathname));
    const name = id.replace(/^node:/, "");
    return Object.hasOwn(MISSING, name) ? `${STUB}${name}.cjs` : null;
  },

  /** @param {string} id */
  async load(id) {
    if (!id.startsWith(STUB)) return null;
    const name = id.slice(STUB.length, -".cjs".length);
    const { default: original } = await import(`node:${name}`);
    return `function refuse(what) { throw new Error(what + ${JSON.stringify(` is not available; ${MISSING[name]}`)}); }
      module.exports = ${stub(name, original)};`;
  },

  /**
   * A package may keep the `fetch` that it finds when it loads, so the SDK's has to be there first.
   * @this {{ getModuleInfo(id: string): { isEntry: boolean } | null }}
   * @param {string} code
   * @param {string} id
   */
  transform(code, id) {
    return this.getModuleInfo(id)?.isEntry ? `import "${FETCH}"; ${code}` : null;
  },
};

export default {
  // The host provides these modules.
  external: /^epilogue:/,
  // A package's build for browsers is the one that uses `fetch`.
  resolve: {
    aliasFields: [["browser"]],
    conditionNames: ["browser", "default"],
    mainFields: ["browser", "module", "main"],
  },
  // jco's target is older than the engine, so it would warn of each BigInt.
  checks: { toleratedTransform: false },
  plugins: [sandbox],
};
