// The top of the page: the journal at work, and whether journald answers.
import { $, element, say, show, warn } from "./dom.js";
import { bytes, count, number, words } from "./format.js";

const SAMPLES = 60;
const samples = [];
let heardAt;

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

export function showSilence(cause) {
  showState("Not connected", "bad");
  warn($("#alarm"), words(cause, heardAt && `What you see is from ${heardAt.toLocaleTimeString()}.`));
  document.body.classList.add("silent");
}

export function showStatus(status) {
  const last = samples.at(-1);
  const rate = (name) => (last && status.now > last.now ? (1000 * Math.max(status[name] - last[name], 0)) / (status.now - last.now) : 0);
  const sample = { ...status, byteRate: rate("bytes"), writeRate: Math.round(rate("writes")) };
  if (samples.push(sample) > SAMPLES) samples.shift();
  heardAt = new Date();

  const name = status.location.split("/").at(-1);
  document.title = `${name} · zarrjournal`;
  document.body.className = status.readOnly ? "read-only" : "";
  say($("#name"), name);
  say($("#location"), status.location);
  if (status.readOnly) showState("Read-only", "");
  else if (status.conflicts || status.failure) showState("Needs attention", "bad");
  else if (status.complete) showState("Plain view complete", "good");
  else showState("Writes waiting", "busy");
  const conflicts = status.conflicts && `Another tool changed ${count(status.conflicts, "key")} under waiting writes: see zj resolve.`;
  warn($("#alarm"), conflicts || (status.failure && `The last compaction failed: ${status.failure}`));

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
    element("li", { title: `since ${new Date(job.began).toLocaleString()}` }, `${job.name} · ${count(job.writes, "write")}, ${bytes(job.bytes)}`)));
}
