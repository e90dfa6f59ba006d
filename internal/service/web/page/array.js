// Keeps the parts that show one array in step with each other.
import { showAddress } from "./address.js";
import { choice } from "./choice.js";
import { resetCoverage, showCoverage } from "./coverage.js";
import { $, say, warn } from "./dom.js";
import { Feed } from "./feed.js";
import { nameOf } from "./format.js";
import { chosenPath } from "./listing.js";
import { resetMetadata, showMetadata } from "./metadata.js";
import { resetValues, showValues } from "./values.js";

let wanted = {}; // the array's path, the version and the stamp
let layout; // what journald says about that array

const feed = new Feed("array", $("#layout"), (answer) => {
  layout = answer;
  warn($("#array-error"), "");
  $(".pictures").hidden = false;
  showMetadata(layout, wanted.path);
  showAddress(layout, wanted.path);
  showPictures();
}, (error) => {
  reset();
  warn($("#array-error"), error.message);
  $(".pictures").hidden = true;
});

// Nothing of one array or version may stay under the name of another.
function reset() {
  layout = undefined;
  resetMetadata(wanted.path);
  showAddress();
  resetCoverage();
  resetValues();
}

export function showArray(version, stamp) {
  const path = chosenPath();
  const changed = path !== wanted.path || version !== wanted.version;
  wanted = { path, version, stamp };
  if (changed) {
    feed.reset();
    reset();
    warn($("#array-error"), "");
  }
  $("#array").hidden = path === undefined;
  if (path === undefined) return;
  say($("#path"), nameOf(path));
  feed.want({ path, version }, stamp);
  showPictures();
}

function showPictures() {
  if (!layout) return;
  const chosen = choice.numbers("at");
  const at = layout.shape.map((length, axis) => Math.max(Math.min(chosen[axis] ?? 0, length - 1), 0));
  const scene = { ...wanted, ...layout, version: wanted.version, at };
  showCoverage(scene);
  showValues(scene);
}

new ResizeObserver(() => requestAnimationFrame(showPictures)).observe($("#map .frame"));
