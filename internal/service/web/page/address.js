// The URL at which other programs read an array, and whether they get what the page shows.
import { choice } from "./choice.js";
import { $, say, warn } from "./dom.js";

// Without a layout, there is no address.
export function showAddress(layout, path) {
  const { version, inVersion, differs, format } = layout ?? {};
  const url = inVersion ? new URL(`v/${version}/${path.split("/").map(encodeURIComponent).join("/")}`, location).href : "";
  $("#addresses").hidden = !url;
  say($("#address-version"), `Version ${version}`);
  say($("#address"), url);
  say($("#viewer-address"), url && `zarr${format}://${url.replace(/\/?$/, "/")}`);
  warn($("#address-note"), !layout ? ""
    : !inVersion ? "This array has no URL yet. It gets one with the next version."
    : differs ? `These URLs give version ${version}, and so not what you see above, which includes the writes that wait.` : "");
  $("#show-version").hidden = !url || !differs;
  $("#show-version").onclick = () => {
    $("#version").focus({ preventScroll: true }); // this button is about to go
    choice.set({ version });
  };
}

for (const address of [$("#address"), $("#viewer-address")]) address.onfocus = () => getSelection().selectAllChildren(address);
