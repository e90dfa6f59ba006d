// Asks journald, and keeps the parts of the page up to date.

export async function ask(name, parameters, signal) {
  let response;
  try {
    response = await fetch(`api/${name}?${new URLSearchParams(parameters)}`, { signal });
  } catch {
    throw new Error("journald does not answer. After a restart, zj status prints its URL.");
  }
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const decode = (base64) => Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));

// A feed rests for this many times as long as its last answer took, so that it takes little from the writers.
const REST = 4;
// What answers an earlier choice may stay in sight for this long, so that a dragged slider does not flicker.
const PATIENCE_MS = 300;

// Feeds one part of the page, with one request at a time. While that part answers an earlier choice than
// the newest, it is aria-busy, and soon also has the class "overdue", which hides it.
export class Feed {
  #wish;
  #shown = {};
  #request;
  #restsUntil = 0;
  #timer;

  constructor(name, node, draw, fail) {
    Object.assign(this, { name, node, draw, fail });
  }

  // The stamp says which state of the store is wanted. An answer that says it is lagging is asked for again.
  want(parameters, stamp) {
    const key = JSON.stringify(parameters);
    const changed = key !== this.#wish?.key;
    this.#wish = { parameters, stamp, key };
    if (changed && this.#request && performance.now() - this.#request.began > PATIENCE_MS) this.#abort();
    this.#proceed();
  }

  get isCurrent() {
    return this.#wish?.key === this.#shown.key;
  }

  // Forgets what is shown and what is under way.
  reset() {
    this.#abort();
    this.#shown = {};
    this.#wish = undefined;
    this.#flag(false);
  }

  #abort() {
    this.#request?.controller.abort();
    this.#request = undefined;
  }

  #flag(behind) {
    this.node.ariaBusy = String(behind);
    if (behind) this.#timer ??= setTimeout(() => this.node.classList.add("overdue"), PATIENCE_MS);
    else {
      this.#timer = clearTimeout(this.#timer);
      this.node.classList.remove("overdue");
    }
  }

  async #proceed() {
    const wish = this.#wish;
    const behind = wish.key !== this.#shown.key;
    this.#flag(behind);
    if (this.#request || (!behind && (wish.stamp === this.#shown.stamp || performance.now() < this.#restsUntil))) return;
    const request = (this.#request = { controller: new AbortController(), began: performance.now() });
    const { answer, error } = await ask(this.name, wish.parameters, request.controller.signal).then((answer) => ({ answer }), (error) => ({ error }));
    if (request !== this.#request) return;
    this.#request = undefined;
    this.#restsUntil = performance.now() + REST * (performance.now() - request.began);
    this.#shown = { key: wish.key, stamp: error || answer.lagging ? undefined : wish.stamp };
    this.#flag(false);
    if (error) this.fail(error);
    else this.draw(answer);
    if (this.#wish && this.#wish.key !== wish.key) this.#proceed();
  }
}
