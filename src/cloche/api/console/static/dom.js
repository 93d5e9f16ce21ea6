// Builds elements. Strings become text, and the page's policy forbids any way to parse them as HTML.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...shown(children));
  return element;
}

// A browser takes minutes to lay out a letter with thousands of accents.
const tamed = (it) => (typeof it === "string" ? it.replace(/(\p{M}{8})\p{M}+/gu, "$1") : it);
const shown = (children) => children.flat(Infinity).filter((it) => it || it === 0).map(tamed);

function split(words, rest) {
  const [tag, ...classes] = words.split(".");
  const given = rest[0]?.constructor === Object ? rest.shift() : {};
  return [tag, { class: classes.join(" ") || null, ...given }, rest];
}

// h("td.quiet", {title: "…"}, "text", child)
export function h(words, ...rest) {
  const [tag, attributes, children] = split(words, rest);
  return fill(document.createElement(tag), attributes, children);
}

export function svg(words, ...rest) {
  const [tag, attributes, children] = split(words, rest);
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const FOCUSABLE = "a, button, input, select, summary, [tabindex]";
const markOf = (it) => [it.closest("[data-key]")?.dataset.key, it.tagName, it.textContent].join();

// Replaces an element's content. The keyboard's place, and any scrolling, stay where they were.
// Content that looks the same is kept with its handlers, so a row's data-key must tell it apart.
export function draw(parent, ...children) {
  const fresh = h("div", children);
  const isSame = (it, at) => it.isEqualNode(parent.childNodes[at]);
  if (fresh.childNodes.length === parent.childNodes.length && [...fresh.childNodes].every(isSame)) return;
  const mark = parent.contains(document.activeElement) && markOf(document.activeElement);
  const left = parent.querySelector(".scroll")?.scrollLeft;
  parent.replaceChildren(...fresh.childNodes);
  if (left) parent.querySelector(".scroll")?.scrollTo({ left });
  if (mark) [...parent.querySelectorAll(FOCUSABLE)].find((it) => markOf(it) === mark)?.focus({ preventScroll: true });
}

const ICONS = {
  sandbox: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  snapshot: "M4 8h3l2-3h6l2 3h3v11H4zM12 10a3 3 0 1 0 .01 0",
  image: "M12 4l9 4.5-9 4.5-9-4.5zM3 12.5l9 4.5 9-4.5M3 16.5l9 4.5 9-4.5",
  volume: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  secret: "M5 11h14v10H5zM8 11V7a4 4 0 0 1 8 0v4M12 15v2",
  key: "M8 11a4.5 4.5 0 1 0 .01 0M11.5 12.5L20 4M16 8l3 3",
  usage: "M4 4v16h17M9 16v-5M14 16V7M19 16v-7",
  audit: "M12 3l8 3v6c0 5-4 8-8 9-4-1-8-4-8-9V6zM9 12l2 2 4-4",
  team: "M9 4a3.5 3.5 0 1 0 .01 0M2 20c0-7 14-7 14 0M16 4.5a3.3 3.3 0 0 1 0 6.2M19 15c2 1 3 3 3 5",
  terminal: "M3 5h18v14H3zM7 10l3 2-3 2M13 15h4",
  folder: "M3 5h6l2 3h10v11H3z",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
  globe: "M12 3a9 9 0 1 0 .01 0M3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18",
  screen: "M3 4h18v12H3zM8 20h8M12 16v4",
  agent: "M4 5h16v11h-9l-4 4v-4H4z",
  plus: "M12 5v14M5 12h14",
  theme: "M20 14A8.5 8.5 0 1 1 10 4a7 7 0 0 0 10 10",
  leave: "M10 4H4v16h6M15 8l4 4-4 4M19 12H9",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
