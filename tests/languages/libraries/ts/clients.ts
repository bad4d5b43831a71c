// Packages that use `fetch`, with no set-up.

import { Octokit } from "@octokit/rest";
import axios from "axios";

// As a package does that keeps the `fetch` which it finds on loading.
const keptFetch = fetch;

/** Deletes the namespace's webhooks, from every page of the list. The grant adds the token. */
export async function withOctokit(baseUrl: string, repo: string): Promise<string> {
  const octokit = new Octokit({ baseUrl });
  const hooks = await octokit.paginate(octokit.repos.listWebhooks, { owner: "acme", repo });
  for (const hook of hooks) {
    await octokit.repos.deleteWebhook({ owner: "acme", repo, hook_id: hook.id }).catch((error) => {
      if (error.status !== 404) throw error;
    });
  }
  return `deleted ${hooks.length} hooks`;
}

export async function withAxios(url: string): Promise<string> {
  const response = await axios.post(`${url}/forget`, { name: "snow ☃" }, { params: { now: 1 }, timeout: 30_000 });
  return `${response.status} ${response.headers["x-reply"]} ${response.data.left}`;
}

export async function withoutRedirects(url: string): Promise<string> {
  const response = await fetch(`${url}/forget`, { method: "POST", redirect: "manual" });
  return `${response.status} ${response.headers.get("location")}`;
}

/** More requests than the host has handles, in turn and then all at once. */
export async function often(url: string): Promise<string> {
  const post = async () =>
    (await keptFetch(`${url}/`, { method: "POST", body: "x", signal: AbortSignal.timeout(300_000) })).text();
  const postInTime = async () => (await axios.post(`${url}/`, "x", { timeout: 30_000 })).data;
  let text = "";
  for (let count = 0; count < 2100; count += 1) text += await postInTime();
  text += (await Promise.all(Array.from({ length: 2100 }, post))).join("");
  return `${text.length} letters`;
}

/** Reads long replies as streams. */
export async function large(url: string): Promise<string> {
  let size = 0;
  for (let count = 0; count < 5; count += 1) {
    const reader = (await fetch(`${url}/large`)).body!.getReader();
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) size += piece.value.length;
  }
  return `${size} bytes`;
}

export async function together(url: string): Promise<string> {
  const get = async (_: unknown, index: number) => (await fetch(`${url}/together/${index}`)).text();
  return (await Promise.all(Array.from({ length: 12 }, get))).join(" ");
}

/** More often than requests may be under way, so each must really end. */
export async function giveUp(url: string): Promise<string> {
  const names = new Set<string>();
  for (let count = 0; count < 9; count += 1) {
    await fetch(`${url}/slow`, { signal: AbortSignal.timeout(50) }).catch((error) => names.add(error.name));
  }
  await axios.get(`${url}/slow`, { timeout: 50 }).catch((error) => names.add(error.code));
  await fetch(`${url}/quick`);
  return `gave up with ${[...names].join(" and ")}`;
}
