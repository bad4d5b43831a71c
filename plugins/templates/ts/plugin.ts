import { ConfigError, Stalled, done, plugin, unexpected, wait } from "./sdk/epilogue/index.js";

interface Config {
  url: string;
}

export const guest = plugin<Config>({
  name: "my-plugin",
  version: "0.1.0",
  description: "Removes a Service's DNS record",
  // The host checks the rule's `config` against this when the rule loads.
  configSchema: {
    type: "object",
    properties: { url: { type: "string" } },
    required: ["url"],
    additionalProperties: false,
  },
  needs: { http: true },

  check(config) {
    if (!/^(https?:\/\/|\{\{)/.test(config.url)) {
      throw new ConfigError("/url", "must begin with http:// or https://");
    }
  },

  async cleanup(target, config) {
    if (target.namespace === undefined) {
      throw new Stalled("the target has no namespace");
    }
    const path = [target.namespace, target.name].map(encodeURIComponent).join("/");
    const records = config.url.replace(/\/+$/, "");
    const url = `${records}/${path}`;
    const response = await fetch(url, { method: "DELETE" });
    if (response.status === 202) {
      return wait(2000, "the record is being removed");
    }
    // A cleanup can run twice, so a record that is already gone is success.
    // A misspelt URL answers 404 too, so believe one only if the list of records is there.
    if (response.status === 404) {
      const list = await fetch(`${records}/`, { redirect: "manual" });
      if (!list.ok) {
        throw await unexpected(`GET ${records}/`, list);
      }
    }
    if (response.ok || response.status === 404) {
      return done();
    }
    throw await unexpected(`DELETE ${url}`, response);
  },
});
