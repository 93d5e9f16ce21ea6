// What pages are made of.

import { draw, h, icon } from "./dom.js";
import { moment, relative, sentence } from "./format.js";

export const complaint = (error) =>
  h("div.notice.bad", { role: "alert" }, h("p", sentence(error.message)), !error.hint?.includes("openapi") && error.hint && h("p.quiet", error.hint));

export function toast(content) {
  const shown = typeof content === "string" ? h("div.notice", content) : content;
  document.getElementById("toasts").append(shown);
  setTimeout(() => shown.remove(), shown.matches(".bad") ? 12000 : 4000);
}

// It takes no second press while its work runs, and keeps the focus.
export function button(label, work, looks = "", attributes = {}) {
  async function onclick({ currentTarget: it }) {
    if (it.ariaDisabled) return;
    it.ariaDisabled = "true";
    try {
      await work();
    } catch (error) {
      if (error.name !== "AbortError") toast(complaint(error));
    }
    it.ariaDisabled = null;
  }
  return h(`button${looks}`, { type: "button", onclick, ...attributes }, label);
}

export const adding = (label, work) => button([icon("plus"), label], work, ".primary");
export const actions = (...buttons) => h("div.row.end", buttons);
export const when = (seconds, never = "–") => h("span.quiet", { title: seconds && moment(seconds) }, seconds ? relative(seconds) : never);
export const named = (name, under) => [h("span.name", name), under && h("code.under", under)];
export const tags = (texts) => h("div.row", texts.map((it) => h("span.tag", it)));

export const heading = (title, about, ...tools) =>
  h("header.row", h("div.grow", h("h1", title), about && h("p.quiet", about)), tools);

export const card = (title, body, ...tools) =>
  h("section.card", (title || tools.length > 0) && h("header", title && h("h2", title), tools), body);

export const empty = (picture, title, advice, example) =>
  h("div.empty", icon(picture), h("h2", title), h("p", advice), typeof example === "string" ? h("code", example) : example);

const TONES = {
  good: ["running", "ok", "allowed", "ready", "completed", "idle"],
  warn: ["paused", "creating", "deleting", "refused", "working", "waiting", "public", "pending", "in_progress"],
  bad: ["failed", "denied", "lost", "expired"],
};

export function badge(word, text = word) {
  const tone = Object.keys(TONES).find((it) => TONES[it].includes(word));
  return h(tone ? `span.badge.${tone}` : "span.badge", text);
}

export function tile(label, value, limit, share) {
  const filled = h("i");
  filled.style.width = `${Math.min(share, 1) * 100}%`;
  const bar = limit != null && h(share >= 0.8 ? "div.bar.full" : "div.bar", filled);
  return h("div.card.tile", h("span.quiet", label), h("b", value, limit != null && h("small", ` of ${limit}`)), bar);
}

export const facts = (pairs) =>
  h("dl.padded", Object.entries(pairs).filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));

// `columns` has a function of the item for each title. The title "" is for buttons.
export function table(items, columns, otherwise, keyOf = (item) => item.id ?? item.path ?? item.name) {
  if (!items.length) return otherwise;
  const titles = Object.keys(columns).map((it) => h("th", { scope: "col" }, it || h("span.unseen", "Actions")));
  const row = (item) => h("tr", { "data-key": keyOf(item) }, Object.values(columns).map((cell) => h("td", cell(item))));
  return h("div.scroll", h("table", h("thead", h("tr", titles)), h("tbody", items.map(row))));
}

export function choice(label, options, onchange, chosen) {
  const each = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  const pairs = Array.isArray(options) ? options.map((it) => [it, it]) : Object.entries(options);
  return h("select", { "aria-label": label, onchange }, pairs.map(each));
}

// An element that shows what `render` gives: now, at refresh(), and every few seconds while it is seen.
export function live(signal, render, seconds = 0) {
  const element = h("div.stack", h("p.quiet.padded", "Loading…"));
  let [latest, timer] = [0, 0];
  element.refresh = async () => {
    const turn = ++latest;
    clearTimeout(timer);
    let pause = seconds;
    // Each failure is in the audit log, and what has gone does not come back.
    const content = await render().catch((error) => {
      pause = [403, 404].includes(error.status) ? 0 : seconds * 5;
      return complaint(error);
    });
    if (turn !== latest || signal.aborted) return;
    draw(element, content);
    if (pause) timer = setTimeout(tick, pause * 1000);
  };
  function tick() {
    const isBusy = document.hidden || element.contains(getSelection().anchorNode) && !getSelection().isCollapsed;
    if (isBusy || element.querySelector(":active, [aria-disabled]")) timer = setTimeout(tick, 500);
    else element.refresh();
  }
  signal.addEventListener("abort", () => clearTimeout(timer));
  queueMicrotask(element.refresh);
  return element;
}
