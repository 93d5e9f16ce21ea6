// Commands, and their output.

import { all, get, lines, may, post } from "../api.js";
import { ask, field } from "../dialogs.js";
import { h } from "../dom.js";
import { bytes, command } from "../format.js";
import { actions, adding, badge, button, card, complaint, empty, live, table, when } from "../parts.js";

const [KEPT, SHOWN] = [256 << 10, 100];
const ESCAPES = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))|[\0-\x08\x0b-\x1f]/g;

function append(output, element) {
  const isAtTheEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 20;
  output.append(element);
  output.held = (output.held ?? 0) + element.textContent.length + 50;
  while (output.held > KEPT && output.childNodes.length > 1) {
    output.held -= output.firstChild.textContent.length + 50;
    output.firstChild.remove();
  }
  if (isAtTheEnd) output.scrollTop = output.scrollHeight;
}

// It asks again and again, since to follow a command would keep its sandbox awake.
async function follow(output, path, process, signal) {
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  for (let offset = Math.max(process.output_bytes - KEPT, 0), now = process; !signal.aborted; now = await get(path)) {
    offset = Math.max(offset, now.output_bytes - KEPT);
    for await (const event of offset < now.output_bytes ? lines("GET", `${path}/output`, { query: { offset, follow: false }, signal }) : []) {
      if (event.type === "cut") offset = event.offset + event.size;
      if (event.type !== "output") continue;
      const data = Uint8Array.from(atob(event.data), (it) => it.charCodeAt(0));
      offset = event.offset + data.length;
      append(output, h(event.stream === "stderr" ? "span.bad" : "span", decoders[event.stream].decode(data, { stream: true }).replace(ESCAPES, "")));
    }
    if (now.state !== "running") return append(output, h("div.quiet", `[${now.end_reason ?? now.state}${now.exit_code == null ? "" : `, code ${now.exit_code}`}]`));
    do await new Promise((resolve) => setTimeout(resolve, 1500));
    while (document.hidden);
  }
}

export default function (signal, box, path) {
  const viewer = h("div");
  let current = new AbortController();
  function show(process) {
    current.abort();
    current = new AbortController();
    const output = h("pre.output", { tabindex: 0, role: "log", "aria-label": "Output" });
    viewer.replaceChildren(card(command(process.cmd).slice(0, 200), output));
    follow(output, `${path}/processes/${process.id}`, process, AbortSignal.any([signal, current.signal]))
      .catch((error) => error.name === "AbortError" || output.after(complaint(error)));
    viewer.scrollIntoView({ block: "nearest" });
  }
  const columns = {
    Command: (it) => button(h("code", command(it.cmd).slice(0, 120)), () => show(it), ".link"),
    State: (it) => (it.state === "ended" ? badge(it.exit_code ? "failed" : "ended", `exit ${it.exit_code}`) : badge(it.state)),
    Output: (it) => bytes(it.output_bytes),
    Started: (it) => when(it.started),
    "": (it) => it.state === "running" && may("commands:write") && actions(button("Kill", () => post(`${path}/processes/${it.id}/kill`).then(list.refresh), ".small.danger")),
  };
  const list = live(signal, async () => {
    const found = (await all(`${path}/processes`, { limit: 1000 })).reverse().filter((it, at) => at < SHOWN || it.state === "running");
    return table(found, columns, empty("terminal", "Nothing has run yet", "Commands appear here with their output.", `cloche exec ${box.name ?? box.id} -- uname -a`));
  }, 2);
  async function run() {
    const made = await ask("Run a command", field("Shell line", "cmd", { required: true }), "Run", (body) => post(`${path}/processes`, body));
    if (made) (list.refresh(), show(made));
  }
  return [viewer, card("Commands", list, may("commands:write") && adding("Run a command", run))];
}
