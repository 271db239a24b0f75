// Commands for the user to copy. What is shown is exactly what a POSIX shell needs.

import { $, h, hiddenCharacters, show } from "./dom.js";

// quote makes one word of any value. printf writes the characters that could not be seen,
// except for a newline, which a command substitution would drop.
export function quote(value) {
  if (/^[\w@%+:,./-]+$/.test(value)) return value;
  const octal = (c) => [...new TextEncoder().encode(c)].map((byte) => "\\" + byte.toString(8).padStart(3, "0")).join("");
  return `'${value.replaceAll("'", "'\\''").replace(hiddenCharacters, (c) => (c === "\n" ? c : `'"$(printf '${octal(c)}')"'`))}'`;
}

// coordinators is the flag by which a command reaches whatever serves this page.
export const coordinators = () => ({ coordinators: location.origin });

// copied is the last command whose button was pressed, and what that button says for a while. A refresh keeps it.
let copied = null;
const signFor = 3000;

// command is a sentence and the command that it introduces. A flag is repeated for each of a list, and left out without a value.
export function command(sentence, subcommand, flags, ...operands) {
  const words = ["chunkline", subcommand];
  for (const [name, values] of Object.entries(flags)) {
    for (const value of [values].flat()) if (value) words.push(`--${name}=${quote(value)}`);
  }
  if (operands.length === 1 && operands[0].startsWith("-")) words.push("--");
  const line = [...words, ...operands.map(quote)].join(" ");
  return h("div", { "data-key": line },
    h("p", { class: "advice" }, sentence),
    h("div", { class: "command" }, h("code", {}, line),
      h("button", { type: "button", "aria-label": `Copy chunkline ${subcommand}` }, copied?.line === line ? copied.sign : "Copy")));
}

// copy reports whether it worked. The clipboard API is missing on plain HTTP, where execCommand still copies the selection.
async function copy(line) {
  try {
    await navigator.clipboard.writeText(line);
    return true;
  } catch {
    return document.execCommand("copy");
  }
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest(".command button"), code = button?.previousSibling;
  if (!code) return;
  getSelection().selectAllChildren(code);
  const mine = { line: code.textContent, sign: (await copy(code.textContent)) ? "Copied" : "Press Ctrl+C" };
  copied = mine;
  show(button, mine.sign);
  show($("announcement"), mine.sign);
  setTimeout(() => {
    if (copied !== mine) return;
    copied = null;
    show(button, "Copy");
    show($("announcement"));
  }, signFor);
});
