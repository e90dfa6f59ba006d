// Polls journald, and shows the journal, the list of arrays and the history.
import { $, Feed, ask, bytes, choice, count, element, number, say, shapeText, show, warn } from "./common.js";
import { showArray } from "./array.js";

const POLL_MS = 1000;
const SAMPLES = 60;
// Tags change without a new version, so the history is also asked for this often.
const HISTORY_MS = 5000;

const samples = [];
let status;
let listing;
let versions = [];
let before = "";
let trouble = "";

const complain = (error) => (trouble = error.message);
const arrays = new Feed("arrays", (answer) => { listing = answer; showArrays(); }, complain);
const history = new Feed("history", (answer) => { versions = answer; showHistory(); }, complain);
const chosenVersion = () => choice.get("version") ?? "";

function chart(svg, values) {
  const top = Math.max(...values, 1);
  const points = values.map((value, i) => `${(100 * i) / Math.max(values.length - 1, 1)},${40 - (40 * value) / top}`).join(" ");
  $("polyline", svg).setAttribute("points", points);
  $("path", svg).setAttribute("d", `M0,40 ${points} 100,40Z`);
}

function showState(text, tone) {
  say($("#state"), text);
  $("#state").className = `pill ${tone}`;
}

function showStatus() {
  const last = samples.at(-1);
  const rate = (name) => (last && status.now > last.now ? (1000 * Math.max(status[name] - last[name], 0)) / (status.now - last.now) : 0);
  const sample = { ...status, byteRate: rate("bytes"), writeRate: Math.round(rate("writes")) };
  if (samples.push(sample) > SAMPLES) samples.shift();

  const name = status.location.split("/").at(-1);
  document.title = `${name} · zarrjournal`;
  document.body.classList.toggle("read-only", status.readOnly);
  say($("#name"), name);
  say($("#location"), status.location);
  if (status.readOnly) showState("Read-only", "");
  else if (status.conflicts || status.failure) showState("Needs attention", "bad");
  else if (status.complete) showState("Plain view complete", "good");
  else showState("Writes waiting", "busy");
  const conflicts = status.conflicts && `Another tool changed ${count(status.conflicts, "key")} under waiting writes: see zj resolve.`;
  warn($("#alarm"), conflicts || (status.failure && `The last compaction failed: ${status.failure}`) || trouble);
  trouble = "";

  say($("#rate"), `${bytes(sample.byteRate)}/s`);
  say($("#rate-note"), `${count(sample.writeRate, "write")}/s · ${number(status.writes)} since the start`);
  say($("#backlog"), bytes(status.waitingBytes));
  say($("#backlog-note"), `${count(status.waitingWrites, "write")} · log of ${bytes(status.logBytes)}`);
  chart($("#rate-chart"), samples.map((s) => s.byteRate));
  chart($("#backlog-chart"), samples.map((s) => s.waitingBytes));
  say($("#newest"), number(status.version));
  const behind = !status.readOnly && status.published !== status.version;
  say($("#newest-note"), `${bytes(status.storedBytes)} stored${behind ? ` · plain view at ${status.published}` : ""}`);
  say($("#job-count"), number(status.openJobs));
  show($("#jobs"), status.jobs, (jobs) => jobs.map((job) =>
    element("li", { className: "clipped", title: `since ${new Date(job.began).toLocaleString()}` },
      `${job.name} · ${count(job.writes, "write")}, ${bytes(job.bytes)}`)));
}

function showArrays() {
  if (!listing) return;
  const chosen = choice.get("array") ?? (listing.arrays.length ? listing.arrays[0].path || "/" : null);
  say($("#array-count"), listing.total ? `· ${number(listing.total)}` : "");
  say($("#arrays-note"), listing.total > listing.arrays.length ? `The first ${listing.arrays.length}: filter for others.` : "");
  show($("#arrays"), [listing.arrays, chosen], () => listing.arrays.map(({ path, shape, type }) => {
    const name = path || "/";
    return element("li", {}, element("button", { title: name, ariaCurrent: String(name === chosen), onclick: () => choice.set("array", name) },
      element("b", { className: "clipped" }, name),
      element("small", { className: "clipped" }, type ? `${shapeText(shape ?? [])} · ${type}` : "malformed")));
  }));
  $("#nothing").hidden = chosen !== null || $("#filter").value !== "";
  $("#array").hidden = chosen === null;
  if (chosen !== null) showArray(chosen === "/" ? "" : chosen, chosenVersion(), stamp(), status.version);
}

function showHistory() {
  const chosen = chosenVersion();
  const cell = (className, ...children) => element("td", { className }, ...children);
  show($("#history"), [versions, chosen], () => versions.map((v) => element("tr", { ariaCurrent: String(`${v.version}` === chosen) },
    cell("", element("button", { disabled: v.collected, title: v.collected ? "Collected" : "Show this version", onclick: () => choice.set("version", v.version) }, v.version),
      ...v.tags.map((tag) => element("span", { className: "tag" }, tag))),
    cell("quiet", new Date(v.time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" })),
    cell("quiet", v.kind), cell("wide", v.message),
    cell("number", number(v.writes)), cell("number", number(v.keys)), cell("number", bytes(v.bytes)))));
  $("#older").hidden = !versions.at(-1)?.version;
  $("#newer").hidden = before === "";

  const options = new Map([["", status.readOnly ? "newest version" : "all writes, live"]]);
  if (chosen) options.set(chosen, `version ${chosen}`);
  for (const v of versions.filter((v) => !v.collected)) {
    options.delete(`${v.version}`);
    options.set(`${v.version}`, [`version ${v.version}`, ...v.tags].join(" · "));
  }
  show($("#version"), [[...options], chosen], ([all]) => all.map(([value, text]) => element("option", { value, selected: value === chosen }, text)));
}

const stamp = () => (chosenVersion() ? `${chosenVersion()}.0` : status.stamp);

function refresh() {
  if (!status) return;
  arrays.want({ filter: $("#filter").value, version: chosenVersion() }, stamp());
  history.want({ before }, `${status.version} ${Math.floor(status.now / HISTORY_MS)}`);
  showArrays();
  showHistory();
}

async function poll() {
  try {
    if (!document.hidden || !status) {
      status = await ask("status");
      showStatus();
      refresh();
    }
  } catch (error) {
    showState("Not connected", "bad");
    warn($("#alarm"), error instanceof TypeError ? "journald does not answer. After a restart, zj status prints its URL." : error.message);
  }
  setTimeout(poll, POLL_MS);
}

function turnTo(version) {
  before = version;
  refresh();
}

addEventListener("hashchange", refresh);
$("#filter").oninput = refresh;
$("#version").onchange = (event) => choice.set("version", event.target.value);
$("#older").onclick = () => turnTo(versions.at(-1).version);
$("#newer").onclick = () => turnTo("");
poll();
