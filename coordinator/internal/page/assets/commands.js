// Commands for the user to copy. What is shown is exactly what a POSIX shell needs.

import { h, hiddenCharacters } from "./dom.js";

// quote makes one word of any value. printf writes the characters that could not be seen,
// except for a newline, which a command substitution would drop.
export function quote(value) {
  if (/^[\w@%+:,./-]+$/.test(value)) return value;
  const octal = (c) => [...new TextEncoder().encode(c)].map((byte) => "\\" + byte.toString(8).padStart(3, "0")).join("");
  return `'${value.replaceAll("'", "'\\''").replace(hiddenCharacters, (c) => (c === "\n" ? c : `'"$(printf '${octal(c)}')"'`))}'`;
}

// command is a sentence and the command that it introduces. Flags without a value are left out.
export function command(sentence, subcommand, flags, operand) {
  const words = ["chunkline", subcommand];
  for (const [name, value] of Object.entries(flags)) if (value) words.push(`--${name}=${quote(value)}`);
  if (operand?.startsWith("-")) words.push("--");
  if (operand) words.push(quote(operand));
  const line = words.join(" ");
  return h("div", { "data-key": line },
    h("p", { class: "advice" }, sentence),
    h("div", { class: "command" }, h("code", {}, line), h("button", { type: "button", "aria-label": `Copy chunkline ${subcommand}` }, "Copy")));
}

// The selection shows what was copied. The clipboard API is missing on plain HTTP, where execCommand still works.
document.addEventListener("click", (event) => {
  const code = event.target.closest(".command button")?.previousSibling;
  if (!code) return;
  getSelection().selectAllChildren(code);
  const copySelection = () => document.execCommand("copy");
  if (navigator.clipboard) navigator.clipboard.writeText(code.textContent).catch(copySelection);
  else copySelection();
});
