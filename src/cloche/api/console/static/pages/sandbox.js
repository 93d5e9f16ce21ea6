// One sandbox: its state, what can be done to it, and its tabs.

import { get, may, post, remove } from "../api.js";
import { ask, confirm, field } from "../dialogs.js";
import { h } from "../dom.js";
import { badge, button, empty, live, toast } from "../parts.js";
import agents from "../tabs/agents.js";
import desktop from "../tabs/desktop.js";
import files from "../tabs/files.js";
import network from "../tabs/network.js";
import overview from "../tabs/overview.js";
import previews from "../tabs/previews.js";
import processes from "../tabs/processes.js";
import terminal from "../tabs/terminal.js";
import { family } from "./snapshots.js";

const TABS = {
  overview: [overview, "Overview", "sandboxes:read"],
  terminal: [terminal, "Terminal", "commands:read"],
  files: [files, "Files", "files:read"],
  processes: [processes, "Processes", "commands:read"],
  previews: [previews, "Previews", "ports:read"],
  desktop: [desktop, "Desktop", "desktop:read"],
  snapshots: [family, "Snapshots and forks", "snapshots:read"],
  network: [network, "Network", "network:read"],
  agents: [agents, "Agents", "commands:read"],
};

function controls(box, path, refresh) {
  const label = box.name ?? box.id;
  const change = (text, verb) => button(text, () => post(`${path}/${verb}`).then(refresh));
  async function fork() {
    location.hash = `#/sandboxes/${(await post(`${path}/fork`)).items[0].id}`;
    toast(`This is a fork of ${label}`);
  }
  async function snapshot() {
    const save = ({ name }) => post(`${path}/snapshots`, { name: name || null });
    if (await ask("Take a snapshot", field("Name", "name", { placeholder: "Optional" }), "Save", save)) toast("The snapshot is saved");
  }
  const stop = () => confirm(`Stop ${label}?`, "Its processes end. Its files stay.", "Stop", () => post(`${path}/stop`)).then(refresh);
  async function destroy() {
    if (await confirm(`Delete ${label}?`, "Its files and its output go for good.", "Delete", () => remove(path))) location.hash = "#/sandboxes";
  }
  return [
    may("sandboxes:write") && [
      box.state === "running" ? change("Pause", "pause") : change("Resume", "resume"),
      ["running", "paused"].includes(box.state) && button("Stop", stop),
    ],
    may("sandboxes:create") && button("Fork", fork),
    may("snapshots:write") && button("Snapshot", snapshot),
    may("sandboxes:delete") && button("Delete", destroy, ".danger"),
  ];
}

export default async function (signal, id, chosen = "overview") {
  const box = await get(`sandboxes/${encodeURIComponent(id)}`);
  const path = `sandboxes/${box.id}`;
  document.title = `${box.name ?? box.id} · Cloche`;
  const top = live(signal, async () => {
    Object.assign(box, await get(path));
    const title = h("div.row.grow", h("h1", box.name ?? box.id), badge(box.state));
    return h("header.row", title, controls(box, path, top.refresh));
  }, 3);
  const allowed = Object.entries(TABS).filter(([, it]) => may(it[2]));
  const link = ([name, [, title]]) => h("a", { href: `#/${path}/${name}`, "aria-current": name === chosen && "page" }, title);
  const tab = allowed.find(([name]) => name === chosen)?.[1][0] ?? (() => empty("globe", "There is no such tab", "Or your role does not include it."));
  return [top, h("nav.tabs", { "aria-label": "Tabs" }, allowed.map(link)), tab(signal, box, path)];
}
