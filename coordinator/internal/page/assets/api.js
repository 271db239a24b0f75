import { setClock } from "./format.js";

// get returns the answer of a route. If the coordinator refuses, the error has the HTTP status.
export async function get(route, parameters = {}) {
  // Built from the origin, which leaves out any credentials in the page's own URL.
  const url = new URL(route, location.origin + location.pathname);
  url.search = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const response = await fetch(url, { signal: AbortSignal.timeout(10000) }).catch(() => {
    throw new Error("the coordinator does not answer");
  });
  setClock(response.headers.get("Date"));
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: `the answer was HTTP ${response.status}` }));
  const message = response.status === 401 ? "the coordinator no longer accepts this browser's token; reload the page to give another" : error;
  throw Object.assign(new Error(message), { status: response.status });
}
