// What the parts of the page share. Text from the store only ever becomes text nodes.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const shown = new WeakMap();

// Rebuilds a node only if its data changed, so that focus, selections and open menus survive a poll.
export function show(node, data, build) {
  const text = JSON.stringify(data);
  if (shown.get(node) !== text) node.replaceChildren(...build(data));
  shown.set(node, text);
}

export function say(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function warn(node, text) {
  say(node, text);
  node.hidden = !text;
}

export async function ask(name, parameters = {}) {
  const response = await fetch(`api/${name}?${new URLSearchParams(parameters)}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// A feed rests for this many times as long as its last answer took, so that it takes little from the writers.
const REST = 4;

// Keeps one part of the page up to date, with one request at a time and only for the newest wish.
export class Feed {
  #wish;
  #busy = false;
  #shown = {};
  #restsUntil = 0;

  constructor(name, draw, fail) {
    Object.assign(this, { name, draw, fail });
  }

  // The stamp says which state of the store is wanted. An answer with an older one is asked for again.
  async want(parameters, stamp) {
    this.#wish = { parameters, stamp, key: JSON.stringify(parameters) };
    if (this.#busy || (this.#wish.key === this.#shown.key && performance.now() < this.#restsUntil)) return;
    for (this.#busy = true; this.#shown.key !== this.#wish.key || this.#shown.stamp !== this.#wish.stamp; ) {
      const wish = this.#wish;
      try {
        const began = performance.now();
        const answer = await ask(this.name, wish.parameters);
        this.#restsUntil = began + (REST + 1) * (performance.now() - began);
        this.#shown = { key: wish.key, stamp: answer.stamp ?? wish.stamp };
        await this.draw(answer, wish.parameters);
      } catch (error) {
        this.#shown = {};
        this.fail(error, wish.parameters);
      }
      if (this.#wish.key === wish.key) break;
    }
    this.#busy = false;
  }
}

// The choices that a bookmark keeps.
export const choice = {
  get: (name) => new URLSearchParams(location.hash.slice(1)).get(name),
  set(name, value) {
    const choices = new URLSearchParams(location.hash.slice(1));
    if (value === "") choices.delete(name);
    else choices.set(name, value);
    location.hash = choices;
  },
};

export const number = (n) => n.toLocaleString("en");
export const count = (n, thing) => `${number(n)} ${thing}${n === 1 ? "" : "s"}`;
export const shapeText = (shape) => shape.map(number).join(" × ") || "scalar";
export const decode = (base64) => Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 5);
  const scaled = n / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}
