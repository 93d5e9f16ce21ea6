// Signing in, and approving a terminal's login.

import { call, get, post, redeem, session } from "../api.js";
import { field, form } from "../dialogs.js";
import { draw, h } from "../dom.js";
import { card, complaint, empty, heading } from "../parts.js";

const NEXT = "cloche.next";
const TROUBLES = {
  forbidden: { message: "None of your groups has a role here.", hint: "Ask this server's operator for one." },
  download_failed: { message: "The sign-on provider can't be reached.", hint: "The server's log has the cause." },
};
const OTHERWISE = { message: "The sign-on did not succeed.", hint: "Try again." };

export const brand = () => h("div.brand", h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "Cloche");

// It is an error, or a code from the address.
export const explained = (it) => (typeof it !== "string" ? it : Object.hasOwn(TROUBLES, it) ? TROUBLES[it] : OTHERWISE);

export function takeNextPage() {
  const next = sessionStorage.getItem(NEXT);
  sessionStorage.removeItem(NEXT);
  return next;
}

export async function signIn(trouble) {
  const { url } = await get("sso");
  const onclick = () => sessionStorage.setItem(NEXT, location.hash);
  const submit = h(url ? "button" : "button.primary", { type: "submit" }, "Sign in with a key");
  const withKey = form(field("API key", "key", { type: "password", required: true }), submit, async ({ key }) => {
    await redeem((await call("POST", "console/tickets", { key })).ticket);
    location.reload();
  });
  return h(
    "main.card.door.stack",
    brand(),
    h("h1", "Sign in"),
    trouble && complaint(explained(trouble)),
    url && h("a.button.primary", { href: url, onclick }, "Continue with single sign-on"),
    withKey,
    h("p.quiet", "Or run ", h("code", "cloche console"), " in a terminal."),
  );
}

export function approval() {
  const { role, team } = session.me;
  const help = `That terminal becomes a ${role} of ${team}, in your name. Enter only a code that you asked for yourself.`;
  const submit = h("div.row", h("button.primary", { type: "submit" }, "Approve"));
  const body = h("div.padded", form(field("Code", "code", { required: true, help }), submit, async ({ code }) => {
    await post("logins/approve", { code });
    draw(body, empty("terminal", "Your terminal is logged in", "You can close this tab."));
  }));
  return [heading("Log in a terminal", "Enter the code that cloche login shows."), card(null, body)];
}
