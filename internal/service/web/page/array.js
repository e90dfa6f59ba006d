// Shows one array: its metadata, its coverage and a slice of its values.
import { $, Feed, count, decode, element, number, say, shapeText, show, warn } from "./common.js";
import { Picture, paintValues, ramp } from "./picture.js";

let wanted; // the array, the version and the stamp to show
let visit = 0;
let layout; // of the array that is shown
let at = []; // the cell that the slice goes through

const map = new Picture($("#map"), refresh, ({ start, end }, axis) => (at[axis] = Math.floor((start + end - 1) / 2)));
const slice = new Picture($("#slice"), refresh);
const isWanted = ({ path, version }) => path === wanted.path && version === wanted.version;
const ifWanted = (use) => (answer, asked) => isWanted(asked) && use(answer, asked);

const metadataFeed = new Feed("array", ifWanted(showMetadata), ifWanted((error) => {
  layout = undefined;
  warn($("#array-error"), error.message);
  $(".pictures").hidden = true;
  for (const id of ["#layout", "#holes", "#attributes", "#documents"]) show($(id), null, () => []);
}));
const mapFeed = new Feed("map", ifWanted(showMap), ifWanted((error) => map.tell(error.message)));
const sliceFeed = new Feed("slice", ifWanted(showSlice), ifWanted((error) => {
  slice.tell(error.message);
  show($("#range"), null, () => []);
}));

export function showArray(path, version, stamp, newest) {
  if (path !== wanted?.path) {
    layout = undefined;
    at = [];
    for (const picture of [map, slice]) picture.reset();
    for (const id of ["#shares", "#legend", "#holes", "#range"]) show($(id), null, () => []);
  }
  // Coming back to an array asks for it again, since its part of the page was cleared.
  if (!wanted || !isWanted({ path, version })) visit++;
  wanted = { path, version, stamp };
  say($("#path"), path || "/");
  const key = path.split("/").map(encodeURIComponent).join("/");
  say($("#address"), new URL(`v/${encodeURIComponent(version || newest)}/${key}`, location).href);
  metadataFeed.want({ path, version, visit }, stamp);
  refresh();
}

function refresh() {
  if (!layout) return;
  const { path, version, stamp } = wanted;
  mapFeed.want({ path, version, visit, axes: map.axes }, stamp);
  sliceFeed.want({ path, version, visit, axes: slice.axes, at: [...at] }, stamp);
}

// A document that JavaScript cannot parse, for a NaN say, is still there to read as text.
function parse(text) {
  try {
    return JSON.parse(text, (_, value, context) => (typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value)) ?? {};
  } catch {
    return {};
  }
}

const definitions = (pairs) => pairs.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]);

function showMetadata(answer) {
  const { shape, chunks, unit, rectilinear, documents } = answer;
  const v3 = parse(documents["zarr.json"]);
  const attributes = v3.attributes ?? parse(documents[".zattrs"]);
  const given = v3.dimension_names ?? attributes._ARRAY_DIMENSIONS;
  layout = { shape, names: shape.map((_, axis) => String(given?.[axis] ?? `axis ${axis}`)) };
  if (at.length !== shape.length) map.axes = slice.axes = [];
  at = shape.map((length, axis) => Math.max(Math.min(at[axis] ?? 0, length - 1), 0));

  const facts = [["shape", shapeText(shape)], ["type", answer.type]];
  const stored = (rectilinear ? "varying, up to " : "") + shapeText(chunks ?? []);
  if (`${chunks}` !== `${unit}`) facts.push(["chunks", shapeText(unit)], ["shards", stored]);
  else if (unit?.length) facts.push(["chunks", stored]);
  show($("#layout"), [...facts, ["format", `Zarr ${answer.format}`]], definitions);
  show($("#attributes"), Object.entries(attributes).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]), definitions);
  show($("#documents"), documents, () => [Object.values(documents).join("\n")]);
  warn($("#array-error"), "");
  $(".pictures").hidden = false;
  refresh();
}

// Rounding never turns a few cells into none, or nearly all into all.
function percent(part, whole) {
  const share = (100 * part) / whole;
  if (part === 0 || part === whole) return `${part && 100}%`;
  return share < 0.1 ? "<0.1%" : share > 99.9 ? ">99.9%" : `${share.toFixed(1)}%`;
}

function swatch(tag, colour, grow = "") {
  const made = element(tag, {});
  Object.assign(made.style, { background: colour, flexGrow: grow });
  return made;
}

async function showMap(answer, asked) {
  const image = await createImageBitmap(new Blob([decode(answer.png)]));
  if (!isWanted(asked) || !layout) return;
  const { shape, counts, legend } = answer;
  map.place(answer, { shape, names: layout.names }, (ranges) => ranges).drawImage(image, 0, 0);
  say($("#age"), answer.age > 3 && answer.stamp !== wanted.stamp ? `· ${answer.age} s ago` : "");

  const total = counts.compacted + counts.waiting + counts.missing;
  const cells = { compacted: counts.compacted, waiting: counts.waiting, "never written": counts.missing };
  show($("#shares"), counts, () => legend.filter((key) => cells[key.name]).map((key) => swatch("span", key.colour, (1000 * cells[key.name]) / total)));
  show($("#legend"), counts, () => legend.map(({ name, colour }) => name in cells
    ? element("li", { title: count(cells[name], "cell") }, swatch("i", colour), name, element("b", {}, percent(cells[name], total)))
    : element("li", { title: "Some cells behind the pixel were written, and some not" }, swatch("i", colour), name)));
  const more = answer.totalHoles - answer.holes.length;
  show($("#holes"), [answer.holes, more], ([holes]) => holes.length
    ? ["Missing", ...holes.map((hole) => element("code", {}, hole)), more ? ` and ${number(more)} more` : ""]
    : ["Every cell is written."]);
}

const valueText = (value) => String(Number.isInteger(value) ? value : +value.toPrecision(6));

function showSlice(answer) {
  if (!layout) return;
  const values = new Float64Array(decode(answer.values).buffer);
  const context = slice.place({ ...answer, sampled: true }, layout, (ranges, pixel) => `${ranges} = ${valueText(values[pixel])}`);
  show($("#range"), paintValues(context, values), (ends) => ends.map((end) => element("span", {}, valueText(end))));

  // An axis of the picture needs a slider too if only a window of it is shown.
  const whole = [answer.rows, answer.columns].filter((side) => side.step * side.pixels >= layout.shape[side.axis]).map((side) => side.axis);
  const free = layout.shape.flatMap((length, axis) => (length > 1 && !whole.includes(axis) ? [[axis, length, layout.names[axis]]] : []));
  show($("#sliders"), free, () => free.map(([axis, length, name]) => {
    const output = element("output", {});
    const oninput = (event) => {
      output.value = at[axis] = event.target.valueAsNumber;
      refresh();
    };
    return element("label", {}, element("span", { className: "clipped" }, name), element("input", { type: "range", max: length - 1, oninput }), output);
  }));
  free.forEach(([axis], i) => ($("input", $("#sliders").children[i]).value = $("output", $("#sliders").children[i]).value = at[axis]));
}

$("#ramp").getContext("2d").putImageData(new ImageData(ramp, 256), 0, 0);
