// Small cleanups that use well-known npm packages. They share one plugin, since each takes a while to compile.

import * as clients from "./clients.ts";
import * as missing from "./missing.ts";
import { deleteBucket } from "./s3.ts";
import { done, plugin } from "./sdk/epilogue/index.js";

// Each returns a note for the log. The target's name picks one.
const examples: Record<string, (url: string, namespace: string) => Promise<string> | string> = {
  octokit: clients.withOctokit,
  axios: clients.withAxios,
  unfollowed: clients.withoutRedirects,
  often: clients.often,
  large: clients.large,
  together: clients.together,
  timeout: clients.giveUp,
  s3: deleteBucket,
  file: missing.openFile,
  socket: missing.openSocket,
  thread: missing.startThread,
  worker: missing.startWebWorker,
};

export const guest = plugin<{ url: string }>({
  name: "libraries",
  version: "0.1.0",
  cleanup: async (target, config) => done(await examples[target.name](config.url, String(target.namespace))),
});
