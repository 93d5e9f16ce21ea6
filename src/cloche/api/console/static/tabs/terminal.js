// A shell in xterm.js. It goes on when the page is left.

import { all, may, post, Problem, socket } from "../api.js";
import { draw, h } from "../dom.js";
import { command, relative } from "../format.js";
import { button, card, choice, complaint, empty } from "../parts.js";

const [SHELL, RETRIES] = ['exec "$SHELL" -l', 5];
let loading;

async function loadXterm() {
  await post("console/terminal");
  const load = (tag, attributes) => new Promise((onload, fail) => {
    document.head.append(h(tag, { ...attributes, onload, onerror: () => fail(new Error("xterm.js did not load")) }));
  });
  await Promise.all([import("../xterm/xterm.js"), import("../xterm/xterm-addon-fit.js"), load("link", { rel: "stylesheet", href: "xterm/xterm.css" })]);
}

function attach(place, path, signal, onEnd) {
  const style = getComputedStyle(place);
  const [fontFamily, background] = ["--mono", "--screen"].map((it) => style.getPropertyValue(it));
  const readOnly = !may("commands:write");
  const terminal = new Terminal({ fontFamily, fontSize: 13, theme: { background }, scrollback: 5000, disableStdin: readOnly });
  const fit = new FitAddon.FitAddon();
  terminal.loadAddon(fit);
  terminal.open(place);
  // Tab belongs to the shell, so there must be another way out.
  terminal.attachCustomKeyEventHandler((event) => !(event.key === "Tab" && event.shiftKey));
  let [link, offset, failures, isOver] = [null, null, 0, false];
  const send = (data) => link.readyState === WebSocket.OPEN && link.send(data);
  const resize = () => send(JSON.stringify({ type: "resize", rows: terminal.rows, cols: terminal.cols }));
  function onmessage({ data }) {
    if (typeof data !== "string") {
      offset += data.byteLength;
      return terminal.write(new Uint8Array(data));
    }
    const event = JSON.parse(data);
    [offset, failures, isOver] = [(event.offset ?? offset) + (event.size ?? 0), 0, ["exit", "error"].includes(event.type)];
    if (isOver) onEnd(event.process ? `It has ended with code ${event.process.exit_code}` : new Problem(event).message);
  }
  function onclose() {
    if (isOver || signal.aborted) return;
    if (failures++ < RETRIES) setTimeout(() => signal.aborted || connect(), 500 * failures);
    else onEnd("The connection was lost");
  }
  function connect() {
    link = Object.assign(socket(path, { offset, read_only: readOnly }), { binaryType: "arraybuffer", onopen: resize, onmessage, onclose });
  }
  connect();
  terminal.onData((text) => send(new TextEncoder().encode(text)));
  terminal.onResize(resize);
  const watcher = new ResizeObserver(() => fit.fit());
  watcher.observe(place);
  signal.addEventListener("abort", () => (watcher.disconnect(), link.close(), terminal.dispose()));
  return terminal;
}

export default function (signal, box, path) {
  const whole = h("div", h("p.quiet.padded", "Loading…"));
  let current = new AbortController();
  const start = async () => show((await post(`${path}/processes`, { cmd: SHELL, pty: {} })).id);
  async function show(wanted) {
    await (loading ??= loadXterm()).catch((error) => ((loading = null), Promise.reject(error)));
    const open = (await all(`${path}/processes`)).filter((it) => it.pty && it.state === "running");
    const id = wanted ?? open.at(-1)?.id;
    const add = (looks) => may("commands:write") && button("New shell", start, looks);
    if (signal.aborted) return;
    current.abort();
    current = new AbortController();
    if (!id) return draw(whole, card(null, empty("terminal", "No terminal is open", "A shell goes on when you leave this page, and others can join it.", add(".primary"))));
    const titles = Object.fromEntries(open.map((it) => [it.id, `${it.cmd === SHELL ? "Shell" : command(it.cmd).slice(0, 40)}, ${relative(it.started)}`]));
    const [place, status] = [h("div"), h("span.quiet.grow", { role: "status" }, "Shift+Tab leaves the terminal")];
    whole.replaceChildren(card(null, h("div.screen", place), choice("Terminal", titles, (event) => show(event.target.value), id), status, add("")));
    const terminal = attach(place, `${path}/processes/${id}/terminal`, AbortSignal.any([signal, current.signal]), (why) => (status.textContent = why));
    if (wanted) terminal.focus();
  }
  show().catch((error) => draw(whole, complaint(error)));
  return whole;
}
