// The tree of sandboxes, their snapshots and their forks, with diff and rewind.

import { all, lines, may, post, remove } from "../api.js";
import { confirm, deleting } from "../dialogs.js";
import { draw, h, icon } from "../dom.js";
import { bytes } from "../format.js";
import { badge, button, card, empty, heading, live, toast, when } from "../parts.js";
import { create, linkTo } from "./sandboxes.js";

const [MOST_CHANGES, MOST_NODES] = [500, 1000];

// Each node gets `children`. One whose parent has been deleted is a root.
function forest(boxes, snapshots) {
  const nodes = new Map([...boxes, ...snapshots].map((it) => [it.id, { ...it, children: [] }]));
  for (const node of [...nodes.values()].sort((a, b) => a.created - b.created)) {
    node.parent = nodes.get(node.sandbox_id ?? node.parent_id ?? node.snapshot_id);
    node.parent?.children.push(node);
  }
  return nodes;
}

function patch(text) {
  const tones = { "+": ".good", "-": ".bad", "@": ".quiet" };
  return h("pre.output", text.split("\n").slice(2, 2000).map((line) => h(`div${tones[line[0]] ?? ""}`, line)));
}

async function showDiff(signal, place, box, snapshot) {
  const [title, changes] = [`Changes in ${box.name ?? box.id} since ${snapshot.name ?? snapshot.id}`, []];
  draw(place, card(title, h("p.quiet.padded", "Comparing…")));
  try {
    for await (const change of lines("GET", `sandboxes/${box.id}/diff`, { query: { snapshot: snapshot.id, patch: true }, signal })) {
      if (changes.push(change) > MOST_CHANGES) break;
    }
  } finally {
    draw(place);
  }
  const tones = { added: "ok", changed: "paused", removed: "failed" };
  const name = (it) => [badge(tones[it.type], it.type), " ", h("code", it.path)];
  const row = (it) => (it.patch ? h("details", { open: changes.length < 8 }, h("summary", name(it)), patch(it.patch)) : h("div", name(it)));
  const more = changes.length > MOST_CHANGES && h("p.quiet", "There are more. cloche diff lists them all.");
  const none = empty("file", "No file has changed", "The sandbox's files are as they were in the snapshot.");
  draw(place, card(title, changes.length ? h("div.padded.stack", changes.map(row), more) : none));
  place.scrollIntoView({ block: "nearest" });
}

function tree(signal, current) {
  const diff = h("div");
  function snapshotRow(node) {
    const [box, name] = [node.parent ?? current, node.name ?? node.id];
    const what = "All that it has done since is lost, unless it has a later snapshot.";
    const go = () => post(`sandboxes/${box.id}/rewind`, { snapshot: node.id });
    const rewind = async () => (await confirm(`Rewind ${box.name ?? box.id} to ${name}?`, what, "Rewind", go)) && (draw(diff), toast("It has gone back"));
    return [
      icon("snapshot"),
      h("span", name),
      h("span.quiet", `${node.automatic ? "automatic, " : ""}${node.memory ? "with memory" : "files only"}, ${bytes(node.size_bytes)} ·`),
      when(node.created),
      h("span.grow"),
      box && may("files:read") && button("Diff", () => showDiff(signal, diff, box, node), ".small"),
      box && may("sandboxes:write") && button("Rewind", rewind, ".small"),
      may("sandboxes:create") && button("New sandbox", () => create({ snapshot: node.id }), ".small"),
      may("snapshots:write") && deleting(name, "Sandboxes that were made from it are not harmed.", () => remove(`snapshots/${node.id}`), list),
    ];
  }
  const sandboxRow = (node) => [
    icon("sandbox"), linkTo(node), badge(node.state), node.parent_id && h("span.tag", "fork"),
    node.id === current?.id && h("span.tag", "this one"), when(node.created),
  ];
  const list = live(signal, async () => {
    const nodes = forest(...(await Promise.all(["sandboxes", "snapshots"].map((it) => all(it, { limit: 1000 })))));
    let [root, room] = [nodes.get(current?.id), MOST_NODES];
    while (root?.parent) root = root.parent;
    const roots = (current ? [root] : [...nodes.values()].reverse()).filter((it) => it && !it.parent && (it.children.length || "memory" in it));
    const branch = (node) => room-- > 0 && h("li", h("div.row", { "data-key": node.id }, ("memory" in node ? snapshotRow : sandboxRow)(node)), node.children.length > 0 && h("ul", node.children.map(branch)));
    const advice = "A snapshot keeps a sandbox's memory and files, to compare with or go back to. A fork is a running copy.";
    if (!roots.length) return empty("snapshot", "No snapshots or forks yet", advice, `cloche snapshot ${current?.name ?? current?.id ?? "BOX"}`);
    return [h("div.padded", h("ul.tree", roots.map(branch))), room < 0 && h("p.quiet.padded", `Only the first ${MOST_NODES} are shown.`)];
  }, 3);
  return [card(null, list), diff];
}

export const family = (signal, box) => tree(signal, box);
export default (signal) => [heading("Snapshots", "Sandboxes with their snapshots and forks."), tree(signal)];
