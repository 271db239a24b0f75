// The search for files. It lives in the page's address, so that it survives a reload and can be shared.

import { get } from "./api.js";
import { $, enable, h, onPress, show } from "./dom.js";

const pageSize = 25;
const fields = ["contains", "state", "source"];

let cursors = [""]; // of each page of files up to the one shown
let nextCursor = "";
let version = 0; // rises with each change by the user

const filters = () => Object.fromEntries(fields.map((id) => [id, $(id).value]));

export const isFiltered = () => fields.some((id) => $(id).value) || cursors.length > 1;

// offerSenders keeps the chosen sender on offer even if the ledger does not know it.
export function offerSenders(names, choice = $("source").value) {
  const option = (name) => h("option", { value: name, "data-key": name }, name.replaceAll(" ", "\u00a0") || "any sender");
  show($("source"), [...new Set(["", ...names, choice])].map(option));
  $("source").value = choice;
}

// findFiles returns the page that the user asks for, or null if their input has overtaken it. A search
// of many paths comes in several answers, and searching is called before each further one.
export async function findFiles(stale, searching) {
  const asked = version, found = { files: [], cancelled: [] };
  let after = cursors.at(-1);
  for (;;) {
    const page = await get("v1/files", { ...filters(), after, limit: pageSize - found.files.length, stale });
    if (asked !== version) return null;
    found.files.push(...page.files);
    found.cancelled.push(...(page.cancelled ?? []));
    after = page.next;
    if (!after || found.files.length === pageSize) break;
    searching(found);
  }
  nextCursor = after;
  enable("previous", cursors.length > 1);
  enable("next", nextCursor !== "");
  return found;
}

// startSearch restores the search from the address, and calls changed whenever the user changes it.
export function startSearch(changed) {
  const saved = new URLSearchParams(location.search);
  offerSenders([], saved.get("source") ?? "");
  for (const id of fields) $(id).value = saved.get(id) ?? "";
  if (!$("state").value) $("state").value = ""; // the address may name a state that is not on offer
  cursors = ["", ...saved.getAll("after")];

  const turnTo = (pages) => {
    [cursors, version] = [pages, version + 1];
    enable("previous", false);
    enable("next", false);
    changed();
    const query = [...Object.entries(filters()), ...cursors.map((after) => ["after", after])].filter(([, value]) => value);
    history.replaceState(null, "", `?${new URLSearchParams(query)}${location.hash}`);
  };
  $("search").addEventListener("input", () => turnTo([""]));
  $("search").addEventListener("submit", (event) => event.preventDefault());
  onPress("previous", () => turnTo(cursors.slice(0, -1)));
  onPress("next", () => turnTo([...cursors, nextCursor]));
}
