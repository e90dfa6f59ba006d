// A canvas whose sides are two axes of an array, and the cell that the pointer or the keyboard is on.
import { choice } from "./choice.js";
import { $, element, isShortcut, say, show } from "./dom.js";
import { cellRange, labelRange, number, phrases, sideText, words } from "./format.js";

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
// A picture is true to shape, but never a sliver.
const aspectOf = ([down, across]) => clamp(across / down || 1, 1 / 3, 6);
const TALLEST = 380;

export class Picture {
  #shown;
  #pointer; // its place in the window
  #cursor = []; // for each axis, a cell of the array, or of a pyramid's finest level

  // The axes are the choice of that name. pick gets the cell of a click or of Enter, as a sparse array.
  constructor(figure, choiceName, pick) {
    Object.assign(this, { figure, choiceName, canvas: $(".frame canvas", figure) });
    const follow = (pointer) => {
      this.#pointer = pointer;
      this.#showReadout();
    };
    this.canvas.onpointermove = (event) => follow([event.clientY, event.clientX]);
    this.canvas.onpointerleave = () => follow(undefined);
    this.canvas.onclick = (event) => {
      follow([event.clientY, event.clientX]);
      this.#moveCursor(this.#underPointer());
      pick?.(this.#cursor);
    };
    this.canvas.onfocus = () => this.canvas.matches(":focus-visible") && this.#moveCursor(this.#underCursor() ?? [0, 0]);
    this.canvas.onkeydown = (event) => {
      if (!this.#shown || isShortcut(event)) return;
      const [row, column] = this.#underCursor() ?? [0, 0];
      const [across, down] = [event.shiftKey ? 10 : 1, (event.shiftKey ? 10 : 1) * (this.#shown.upward ? -1 : 1)];
      const pixel = {
        ArrowUp: [row - down, column], ArrowDown: [row + down, column], ArrowLeft: [row, column - across], ArrowRight: [row, column + across],
        Home: [row, 0], End: [row, Infinity], PageUp: [-down * Infinity, column], PageDown: [down * Infinity, column], Enter: [row, column],
      }[event.key];
      if (!pixel) return;
      event.preventDefault();
      this.#pointer = undefined;
      this.#moveCursor(pixel);
      if (event.key === "Enter") pick?.(this.#cursor);
    };
  }

  // Returns the chosen axes, or the default if the URL has none that fit, and offers others.
  axes({ shape, names }, otherwise) {
    const chosen = choice.numbers(this.choiceName);
    const axes = chosen.length === 2 && chosen[0] !== chosen[1] && Math.max(...chosen) < shape.length ? chosen : otherwise;
    show($(".axes", this.figure), [axes, names], () => axes.map((current, side) => {
      const name = ["rows", "columns"][side];
      const onchange = (event) => {
        const axis = Number(event.target.value);
        choice.set({ [this.choiceName]: axes.includes(axis) ? axes.toReversed() : axes.with(side, axis) });
      };
      const options = names.map((text, value) => element("option", { value, selected: value === current }, text));
      return element("label", {}, name, element("select", { name, onchange }, ...options));
    }));
    return axes;
  }

  // Returns how many pixels of some size fit down and across, in a picture of so many cells.
  // The browser would drop whole rows of a picture that has more.
  room(cells, pixelSize) {
    const width = Math.min($(".frame", this.figure).clientWidth, TALLEST * aspectOf(cells));
    return [width / aspectOf(cells), width].map((length) => Math.max(Math.floor((length * Math.min(devicePixelRatio, 1)) / pixelSize), 1));
  }

  reset() {
    this.#cursor = [];
    this.tell("Loading…");
    show($(".axes", this.figure), null, () => []);
  }

  // Shows words in place of the picture.
  tell(message) {
    this.#shown = undefined;
    say($(".message", this.figure), message);
    show($(".caption", this.figure), null, () => []);
    this.#showReadout();
  }

  // Sizes the canvas for an answer, and returns its context. A pixel of a sampled picture is only its first cell.
  // describe says what a pixel holds, and heading what the whole picture shows.
  place({ rows, columns, factors = [] }, names, { sampled, describe, heading }) {
    const sides = [rows, columns].map((side) => ({ ...side, name: names[side.axis], factor: factors[side.axis] ?? 1 }));
    const upward = rows.labels.northward;
    this.#shown = { sides, sampled, describe, upward };
    const lines = sides.map((side, i) => side.axis >= 0 && phrases(`${i ? "→" : upward ? "↑" : "↓"} ${sideText(side, side.name)}`,
      side.step > 1 && (sampled ? `1 cell in ${number(side.step)}` : `${number(side.step)} to a pixel`).replaceAll(" ", "\u00a0")));
    show($(".caption", this.figure), [...lines, heading].filter(Boolean), (all) => all.map((line) => element("div", {}, line)));
    say($(".message", this.figure), "");
    const stage = $(".stage", this.figure);
    const aspect = aspectOf(sides.map(({ start, end }) => end - start));
    stage.style.setProperty("--aspect", aspect);
    stage.style.setProperty("--widest", `${TALLEST * aspect}px`);
    stage.classList.toggle("upward", upward);
    Object.assign(this.canvas, { width: columns.pixels, height: rows.pixels });
    this.#showReadout();
    return this.canvas.getContext("2d");
  }

  // The cursor's cell if it is in sight, and otherwise the one in the middle, as a sparse array.
  get centre() {
    return this.#underCursor() ? this.#cursor : this.#cellAt(this.#shown?.sides.map(({ pixels }) => Math.floor(pixels / 2)));
  }

  set cursor(cell) {
    this.#cursor = cell;
    this.#showReadout();
  }

  #cellAt(pixel) {
    const cell = [];
    this.#shown?.sides.forEach(({ axis, start, step, pixels, factor }, i) => {
      if (axis >= 0) cell[axis] = Math.ceil((start + step * clamp(pixel[i], 0, pixels - 1)) * factor);
    });
    return cell;
  }

  #moveCursor(pixel) {
    if (pixel) this.cursor = this.#cellAt(pixel);
  }

  #ifInside(pixel) {
    return pixel?.every((at, i) => at >= 0 && at < this.#shown.sides[i].pixels) ? pixel : undefined;
  }

  #underCursor() {
    return this.#ifInside(this.#shown?.sides.map(({ axis, start, step, factor }) => (axis < 0 ? 0 : Math.floor((this.#cursor[axis] / factor - start) / step))));
  }

  #underPointer() {
    if (!this.#pointer || !this.#shown) return undefined;
    const { top, left, height, width } = this.canvas.getBoundingClientRect();
    const [down, across] = [(this.#pointer[0] - top) / height, (this.#pointer[1] - left) / width];
    return this.#ifInside([this.#shown.upward ? 1 - down : down, across].map((share, i) => Math.floor(share * this.#shown.sides[i].pixels)));
  }

  #showReadout() {
    const [cursor, marker] = [this.#underCursor(), $(".cursor", this.figure)];
    marker.hidden = !cursor || this.#cursor.length === 0;
    if (cursor) {
      const [top, left] = cursor.map((at, i) => `${(100 * (at + 0.5)) / this.#shown.sides[i].pixels}%`);
      Object.assign(marker.style, { top, left });
    }
    const pixel = this.#underPointer() ?? cursor;
    say($(".readout", this.figure), pixel ? this.#describe(pixel) : "");
  }

  #describe(pixel) {
    const { sides, sampled, describe } = this.#shown;
    const place = sides.map(({ axis, name, start, end, step, labels }, i) => {
      const first = start + pixel[i] * step;
      const next = Math.min(first + (sampled ? 1 : step), end);
      const label = labelRange(labels.texts?.[pixel[i]], labels.texts?.[pixel[i]], labels.units);
      return axis >= 0 && words(name, cellRange(first, next), label && next - first > 1 && "from", label);
    });
    return [phrases(...place), describe(pixel[0] * sides[1].pixels + pixel[1])].filter(Boolean).join(" = ");
  }
}
