// Spells numbers, sizes, names and positions.

export const number = (n) => n.toLocaleString("en");
export const count = (n, thing) => `${number(n)} ${thing}${n === 1 ? "" : "s"}`;
export const shapeText = (shape) => shape.map(number).join(" × ") || "scalar";
export const words = (...all) => all.filter(Boolean).join(" ");
export const phrases = (...all) => all.filter(Boolean).join(" · ");

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 5);
  const scaled = n / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

// Rounding never turns a few cells into none, or nearly all into all.
export function percent(part, rest) {
  const share = (100 * part) / (part + rest);
  if (part === 0 || rest === 0) return `${part && 100}%`;
  return share < 0.1 ? "<0.1%" : share > 99.9 ? ">99.9%" : `${share.toFixed(1)}%`;
}

// In the URL and on the page, the root is "/".
export const nameOf = (path) => path || "/";
export const levelName = (pyramid, path) => path.slice(pyramid.path.length).replace(/^\//, "");

// Labels stand several to a line, so the commonest long units get their symbols.
const SYMBOLS = new Map([["degrees_north", "°N"], ["degrees_east", "°E"], ["nanometer", "nm"], ["micrometer", "µm"], ["millimeter", "mm"]]);

// Spells the labels at the ends of a range, with their units. A label is empty where nobody wrote it.
export function labelRange(first, last, units) {
  if (!first && !last) return "";
  return words(first === last ? first : `${first || "?"} to ${last || "?"}`, SYMBOLS.get(units) ?? units);
}

export const cellRange = (start, end) => (end - start === 1 ? `[${start}]` : `[${start}:${end}]`);

// Spells all the cells along a side of a picture.
export function sideText({ start, end, labels }, name) {
  return words(name, cellRange(start, end), labelRange(labels.texts?.[0], labels.texts?.at(-1), labels.units));
}
