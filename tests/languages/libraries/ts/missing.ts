// These fail, and the reason says what to do instead.

// @ts-expect-error: the template has no types for Node.js, which is a first warning.
import { readFileSync } from "node:fs";
// @ts-expect-error: as above.
import net from "net";
// @ts-expect-error: as above.
import * as threads from "node:worker_threads";

export const openFile = (): string => readFileSync("settings.json", "utf8");
export const openSocket = (): string => String(net.connect(1, "127.0.0.1"));
export const startThread = (): string => String(new threads.Worker("./work.js"));
export const startWebWorker = (): string => String(new Worker("./work.js"));
