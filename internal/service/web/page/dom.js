// Builds and updates nodes. Text from the store only ever becomes text nodes.

export const $ = (selector, within = document) => within.querySelector(selector);

// A control's name tells show() which new control takes over its focus.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const shown = new WeakMap();
const lists = new WeakSet();
const controlsIn = (node) => [...node.querySelectorAll("[name]")];

// Rebuilds a node only if its data changed, so that selections and open menus survive a poll. The focus survives anyway.
export function show(node, data, build) {
  const text = JSON.stringify(data);
  if (shown.get(node) === text) return;
  shown.set(node, text);
  const focused = node.contains(document.activeElement) ? document.activeElement.name : undefined;
  node.replaceChildren(...build(data));
  const controls = controlsIn(node);
  const heir = focused === undefined ? undefined : controls.find(({ name }) => name === focused) ?? controls[0];
  if (lists.has(node)) makeTabStop(node, heir ?? controls.find(({ ariaCurrent }) => ariaCurrent === "true") ?? controls[0]);
  heir?.focus({ preventScroll: true });
}

export const clear = (...selectors) => selectors.forEach((selector) => show($(selector), null, () => []));

function makeTabStop(list, chosen) {
  for (const control of controlsIn(list)) control.tabIndex = control === chosen ? 0 : -1;
}

// Makes a long list one stop for the Tab key. The arrow keys move within it.
export function moveByArrows(list) {
  lists.add(list);
  list.onkeydown = (event) => {
    const controls = controlsIn(list);
    const at = controls.indexOf(event.target);
    const next = controls[{ ArrowUp: at - 1, ArrowLeft: at - 1, ArrowDown: at + 1, ArrowRight: at + 1, Home: 0, End: controls.length - 1 }[event.key]];
    if (!next || isShortcut(event)) return;
    event.preventDefault();
    makeTabStop(list, next);
    next.focus();
  };
}

// The browser keeps its own keys, such as Alt+Left for Back.
export const isShortcut = (event) => event.altKey || event.ctrlKey || event.metaKey;

// Gives a button its action, or none. A button that was really disabled would drop the focus.
export function offer(button, action) {
  button.onclick = action || null;
  button.ariaDisabled = String(!action);
}

export function say(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function warn(node, text) {
  say(node, text);
  node.hidden = !text;
}

export function swatch(tag, colour, grow = "") {
  const made = element(tag, {});
  Object.assign(made.style, { background: colour, flexGrow: grow });
  return made;
}
