// The list of arrays and pyramids, and which of them have holes.
import { bindField, choice } from "./choice.js";
import { $, element, moveByArrows, say, show, warn } from "./dom.js";
import { Feed } from "./feed.js";
import { count, levelName, nameOf, number, percent, phrases, shapeText } from "./format.js";

let listing;
let tallies = {};
let talliedVersion;

export const chosenPath = () => (choice.get("array") === "/" ? "" : choice.get("array") || undefined);

const arraysFeed = new Feed("arrays", $("#arrays"), (answer) => {
  listing = answer;
  warn($("#arrays-error"), "");
  draw();
}, (error) => {
  listing = { arrays: [], total: 0, failed: true };
  warn($("#arrays-error"), error.message);
  draw();
});
const talliesFeed = new Feed("tallies", $("#array-count"), (answer) => useTallies(answer.tallies), () => useTallies({}));

function useTallies(known) {
  tallies = known;
  draw();
}

export function showListing(version, stamp) {
  if (version !== talliedVersion) {
    [tallies, talliedVersion] = [{}, version];
    talliesFeed.reset();
  }
  const parameters = { filter: choice.get("filter"), version };
  arraysFeed.want(parameters, stamp);
  talliesFeed.want(parameters, stamp);
  draw();
}

// Says how much of an array or of each of a pyramid's levels is missing. No word means that nothing is.
function badgeOf({ path, levels }) {
  const found = (levels ?? [path]).map((path) => ({ path, ...(Object.hasOwn(tallies, path) && tallies[path]) }));
  const holed = found.filter(({ missing }) => missing > 0);
  const failed = found.find(({ failure }) => failure);
  if (holed.length) {
    const { missing, cells } = holed[0];
    const text = !levels ? `${percent(missing, cells - missing)} missing`
      : `holes in level${holed.length > 1 ? "s" : ""} ${holed.map((level) => levelName({ path }, level.path)).join(", ")}`;
    return { text, tone: "bad", title: `${count(missing, "cell")} never written` };
  }
  if (failed) return { text: "not checked", tone: "", title: failed.failure };
  return found.some(({ cells }) => cells === undefined) ? { text: "checking…", tone: "", title: "" } : null;
}

// Arrays of one shape are mostly compared at one place, so that place stays.
function choose(entry, previous) {
  const place = `${entry.shape}` === `${previous?.shape}` ? {} : { at: "", axes: "", map: "", zoom: "" };
  choice.set({ array: nameOf(entry.path), holes: "", ends: "", ...place });
}

function draw() {
  if (!listing) return;
  const path = chosenPath();
  if (path === undefined && listing.arrays.length && arraysFeed.isCurrent) {
    choice.assume("array", nameOf(listing.arrays[0].path));
    return;
  }
  const current = listing.arrays.find((entry) => entry.path === path || entry.levels?.includes(path));
  const all = listing.arrays.map((entry) => ({ ...entry, badge: badgeOf(entry), current: entry === current }));
  const holed = all.filter(({ badge }) => badge?.tone === "bad").length;
  const onlyHoled = ($("#only-holed").checked = choice.get("only") === "holes");
  say($("#array-count"), listing.total ? `· ${phrases(number(listing.total), holed && `${number(holed)} with holes`)}` : "");
  say($("#arrays-note"), listing.total > all.length ? `Only the first ${all.length} are listed and checked. Filter for the others.`
    : !all.length && choice.get("filter") ? "No name has all of these words." : "");
  show($("#arrays"), all.filter(({ badge }) => badge || !onlyHoled), (entries) => entries.map((entry) => {
    const { path, shape, type, levels, badge } = entry;
    const name = nameOf(path);
    const cut = path.lastIndexOf("/") + 1;
    const folders = name.slice(0, cut).split(/(?<=\/)/).flatMap((folder) => [folder, element("wbr", {})]);
    return element("li", {}, element("button", { name, ariaCurrent: String(entry.current), onclick: () => choose(entry, current) },
      element("span", { className: "name" }, element("span", { className: "quiet" }, ...folders), element("b", {}, name.slice(cut))),
      element("small", {}, type ? phrases(shapeText(shape ?? []), type, levels && count(levels.length, "level")) : "malformed"),
      badge ? element("span", { className: `pill ${badge.tone}`, title: badge.title }, badge.text) : ""));
  }));
  $("#nothing").hidden = all.length > 0 || choice.get("filter") !== "" || Boolean(listing.failed);
}

moveByArrows($("#arrays"));
bindField($("#filter"), "filter");
$("#only-holed").onchange = (event) => choice.set({ only: event.target.checked ? "holes" : "" });
