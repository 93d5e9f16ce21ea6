// Signs in, draws the frame, and shows the page that the address names.

import { get, hasSession, may, post, redeem, session, signOut } from "./api.js";
import { draw, h, icon } from "./dom.js";
import { sentence } from "./format.js";
import { button, choice, complaint, empty, toast } from "./parts.js";
import audit from "./pages/audit.js";
import hosts from "./pages/hosts.js";
import images from "./pages/images.js";
import keys from "./pages/keys.js";
import sandbox from "./pages/sandbox.js";
import sandboxes from "./pages/sandboxes.js";
import secrets from "./pages/secrets.js";
import { approval, brand, explained, signIn, takeNextPage } from "./pages/signin.js";
import snapshots from "./pages/snapshots.js";
import teams from "./pages/teams.js";
import usage from "./pages/usage.js";
import volumes from "./pages/volumes.js";

// Each has its title, its icon, the action that it needs, and the heading of its group.
const PAGES = {
  sandboxes: [sandboxes, "Sandboxes", "sandbox", "sandboxes:read"],
  snapshots: [snapshots, "Snapshots", "snapshot", "snapshots:read"],
  images: [images, "Images", "image", "images:read", "Library"],
  volumes: [volumes, "Volumes", "volume", "volumes:read", "Library"],
  secrets: [secrets, "Secrets", "secret", "secrets:read", "Library"],
  usage: [usage, "Usage", "usage", "usage:read", "Team"],
  keys: [keys, "Keys", "key", "keys:read", "Team"],
  audit: [audit, "Audit log", "audit", "audit:read", "Team"],
  teams: [teams, "Teams", "team", "teams:read", "Server"],
  hosts: [hosts, "Hosts", "sandbox", "hosts:read", "Server"],
};
const [app, root] = [document.getElementById("app"), document.documentElement];
const [nav, page, banner] = [h("nav", { "aria-label": "Pages" }), h("div.stack"), h("div.notice.warn", { hidden: true })];
const main = h("main.stack", { tabindex: -1 }, banner, page);
let shown = new AbortController();

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("cloche.theme", (root.dataset.theme = isDark ? "light" : "dark"));
}

async function switchTeam({ target }) {
  await redeem((await post("console/tickets", { team: target.value })).ticket);
  location.hash = location.hash.split("/").slice(0, 2).join("/");
  location.reload();
}

function frame({ name, role, team, teams }) {
  const tool = (picture, label, work) => button(icon(picture), work, ".bare", { "aria-label": label, title: label });
  const who = h("div", h("p.name", { title: name }, name), h("p.quiet", `${sentence(role)} · ${team}`));
  const person = h("div.person", who, tool("theme", "Switch between light and dark", switchTheme), tool("leave", "Sign out", signOut));
  const side = h("aside.side", brand(), teams.length > 1 && choice("Team", teams, switchTeam, team), nav, person);
  return h("div.shell", button("Skip to the page", () => main.focus(), ".skip"), side, main);
}

async function route() {
  if (!location.hash.startsWith("#/") && location.hash.includes("=")) return location.reload();
  const allowed = Object.entries(PAGES).filter(([, it]) => may(it[3]));
  const [name = allowed[0]?.[0], ...rest] = location.hash.split("/").slice(1).filter(Boolean);
  const link = ([key, [, title, picture, , group]], at) => [
    group !== allowed[at - 1]?.[1][4] && h("p", group),
    h("a", { href: `#/${key}`, "aria-current": key === name && "page" }, icon(picture), title),
  ];
  draw(nav, allowed.map(link));
  shown.abort();
  document.querySelector("dialog")?.close();
  const { signal } = (shown = new AbortController());
  const [list, title] = allowed.find(([key]) => key === name)?.[1] ?? [];
  const render = name === "login" ? approval : name === "sandboxes" && rest.length ? sandbox : list;
  document.title = title ? `${title} · Cloche` : "Cloche";
  const missing = () => empty("globe", "There is no such page", "Or your role does not include it.");
  const content = await Promise.resolve().then(() => (render ?? missing)(signal, ...rest)).catch(complaint);
  if (signal.aborted) return;
  const wasHere = page.contains(document.activeElement);
  page.replaceChildren(...h("div", content).childNodes);
  if (wasHere) (page.querySelector(".tabs [aria-current]") ?? main).focus({ preventScroll: true });
}

async function start() {
  root.dataset.theme = localStorage.getItem("cloche.theme") ?? "";
  const given = new URLSearchParams(location.hash.startsWith("#/") ? "" : location.hash.slice(1));
  let trouble = given.get("error");
  if (given.size) history.replaceState(null, "", takeNextPage() || location.pathname);
  try {
    if (given.has("ticket")) await redeem(given.get("ticket")).catch((error) => (trouble = error));
    if (hasSession()) session.me = await get("me");
  } catch (error) {
    trouble ??= error.status !== 401 && error;
  }
  if (!session.me) {
    addEventListener("hashchange", () => location.reload());
    return draw(app, await signIn(trouble));
  }
  session.onWarning = (text) => Object.assign(banner, { hidden: !text, textContent: text && `${sentence(text)}.` });
  draw(app, frame(session.me));
  if (trouble) toast(complaint(explained(trouble)));
  addEventListener("hashchange", route);
  route();
}

addEventListener("keydown", (event) => {
  const search = event.key === "/" && !event.target.closest("input, textarea, select") && page.querySelector("[type=search]");
  if (search) (event.preventDefault(), search.focus());
});
start();
