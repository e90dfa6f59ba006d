// The sliders that move a slice through an array, or a window over it.
import { choice } from "./choice.js";
import { $, element, say, show } from "./dom.js";
import { labelRange } from "./format.js";

let position;

// An axis of the picture gets a slider only while a part of it is shown.
export function showSliders({ shape, names, at }, plane, windowed, labelled) {
  position = at;
  const free = [...shape.keys()].filter((axis) => shape[axis] > 1 && (!plane.includes(axis) || windowed.includes(axis)));
  show($("#sliders"), [free, names], () => free.map((axis) => {
    const oninput = ({ target }) => target.validity.valid && target.value !== "" && choice.set({ at: position.with(axis, target.valueAsNumber) }, `slider ${axis}`);
    return element("div", { className: "slider" }, element("span", {}, names[axis]),
      element("input", { type: "range", name: `slider ${axis}`, ariaLabel: names[axis], oninput }),
      element("input", { type: "number", name: `index ${axis}`, ariaLabel: `Index along ${names[axis]}`, min: 0, oninput }),
      element("output", {}));
  }));
  for (const [i, axis] of free.entries()) {
    const row = $("#sliders").children[i];
    const { texts, units } = labelled.find((side) => side.axis === axis)?.labels ?? {};
    say($("output", row), labelRange(texts?.[0], texts?.[0], units));
    for (const input of row.querySelectorAll("input")) {
      input.max = shape[axis] - 1;
      // A poll leaves alone what is being typed.
      if (row.dataset.index !== `${at[axis]}` || input !== document.activeElement) input.value = at[axis];
    }
    row.dataset.index = at[axis];
  }
}
