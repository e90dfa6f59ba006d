// Polls journald, and tells each part of the page which state of the store to show.
import { showArray } from "./array.js";
import { choice } from "./choice.js";
import { ask } from "./feed.js";
import { showHistory } from "./history.js";
import { showListing } from "./listing.js";
import { showSilence, showStatus } from "./status.js";

const POLL_MS = 1000;
// A journald that is suspended or cut off refuses nothing: it only never answers.
const SILENCE_MS = 3000;
const GIVE_UP_MS = 30_000;

let status;

function refresh() {
  if (!status) return;
  const version = choice.get("version");
  const stamp = /^\d+$/.test(version) ? version : status.stamp;
  showArray(version, stamp);
  showListing(version, stamp);
  showHistory(status);
}

async function poll() {
  if (!document.hidden || !status) {
    const silence = setTimeout(showSilence, SILENCE_MS, "journald does not answer. It may be suspended, or very busy.");
    const answer = await ask("status", {}, AbortSignal.timeout(GIVE_UP_MS)).catch((error) => showSilence(error.message));
    clearTimeout(silence);
    if (answer) {
      showStatus((status = answer));
      refresh();
    }
  }
  setTimeout(poll, POLL_MS);
}

choice.onChange(refresh);
poll();
