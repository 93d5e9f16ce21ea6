// Shows a sandbox's screen, and connects again when that is lost. The server decides who may type.
const SOONEST = 250, LATEST = 3000, STEADY = 5000, MANY = 4;
const [screen, badge, notice] = ["screen", "badge", "notice"].map((id) => document.getElementById(id));
const [words, button] = notice.children;
const query = `cloche_token=${new URLSearchParams(location.search).get("cloche_token")}`;
let pause = SOONEST, timer, RFB, tries = 0, failures = 0;

function say(state, text) {
  document.body.dataset.state = state;
  words.textContent = text;
  notice.hidden = !text;
  button.hidden = state !== "asleep";
}

function later() {
  timer = setTimeout(look, pause, false);
  pause = Math.min(pause * 2, LATEST);
}

// Only a person wakes the sandbox. A page that was left open must not undo a pause.
async function look(mayWake) {
  const own = ++tries;
  clearTimeout(timer);
  const reply = await fetch(`/screen/state?${query}`).catch(() => null);
  const [right, state] = reply?.ok ? (await reply.text().catch(() => "")).split(" ") : [];
  if (own !== tries) return;
  if (reply?.status === 401) {
    screen.replaceChildren();
    say("ended", "This link has expired or been revoked, or its sandbox is gone.");
  } else if (reply && !reply.ok) {
    say("waiting", `The server answers ${reply.status} ${reply.statusText}. Trying again…`);
    later();
  } else if (state === "running" || (state && mayWake)) {
    connect(right === "control", mayWake);
  } else {
    if (state === "paused" || state === "stopped") say("asleep", `The sandbox is ${state}.`);
    else say("waiting", state ? `The sandbox has ${state}.` : "Reconnecting…");
    later();
  }
}

function connect(mayControl, mayWake) {
  const origin = location.origin.replace("http", "ws");
  const rfb = new RFB(screen, `${origin}/screen/rfb?${mayWake ? "" : "wake=no&"}${query}`);
  Object.assign(rfb, { viewOnly: !mayControl, scaleViewport: true, background: "none" });
  badge.hidden = mayControl;
  let since = Infinity;
  rfb.addEventListener("connect", () => {
    since = Date.now();
    say("connected", "");
  });
  rfb.addEventListener("disconnect", () => {
    if (Date.now() - since > STEADY) [pause, failures] = [SOONEST, 0];
    const why = "The screen does not answer: “cloche desktop info” may say why. Trying again…";
    say("waiting", ++failures > MANY ? why : "Reconnecting…");
    later();
  });
}

button.addEventListener("click", () => {
  say("waiting", "Waking…");
  look(true);
});
import("./novnc/core/rfb.js").then(
  (module) => {
    RFB = module.default;
    look(true);
  },
  () => say("ended", "The viewer did not load. Reload this page, or ask for a new link."),
);
