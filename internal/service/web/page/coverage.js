// The map of which cells are compacted, waiting or never written.
import { choice } from "./choice.js";
import { paint, parseColour } from "./colours.js";
import { $, clear, element, say, show, swatch, warn } from "./dom.js";
import { Feed, decode } from "./feed.js";
import { count, levelName, percent, phrases } from "./format.js";
import { resetHoles, showHoles } from "./holes.js";
import { Picture } from "./picture.js";

// A pixel of the map takes at least this many of the screen's on a side, so that one alone can be seen.
const PIXEL_SIZE = 2;

let scene;

const picture = new Picture($("#map"), "map", (cell) => choice.set({ at: scene.at.map((at, axis) => cell[axis] ?? at) }));
const feed = new Feed("map", $("#map"), draw, (error) => tell(error.message));

function tell(message) {
  picture.tell(message);
  clear("#shares", "#legend", "#rings");
  say($("#age"), "");
  warn($("#map .warning"), "");
  resetHoles();
}

export function resetCoverage() {
  feed.reset();
  picture.reset();
  tell("Loading…");
}

export function showCoverage(shown) {
  const { path, version, stamp, shape, busiestAxes } = (scene = shown);
  const axes = picture.axes(scene, busiestAxes ?? []);
  const cells = axes.length ? axes.map((axis) => shape[axis]) : [1, shape[0] ?? 1];
  feed.want({ path, version, axes, size: picture.room(cells, PIXEL_SIZE), holes: choice.numbers("holes")[0] ?? 0 }, stamp);
}

function draw(answer) {
  const { counts, legend, rows, columns } = answer;
  const { shape, names, pyramid, path } = scene;
  const states = decode(answer.states);
  const others = names.filter((_, axis) => shape[axis] > 1 && axis !== rows.axis && axis !== columns.axis);
  const heading = [pyramid?.path === path && `level ${levelName(pyramid, pyramid.levels[0].path)}`, others.length && `through all of ${others.join(", ")}`];
  const keyOf = (state) => legend.find((key) => key.state === state);
  const context = picture.place(answer, names, { describe: (pixel) => keyOf(states[pixel]).name, heading: phrases(...heading) });
  paint(context, states, legend.map((_, state) => parseColour(keyOf(state).colour)));
  say($("#age"), answer.lagging && answer.age > 3 ? `· ${answer.age} s ago` : "");
  warn($("#map .warning"), answer.warning);

  const cells = { compacted: counts.compacted, waiting: counts.waiting, "never written": counts.missing };
  const besides = (name) => Object.entries(cells).reduce((sum, [other, n]) => (other === name ? sum : sum + n), 0);
  show($("#shares"), counts, () => legend.filter((key) => cells[key.name]).map((key) => swatch("span", key.colour, (1000 * cells[key.name]) / besides())));
  show($("#legend"), counts, () => legend.map(({ name, colour }) => name in cells
    ? element("li", { title: count(cells[name], "cell") }, swatch("i", colour), name, element("b", {}, percent(cells[name], besides(name))))
    : element("li", { title: "Some cells behind the pixel were written, and some not" }, swatch("i", colour), name)));
  showRings(answer);
  showHoles(answer, scene);
}

// Draws the eye to the holes that are mere dots, if they are few.
function showRings({ rows, columns, holes, totalHoles }) {
  const [FEW, DOT] = [30, 1 / 40];
  const spans = (totalHoles > FEW ? [] : holes).map(({ start, count }) => [rows, columns].map(({ axis, step, pixels }) =>
    (axis < 0 ? { middle: 0.5, share: 0 } : { middle: (start[axis] + count[axis] / 2) / (step * pixels), share: count[axis] / (step * pixels) })));
  show($("#rings"), spans.filter((both) => columns.axis >= 0 && both.every(({ share }) => share < DOT)), (dots) => dots.map(([down, across]) => {
    const ring = element("span", { className: "ring" });
    Object.assign(ring.style, { top: `${100 * down.middle}%`, left: `${100 * across.middle}%` });
    return ring;
  }));
}
