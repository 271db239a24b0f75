import { setClock } from "./format.js";

// server is what answers, as the user knows it. Only a status tells which it is.
let server = "chunkline";

export const setServer = (status) => (server = status.receiver ? "the receiver" : "the coordinator");

// get returns the answer of a route. If the server refuses, the error has the HTTP status.
export async function get(route, parameters = {}) {
  // Built from the origin, which leaves out any credentials in the page's own URL.
  const url = new URL(route, location.origin + location.pathname);
  url.search = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const response = await fetch(url, { signal: AbortSignal.timeout(10000) }).catch(() => {
    throw new Error(`${server} does not answer`);
  });
  setClock(response.headers.get("Date"));
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: `the answer was HTTP ${response.status}` }));
  const message = response.status === 401 ? `${server} no longer accepts this browser's token; reload the page to give another` : error;
  throw Object.assign(new Error(message), { status: response.status });
}
