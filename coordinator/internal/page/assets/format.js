export const count = (n) => n.toLocaleString("en");

export function bytes(n) {
  if (n === null) return "?";
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; n >= 1024 && unit < units.length - 1; unit++) n /= 1024;
  return `${n.toFixed(unit > 0 && n < 10 ? 1 : 0)} ${units[unit]}`;
}

export const rate = (n) => `${bytes(n)}/s`;

// Ages are by the coordinator's clock, as the browser's may be wrong.
let skew = 0;

export function setClock(date) {
  const offset = Date.parse(date) - Date.now();
  skew = Math.abs(offset) > 3000 ? offset : 0;
}

export const now = () => new Date(Date.now() + skew).toISOString();

export function ago(time) {
  const seconds = (Date.now() + skew - Date.parse(time)) / 1000;
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= size) return `${Math.floor(seconds / size)} ${unit} ago`;
  }
  return seconds < 5 ? "just now" : `${Math.floor(seconds)} s ago`;
}

// runs writes [first, last] pairs as "2, 5-9".
export function runs(ranges, most = 12) {
  const shown = ranges.slice(0, most).map(([first, last]) => (first === last ? first : `${first}-${last}`));
  const rest = ranges.slice(most).reduce((n, [first, last]) => n + last - first + 1, 0);
  return shown.join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
}

// fold gives one form to a letter's cases and accents, as the search for files does.
export const fold = (value) => value.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toUpperCase();
