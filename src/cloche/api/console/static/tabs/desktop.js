import { may, post } from "../api.js";
import { h } from "../dom.js";
import { button, card, empty, live } from "../parts.js";
import { frame, inNewTab } from "./previews.js";

export default function (signal, box, path) {
  let interactive = false;
  const view = live(signal, async () => {
    try {
      const { url } = await post(`${path}/desktop/links`, { interactive, expires_in: 3600 });
      const toggle = button(interactive ? "Only watch" : "Take control", () => ((interactive = !interactive), view.refresh()));
      const about = h("span.quiet.grow", interactive ? "Your mouse and keyboard act on this screen" : "You are watching");
      return card(null, frame(url, "The screen"), about, may("desktop:write") && toggle, inNewTab(url));
    } catch (error) {
      if (error.code !== "no_desktop") throw error;
      return card(null, empty("screen", "This sandbox has no desktop", "One from the template desktop or browser has a screen, which you can watch and use here.", "cloche create --template desktop"));
    }
  });
  return view;
}
