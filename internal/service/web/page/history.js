// The table of versions, and the menu that chooses one.
import { bindField, choice } from "./choice.js";
import { $, element, moveByArrows, offer, say, show } from "./dom.js";
import { Feed } from "./feed.js";
import { bytes, number, phrases } from "./format.js";

// Tags change without a new version, so the history is also asked for this often.
const RENEW_MS = 5000;

let known = { versions: [], tags: [], older: 0 };
let note = "";
let readOnly;

const feed = new Feed("history", $("#history"), (answer) => {
  known = answer;
  note = !choice.get("find") ? "" : answer.older ? `Messages were searched back to version ${number(answer.older)}.` : answer.versions.length ? "" : "No version matches.";
  draw();
}, (error) => {
  note = error.message;
  draw();
});

export function showHistory(status) {
  readOnly = status.readOnly;
  const find = choice.get("find").trim();
  // A search may read many versions, so the clock does not renew it.
  feed.want({ before: choice.get("before"), find }, `${status.version} ${find || Math.floor(status.now / RENEW_MS)}`);
  draw();
}

function row(v, chosen) {
  const cell = (className, ...children) => element("td", { className }, ...children);
  const ariaCurrent = String(`${v.version}` === chosen);
  const button = element("button", { name: v.version, ariaCurrent, title: v.collected ? "Collected" : "Show this version" }, v.version);
  offer(button, !v.collected && (() => choice.set({ version: v.version })));
  return element("tr", { ariaCurrent },
    cell("", button, ...v.tags.map((tag) => element("span", { className: "tag" }, tag))),
    cell("quiet", new Date(v.time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" })),
    cell("quiet", v.kind), cell("wide", v.message),
    cell("number", number(v.writes)), cell("number", number(v.keys)), cell("number", bytes(v.bytes)));
}

function draw() {
  const chosen = choice.get("version");
  const { versions, tags, older } = known;
  show($("#history"), [versions, chosen], () => versions.map((v) => row(v, chosen)));
  say($("#history-note"), note);
  offer($("#older"), older > 0 && (() => choice.set({ before: older })));
  offer($("#newer"), choice.get("before") && (() => choice.set({ before: "" })));

  const offered = new Set([chosen, ...versions.filter((v) => !v.collected).concat(tags).map((v) => `${v.version}`)]);
  const options = [...offered].filter(Boolean).sort((a, b) => b - a)
    .map((version) => [version, phrases(`version ${version}`, ...tags.filter((tag) => `${tag.version}` === version).map((tag) => tag.name))]);
  show($("#version"), [["", readOnly ? "newest version" : "all writes, live"], ...options], (all) => all.map(([value, text]) => element("option", { value }, text)));
  if ($("#version").value !== chosen) $("#version").value = chosen;
}

moveByArrows($("#history"));
bindField($("#find"), "find", { before: "" });
$("#version").onchange = (event) => choice.set({ version: event.target.value });
