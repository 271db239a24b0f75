// All that is shown is built here, from nodes and strings. No string is ever
// parsed as markup, so a file's name can only be text.

export const $ = (id) => document.getElementById(id);

const svgTags = new Set(["svg", "path", "line"]);

export function h(tag, attributes, ...children) {
  const node = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== ""));
  return node;
}

// show makes a node's content equal to children. It changes only what differs,
// so that focus, a selection or a click under way survives the refresh.
export function show(node, ...children) {
  patchChildren(node, h("div", {}, ...children));
}

// keyed names each child by its tag, its data-key, and its place among those that share both.
function keyed(parent) {
  const seen = new Map();
  return new Map([...parent.childNodes].map((child) => {
    const kind = `${child.nodeName} ${child.dataset?.key ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${seen.get(kind)} ${kind}`, child];
  }));
}

function patchChildren(node, fresh) {
  const old = keyed(node), wanted = keyed(fresh);
  // Removals come first, so that what stays need not move. A node that moves loses focus.
  for (const [key, child] of old) if (!wanted.has(key)) child.remove();
  let next = node.firstChild;
  for (const [key, child] of wanted) {
    const kept = old.get(key);
    if (kept) patch(kept, child);
    if (kept === next) next = next.nextSibling;
    else node.insertBefore(kept ?? child, next);
  }
}

function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType === Node.TEXT_NODE) return patchText(node, fresh.data);
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  patchChildren(node, fresh);
}

// patchText replaces only what differs. Assigning the whole text would collapse a selection in it.
function patchText(node, fresh) {
  const old = node.data, most = Math.min(old.length, fresh.length);
  let start = 0, end = 0;
  while (start < most && old[start] === fresh[start]) start++;
  while (end < most - start && old.at(-1 - end) === fresh.at(-1 - end)) end++;
  node.replaceData(start, old.length - start - end, fresh.slice(start, fresh.length - end));
}

// enable leaves a button focusable while it does nothing, which the disabled attribute would not.
export const enable = (id, enabled) => $(id).setAttribute("aria-disabled", !enabled);

export function onPress(id, action) {
  $(id).addEventListener("click", () => $(id).getAttribute("aria-disabled") !== "true" && action());
}

// hiddenCharacters would hide or reorder others.
export const hiddenCharacters = /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

// spelt is a value with its hidden characters spelt out, and text shows that apart from what surrounds it.
export const spelt = (value) => value.replace(hiddenCharacters, (c) => "\\u" + c.codePointAt(0).toString(16).padStart(4, "0"));

export const text = (value) => h("bdi", {}, spelt(value));

export const badge = (state) => h("span", { class: `badge ${state}` }, state);

export const fileHref = (path) => `#file=${encodeURIComponent(path)}`;

export const link = (path, label = path) => h("a", { href: fileHref(path) }, text(label));

// Each column is [heading, cell of a row, class]. key tells a row from the others across refreshes.
export function table(rows, key, columns, none) {
  if (!rows?.length) return h("p", { class: "none" }, none ?? "");
  return h("table", {},
    h("tr", {}, columns.map(([heading, , kind = ""]) => h("th", { class: kind, scope: "col" }, heading))),
    rows.map((row) => h("tr", { "data-key": key(row) },
      columns.map(([heading, cell, kind = ""]) => h("td", { class: kind, "data-heading": heading }, cell(row))))));
}

// rare fills a section that is shown only while it has rows.
export function rare(id, rows, key, columns, ...after) {
  $(id).parentElement.hidden = !rows?.length;
  show($(id), table(rows, key, columns), after);
}
