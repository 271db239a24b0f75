// All that is shown is built here, from nodes and strings. No string is ever
// parsed as markup, so a file's name can only be text.

export const $ = (id) => document.getElementById(id);

const svgTags = new Set(["svg", "path", "line"]);

export function h(tag, attributes, ...children) {
  const node = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null && child !== undefined));
  return node;
}

// show replaces a node's content only if it differs, so that a selection or a
// click under way survives the refresh.
export function show(node, ...children) {
  const fresh = h("div", {}, ...children).childNodes;
  if (fresh.length !== node.childNodes.length || [...fresh].some((child, i) => !child.isEqualNode(node.childNodes[i]))) {
    node.replaceChildren(...fresh);
  }
}

// text spells out the characters that would hide or reorder others.
export function text(value) {
  const escape = (c) => "\\u" + c.codePointAt(0).toString(16).padStart(4, "0");
  return h("bdi", {}, value.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, escape));
}

export const badge = (state) => h("span", { class: `badge ${state}` }, state);

export const link = (path) => h("a", { href: `#file=${encodeURIComponent(path)}` }, text(path));

// Each column is [heading, cell of a row, class].
export function table(rows, columns, none) {
  if (!rows?.length) return h("p", { class: "none" }, none ?? "");
  return h("table", {},
    h("tr", {}, columns.map(([heading, , kind = ""]) => h("th", { class: kind, scope: "col" }, heading))),
    rows.map((row) => h("tr", {}, columns.map(([, cell, kind = ""]) => h("td", { class: kind }, cell(row))))));
}
