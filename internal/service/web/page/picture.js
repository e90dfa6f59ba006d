// A canvas whose sides are two axes of an array.
import { $, element, number, say, show } from "./common.js";

// Dark to light, so that order survives in grey and for any kind of colour vision.
const STOPS = [[22, 18, 66], [58, 62, 148], [40, 122, 172], [46, 176, 160], [150, 214, 116], [252, 240, 150]];

export const ramp = Uint8ClampedArray.from({ length: 1024 }, (_, i) => {
  const place = ((i >> 2) / 256) * (STOPS.length - 1);
  const stop = Math.floor(place);
  return i % 4 === 3 ? 255 : STOPS[stop][i % 4] + (place - stop) * (STOPS[stop + 1][i % 4] - STOPS[stop][i % 4]);
});

// Paints the finite values, leaves the others clear, and returns the least and the greatest.
export function paintValues(context, values) {
  let [least, most] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [least, most] = [Math.min(least, value), Math.max(most, value)];
  }
  const image = context.createImageData(context.canvas.width, context.canvas.height);
  const [pixels, colours] = [new Uint32Array(image.data.buffer), new Uint32Array(ramp.buffer)];
  values.forEach((value, i) => {
    if (Number.isFinite(value)) pixels[i] = colours[Math.round(255 * ((value / 2 - least / 2) / (most / 2 - least / 2) || 0))];
  });
  context.putImageData(image, 0, 0);
  return least <= most ? [least, most] : [];
}

export class Picture {
  axes = []; // as chosen; none leaves it to journald
  #shown;

  // changed is called after a choice of axes or a click, and pick with each side's cells under the click.
  constructor(figure, changed, pick) {
    Object.assign(this, { figure, changed, canvas: $(".frame canvas", figure) });
    const readout = $(".readout", figure);
    this.canvas.onmousemove = (event) => say(readout, this.#describe(event));
    this.canvas.onmouseleave = () => say(readout, this.#shown?.caption ?? "");
    this.canvas.onclick = (event) => {
      for (const side of this.#under(event)) if (side.axis >= 0) pick?.(side, side.axis);
      changed();
    };
  }

  reset() {
    this.axes = [];
    this.tell("Loading…");
    show($(".axes", this.figure), null, () => []);
  }

  tell(message) {
    this.#shown = undefined;
    say($(".message", this.figure), message);
    say($(".readout", this.figure), "");
  }

  // Sizes the canvas for an answer, and returns its context.
  place({ rows, columns, start = [], sampled = false }, { shape, names }, describe) {
    const sides = [rows, columns].map((side) => {
      const first = start[side.axis] ?? 0;
      return { ...side, first, length: Math.min(side.step * side.pixels, (shape[side.axis] ?? 1) - first), name: names[side.axis] };
    });
    const caption = sides.filter((side) => side.axis >= 0)
      .map((side) => `${side.name} [${side.first}:${side.first + side.length}]${side.step > 1 ? ` by ${number(side.step)}` : ""}`).join(" · ");
    this.#shown = { sides, sampled, describe, caption };
    say($(".message", this.figure), "");
    if (!this.canvas.matches(":hover")) say($(".readout", this.figure), caption);
    // True to shape, but never a sliver.
    this.canvas.style.setProperty("--aspect", Math.min(Math.max(sides[1].length / sides[0].length || 1, 1 / 3), 6));
    this.#offerAxes(rows.axis < 0 ? [] : [rows.axis, columns.axis], names);
    return Object.assign(this.canvas, { width: columns.pixels, height: rows.pixels }).getContext("2d");
  }

  #offerAxes(axes, names) {
    show($(".axes", this.figure), [axes, names], () => axes.map((current, side) => {
      const onchange = (event) => {
        const chosen = Number(event.target.value);
        this.axes = axes.includes(chosen) ? axes.toReversed() : axes.with(side, chosen);
        this.changed();
      };
      const options = names.map((name, value) => element("option", { value, selected: value === current }, name));
      return element("label", {}, ["down", "across"][side], element("select", { onchange }, ...options));
    }));
  }

  #under(event) {
    const fractions = [event.offsetY / this.canvas.clientHeight, event.offsetX / this.canvas.clientWidth];
    return (this.#shown?.sides ?? []).map((side, i) => {
      const pixel = Math.min(Math.max(Math.floor(fractions[i] * side.pixels), 0), side.pixels - 1);
      const start = side.first + pixel * side.step;
      return { ...side, pixel, start, end: Math.min(start + (this.#shown.sampled ? 1 : side.step), side.first + side.length) };
    });
  }

  #describe(event) {
    if (!this.#shown) return "";
    const [row, column] = this.#under(event);
    const ranges = [row, column].filter((side) => side.axis >= 0)
      .map(({ name, start, end }) => `${name} [${start}${end - start > 1 ? `:${end}` : ""}]`).join(" · ");
    return this.#shown.describe(ranges, row.pixel * column.pixels + column.pixel);
  }
}
