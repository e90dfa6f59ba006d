// A slice of an array's values, with its colour scale and its zoom.
import { choice } from "./choice.js";
import { BLANK, LOWEST, SHADES, UNWRITTEN, UNWRITTEN_COLOUR, paint } from "./colours.js";
import { $, clear, element, isShortcut, offer, say, show, swatch, warn } from "./dom.js";
import { Feed, decode } from "./feed.js";
import { levelName, phrases, sideText, words } from "./format.js";
import { showLine } from "./line.js";
import { Picture } from "./picture.js";
import { showSliders } from "./sliders.js";

// Zooming in ends at about so many cells on the longer side.
const FEWEST_CELLS = 8;

let scene;
let plane; // the axes in the picture
let windowed = []; // those of them that are shown in part
let fixed = []; // the other axes, with the labels of the slice that is shown

const picture = new Picture($("#slice"), "axes");
const feed = new Feed("slice", $("#slice"), draw, (error) => tell(error.message));
const zoom = () => choice.numbers("zoom")[0] || 1;
const longest = () => Math.max(1, ...plane.map((axis) => scene.shape[axis]));

function tell(message) {
  picture.tell(message);
  fixed = [];
  clear("#range", "#blanks");
  $("#ramp").hidden = $("#fix-scale").hidden = true;
  showLine();
  say($("#verdict"), "");
  warn($("#slice .warning"), "");
}

export function resetValues() {
  feed.reset();
  picture.reset();
  tell("Loading…");
  clear("#sliders");
  windowed = [];
  for (const button of [$("#zoom-in"), $("#zoom-out")]) offer(button);
}

// The last two axes make the picture, unless one of them has a single cell and another has more.
function defaultAxes(shape) {
  const all = [...shape.keys()];
  const long = all.filter((axis) => shape[axis] > 1);
  return shape.length < 2 ? [] : (long.length < 2 ? [...new Set([...long, ...all.toReversed()])].slice(0, 2).sort((a, b) => a - b) : long.slice(-2));
}

export function showValues(shown) {
  const { path, version, stamp, shape, at } = (scene = shown);
  const axes = picture.axes(scene, defaultAxes(shape));
  plane = axes.length ? axes : [...shape.keys()];
  const cells = [1, 1, ...plane.map((axis) => Math.min(shape[axis], Math.ceil(longest() / zoom())))].slice(-2);
  feed.want({ path, version, axes, at, zoom: zoom(), ends: choice.get("ends"), size: picture.room(cells, 1) }, stamp);
  updateSliders();
  offer($("#zoom-in"), longest() / zoom() > FEWEST_CELLS && (() => zoomTo(2 * zoom(), picture.centre)));
  offer($("#zoom-out"), zoom() > 1 && (() => zoomTo(Math.floor(zoom() / 2), picture.centre)));
}

// A label belongs to one index, so none is shown until the slice at the sliders' position has come.
const updateSliders = () => showSliders(scene, plane, windowed, feed.isCurrent ? fixed : []);

function zoomTo(factor, cell) {
  choice.set({ zoom: factor > 1 ? factor : "", at: scene.at.map((at, axis) => cell[axis] ?? at) });
}

// Moves the slice to a hole, and zooms in until the hole is too wide to fall between two samples.
export function reveal({ start, count }) {
  const SAMPLES = 64;
  const thinnest = Math.min(...plane.filter((axis) => count[axis] < scene.shape[axis]).map((axis) => count[axis]));
  const cell = start.map((first, axis) => (plane.includes(axis) ? first + Math.floor(count[axis] / 2) : first));
  picture.cursor = cell;
  zoomTo(2 ** Math.ceil(Math.log2(longest() / (SAMPLES * thinnest))), cell);
  $("#slice .frame").scrollIntoView({ block: "nearest" });
}

function draw(answer) {
  const { texts, units, range, rows, columns, scale } = answer;
  fixed = answer.fixed;
  const shades = decode(answer.shades);
  const describe = (pixel) => (shades[pixel] === UNWRITTEN ? `never written (reads as ${answer.fill})` : words(texts[pixel], shades[pixel] !== BLANK && units));
  const heading = phrases(answer.path !== scene.path && `level ${levelName(scene.pyramid, answer.path)}`, ...fixed.map((side) => sideText(side, scene.names[side.axis])));
  paint(picture.place(answer, scene.names, { sampled: true, describe, heading }), shades, SHADES);

  const onScale = range.length > 0 && scale !== "identity";
  $("#ramp").hidden = !onScale || range[0] === range[1];
  show($("#range"), onScale ? [range[0], phrases(scale === "magnitude" && "magnitude", units), range[1]] : [], (all) => all.map((text, i) => element(i === 1 ? "small" : "span", {}, text)));
  showLine(onScale && rows.axis < 0 && columns.pixels > 1 && shades, range);
  offerToFixScale(answer);
  const blanks = new Set(texts.filter((_, pixel) => shades[pixel] === BLANK));
  const blankText = blanks.size > 3 ? "not finite or missing" : [...blanks].sort().join(" or ");
  const unwritten = shades.includes(UNWRITTEN);
  show($("#blanks"), [unwritten, blankText], () => [
    unwritten ? element("li", {}, swatch("i", UNWRITTEN_COLOUR), "never written") : "",
    blankText ? element("li", {}, element("i", { className: "hatched" }), blankText) : "",
  ]);
  windowed = [rows, columns].filter(({ axis, start, end }) => end - start < answer.shape[axis]).map(({ axis }) => axis);
  const every = `Every ${rows.step > 1 || columns.step > 1 ? "sampled " : ""}cell of this ${windowed.length ? "window" : "slice"}`;
  say($("#verdict"), shades.some((shade) => shade >= LOWEST) ? "" : `${every} is ${[blankText, unwritten && "unwritten"].filter(Boolean).join(" or ")}.`);
  warn($("#slice .warning"), words(answer.warning, answer.narrowed && "The whole slice is too much to read, so this is a window of it. The sliders move it.",
    answer.exceeds && "Some values lie beyond this scale, and are shown at its ends."));
  updateSliders();
}

function offerToFixScale({ ends, endsFixed }) {
  const box = $("#fix-scale input");
  $("#fix-scale").hidden = !ends;
  box.checked = endsFixed;
  box.onchange = () => choice.set({ ends: box.checked ? ends : "" });
}

paint($("#ramp").getContext("2d"), SHADES.slice(LOWEST).map((_, i) => LOWEST + i), SHADES);
picture.canvas.ondblclick = () => $("#zoom-in").click();
picture.canvas.addEventListener("keydown", (event) => isShortcut(event) || ({ "+": $("#zoom-in"), "=": $("#zoom-in"), "-": $("#zoom-out") })[event.key]?.click());
