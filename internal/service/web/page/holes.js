// The list of an array's holes. Choosing one shows it among the values.
import { choice } from "./choice.js";
import { $, clear, element, moveByArrows, offer, say, show } from "./dom.js";
import { count, labelRange, number, phrases, words } from "./format.js";
import { reveal } from "./values.js";

export function resetHoles() {
  clear("#holes");
  say($("#holes-note"), "");
  $("#hole-pages").hidden = true;
}

export function showHoles({ holes, firstHole, holesAtOnce, totalHoles, counts }, { shape, names }) {
  const paged = totalHoles > holesAtOnce;
  const none = counts.compacted + counts.waiting ? "Every cell is written." : "The array has no cells.";
  say($("#holes-note"), !totalHoles ? none : phrases(`${count(counts.missing, "cell")} never written, in ${count(totalHoles, "hole")}`,
    paged && `${number(firstHole + 1)} to ${number(firstHole + holes.length)} are listed`));
  $("#hole-pages").hidden = !paged;
  offer($("#earlier-holes"), firstHole > 0 && (() => choice.set({ holes: firstHole - holesAtOnce || "" })));
  offer($("#later-holes"), firstHole + holesAtOnce < totalHoles && (() => choice.set({ holes: firstHole + holesAtOnce })));
  show($("#holes"), holes, () => holes.map((hole) => {
    const labels = hole.labels.map(({ texts, units }, axis) => {
      const range = hole.count[axis] < shape[axis] && labelRange(texts?.[0], texts?.[1], units);
      return range && words(names[axis], range);
    });
    return element("li", {}, element("button", { name: hole.text, onclick: () => reveal(hole) },
      element("code", {}, hole.text), element("span", { className: "quiet" }, phrases(...labels))));
  }));
}

moveByArrows($("#holes"));
