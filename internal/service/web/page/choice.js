// What the reader has chosen. It is kept in the URL, so that Reload, Back and a pasted link show the same.

// Changes to one choice that follow each other this fast, as a slider's do, are one step for Back.
const BURST_MS = 400;

const read = () => new URLSearchParams(location.hash.slice(1));
const listeners = [];
let choices = read();
let burst;

const announce = () => listeners.forEach((listener) => listener());
const fragment = () => `#${String(choices).replaceAll("%2C", ",").replaceAll("%2F", "/")}`;

function endBurst() {
  if (!burst) return;
  clearTimeout(burst.timer);
  burst = undefined;
  history.replaceState(null, "", fragment());
}

export const choice = {
  get: (name) => choices.get(name) ?? "",
  // Anybody can type a URL, so what is no whole number counts as 0.
  numbers: (name) => choice.get(name).split(",").filter(Boolean).map((text) => (/^\d{1,16}$/.test(text) ? Number(text) : 0)),
  onChange: (listener) => listeners.push(listener),

  // An empty value takes a choice back. source names a control that changes many times in a row.
  set(changes, source) {
    const continues = source !== undefined && source === burst?.source;
    if (continues) clearTimeout(burst.timer);
    else endBurst();
    for (const [name, value] of Object.entries(changes)) {
      if (`${value}` === "") choices.delete(name);
      else choices.set(name, value);
    }
    if (!continues && String(choices) !== String(read())) history.pushState(null, "", fragment());
    if (source !== undefined) burst = { source, timer: setTimeout(endBurst, BURST_MS) };
    announce();
  },

  // Records a default, which is no step for Back.
  assume(name, value) {
    choices.set(name, value);
    history.replaceState(null, "", fragment());
    announce();
  },
};

// Makes a text field edit a choice.
export function bindField(field, name, alsoChanges = {}) {
  const update = () => field.value === choice.get(name) || (field.value = choice.get(name));
  field.oninput = () => choice.set({ ...alsoChanges, [name]: field.value }, name);
  choice.onChange(update);
  update();
}

addEventListener("popstate", () => {
  burst = clearTimeout(burst?.timer);
  choices = read();
  announce();
});
