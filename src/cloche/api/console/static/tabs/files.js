import { all, call, download, may, remove, request } from "../api.js";
import { deleting } from "../dialogs.js";
import { draw, h, icon } from "../dom.js";
import { bytes } from "../format.js";
import { actions, button, card, complaint, empty, live, table, toast, when } from "../parts.js";

const [MOST_SHOWN, MOST_LINES, MOST_LISTED] = [1 << 20, 20000, 2000];
const PICTURES = { png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp" };

// A guest can make a file as long as it likes, whatever size it had claimed.
async function beginning(response) {
  const [reader, pieces] = [response.body.getReader(), []];
  for (let size = 0, piece; size <= MOST_SHOWN && !(piece = await reader.read()).done; size += piece.value.length) pieces.push(piece.value);
  await reader.cancel();
  return new Blob(pieces);
}

async function view(data, name) {
  const kind = PICTURES[name.split(".").at(-1).toLowerCase()];
  if (typeof kind === "string" && data.size <= MOST_SHOWN) {
    const src = URL.createObjectURL(new Blob([data], { type: `image/${kind}` }));
    return h("img.picture", { src, alt: name, onload: () => URL.revokeObjectURL(src) });
  }
  const text = await data.slice(0, MOST_SHOWN).text();
  if (text.includes("\0") || !text) return empty("file", text ? "This is not text" : "This file is empty", "You can download it.");
  const first = text.split("\n", MOST_LINES).join("\n");
  const isCut = data.size > MOST_SHOWN || first.length < text.length;
  return [h("pre.output", { tabindex: 0 }, first), isCut && h("p.quiet.padded", "Only its beginning is shown.")];
}

export default function (signal, box, path) {
  let folder = ".";
  const [crumbs, viewer] = [h("div.row.grow"), h("div")];
  const go = async (to) => ((folder = to), draw(viewer), await list.refresh(), crumbs.lastChild?.focus());
  const save = (it) => (it.kind === "directory"
    ? download(`${path}/files/archive`, { path: it.path }, `${it.name}.tar`)
    : download(`${path}/files/content`, { path: it.path }, it.name));
  async function open(entry) {
    const it = entry.kind === "symlink" ? await call("GET", `${path}/files/stat`, { query: { path: entry.path, follow: true } }) : entry;
    if (it.kind === "directory") return go(entry.path);
    const data = await beginning(await request("GET", `${path}/files/content`, { query: { path: entry.path }, signal }));
    draw(viewer, card(entry.path, await view(data, entry.name), button("Download", () => save(entry), ".small")));
    viewer.scrollIntoView({ block: "nearest" });
  }
  const columns = {
    Name: (it) => h("div.row", icon(it.kind === "directory" ? "folder" : "file"), button(it.name, () => open(it), ".link"), it.target && h("span.quiet", `→ ${it.target}`)),
    Size: (it) => (it.kind === "file" ? bytes(it.size) : "–"),
    Mode: (it) => h("code.quiet", it.mode.toString(8)),
    Changed: (it) => when(it.modified),
    "": (it) => actions(
      button("Download", () => save(it), ".small"),
      may("files:write") && deleting(it.name, "It goes for good, with all that is in it.", () => remove(`${path}/files`, { path: it.path, recursive: true }), list),
    ),
  };
  const list = live(signal, async () => {
    if (folder === ".") folder = (await call("GET", `${path}/files/stat`, { query: { path: folder } })).path.replace(/\/\.$/, "");
    const parts = folder.split("/").filter(Boolean);
    const crumb = (name, at) => [at > 0 && h("span.quiet", "/"), button(name, () => go(`/${parts.slice(0, at + 1).join("/")}`), ".link")];
    draw(crumbs, button("/", () => go("/"), ".link", { "aria-label": "The root" }), parts.map(crumb));
    const entries = await all(`${path}/files`, { path: folder }, MOST_LISTED);
    entries.sort((a, b) => (b.kind === "directory") - (a.kind === "directory"));
    const more = entries.length >= MOST_LISTED && h("p.quiet.padded", `Only the first ${MOST_LISTED} are shown.`);
    return [table(entries, columns, empty("folder", "This folder is empty", "Upload files here, or copy them from a terminal.", `cloche cp FILE ${box.name ?? box.id}:`)), more];
  });
  async function upload({ target }) {
    const into = folder;
    for (const content of [...target.files]) {
      toast(`Uploading ${content.name}`);
      await request("PUT", `${path}/files/content`, { query: { path: `${into}/${content.name}` }, content })
        .then(() => toast(`Uploaded ${content.name}`), (error) => toast(complaint(error)));
    }
    target.value = "";
    list.refresh();
  }
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: upload });
  return [card(null, list, crumbs, button("Refresh", list.refresh), may("files:write") && [picker, button("Upload", () => picker.click())]), viewer];
}
