import { all, call, may, post, remove } from "../api.js";
import { ask, confirm, field } from "../dialogs.js";
import { h } from "../dom.js";
import { actions, adding, badge, button, card, empty, live, named, table } from "../parts.js";

// The page in it is a guest's, and may not send this one elsewhere.
export const frame = (src, title) =>
  h("iframe", { src, title, sandbox: "allow-scripts allow-same-origin allow-forms allow-downloads", referrerpolicy: "no-referrer" });
export const inNewTab = (href) => h("a.button", { href, target: "_blank", rel: "noreferrer" }, "Open in a new tab");

export default function (signal, box, path) {
  const viewer = h("div");
  async function show(port) {
    const { url } = await post(`${path}/previews/${port}/links`, { expires_in: 3600 });
    viewer.replaceChildren(card(`Port ${port}`, frame(url, `Port ${port}`), inNewTab(url)));
    await list.refresh();
  }
  const set = (it, isPublic) => call("PATCH", `${path}/previews/${it.port}`, { body: { public: isPublic } }).then(list.refresh);
  const publish = (it) => confirm(`Make port ${it.port} public?`, "Anyone who has its address can open it, and wake the sandbox.", "Make public", () => set(it, true));
  const columns = {
    Port: (it) => named(it.port),
    Address: (it) => h("code.quiet", it.url),
    Access: (it) => badge(it.public ? "public" : "private"),
    "": (it) => actions(
      may("ports:connect") && button("View", () => show(it.port), ".small"),
      may("ports:write") && [
        it.public ? button("Make private", () => set(it, false), ".small") : button("Make public", () => publish(it), ".small"),
        button("Close", () => remove(`${path}/previews/${it.port}`).then(() => (viewer.replaceChildren(), list.refresh())), ".small.danger"),
      ],
    ),
  };
  const none = () => empty("globe", "No previews yet", "A preview shows a web server in the sandbox, by a private link.", `cloche url ${box.name ?? box.id} 8000`);
  const list = live(signal, async () => table(await all(`${path}/previews`), columns, none(), (it) => it.port));
  const add = () => ask("Preview a port", field("Port", "port", { type: "number", min: 1, max: 65535, required: true }), "Open", ({ port }) => show(Number(port)));
  return [card("Previews", list, may("ports:connect") && adding("Preview a port", add)), viewer];
}
