// An array's layout, attributes and documents, and the menu of a pyramid's levels.
import { choice } from "./choice.js";
import { $, clear, element, show } from "./dom.js";
import { count, levelName, nameOf, shapeText } from "./format.js";

let levels = []; // as the menu has them, after the pyramid as a whole

const definitions = (pairs) => pairs.map(([name, text]) => element("div", {}, element("dt", {}, name), element("dd", {}, text)));

export function resetMetadata(path) {
  clear("#layout", "#attributes", "#documents");
  // The menu of levels stays while it is used, so that it keeps the focus.
  $("#levels").hidden = !levels.some((level) => level.path === path);
}

export function showMetadata({ shape, type, chunks, unit, rectilinear, format, attributes, moreAttributes, documents, pyramid }, path) {
  const facts = [["shape", shapeText(shape)], ["type", type]];
  const stored = (rectilinear ? "varying, up to " : "") + shapeText(chunks ?? []);
  if (`${chunks}` !== `${unit}`) facts.push(["chunks", shapeText(unit)], ["shards", stored]);
  else if (unit?.length) facts.push(["chunks", stored]);
  show($("#layout"), [...facts, ["format", `Zarr ${format}`]], definitions);
  show($("#attributes"), moreAttributes ? [...attributes, ["…", `${count(moreAttributes, "more attribute")}, under Metadata`]] : attributes, definitions);
  show($("#documents"), documents, () => [documents.join("\n")]);

  levels = !pyramid ? [] : [
    { ...pyramid.levels[0], path: pyramid.path, text: "to suit the zoom" },
    ...pyramid.levels.map((level) => ({ ...level, text: `${levelName(pyramid, level.path)} · ${shapeText(level.shape)}` })),
  ];
  $("#levels").hidden = !pyramid;
  show($("#level"), levels, () => levels.map(({ path, text }) => element("option", { value: nameOf(path) }, text)));
  if (pyramid && $("#level").value !== nameOf(path)) $("#level").value = nameOf(path);
}

$("#level").onchange = (event) => {
  const [from, to] = [choice.get("array"), event.target.value].map((name) => levels.find(({ path }) => nameOf(path) === name).shape);
  const at = choice.numbers("at").map((cell, axis) => Math.floor((cell * to[axis]) / from[axis]));
  choice.set({ array: event.target.value, at, holes: "" });
};
