/** A sandbox's Chromium. */

import type { PictureOptions } from "./desktop.js";
import { InvalidArgumentError, WaitTimeoutError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { idOf, Part } from "./resource.js";
import { type AccessibilityNode, AccessibilityTree, lineFor } from "./screens.js";
import { segment } from "./transport/messages.js";
import {
  asBody,
  asQuery,
  bare,
  type CallOptions,
  checked,
  type Options,
} from "./transport/options.js";
import { deadlineIn, now, sleep } from "./transport/waiting.js";

/** CSS, "text=WORDS", or a node of the accessibility tree or its "ref=NUMBER". */
export type Selector = string | AccessibilityNode;

type Timed = Options<{ timeout: number }>;

const NUMBER = / \(\d+\)(?=\.|$)/g;

/** What concerns a page acts on the tab that is in front. A `timeout` is 30 s by default. */
export class Browser extends Part {
  readonly #awaited = new Set<string>();

  /** For Playwright or Puppeteer, good for a day by default. previews.revoke() ends it. */
  async cdpUrl(options: Options<api.CdpOptions> = {}): Promise<string> {
    const path = `${this.route}/links`;
    return (await this.connection.call<api.StationLink>("POST", path, asBody(options))).url;
  }

  /** Resolves when the page has loaded, or with `wait: false` when it has begun to. */
  async goto(url: string, options: Options<api.Navigation, "url"> = {}): Promise<api.Tab> {
    return this.#post("/goto", options, { url });
  }

  /** Waits until the element can be clicked, and then for any page that it leads to. */
  async click(
    selector: Selector,
    options: Options<api.PageClick, "selector"> = {},
  ): Promise<api.Tab> {
    return this.#post("/click", options, { selector: textOf(selector) });
  }

  /** Replace a field's text, or choose a list's option. `submit` then presses Enter. */
  async fill(
    selector: Selector,
    text: string,
    options: Options<api.Filling, "selector" | "text"> = {},
  ): Promise<api.Tab> {
    return this.#post("/fill", options, { selector: textOf(selector), text });
  }

  /** The value of some JavaScript, as JSON has it. A promise is awaited. */
  async evaluate<T = unknown>(script: string, options: Timed = {}): Promise<T> {
    return (await this.#post<{ value: T }>("/evaluate", options, { script })).value;
  }

  /** An alert, a confirm or a prompt, which holds its page until then. It accepts by default. */
  async answerDialog(options: Options<api.DialogAnswer> = {}): Promise<api.Tab> {
    return this.#post("/dialog", options);
  }

  /** Of the page alone. */
  async screenshot(
    options: PictureOptions & Timed & { fullPage?: boolean | undefined } = {},
  ): Promise<Uint8Array> {
    return this.connection.read(`${this.route}/screenshot`, asQuery(options));
  }

  /** What a reader sees, as far as 4 million characters. */
  async text(options: Timed = {}): Promise<string> {
    const path = `${this.route}/text`;
    return (await this.connection.call<api.PageText>("GET", path, asQuery(options))).text;
  }

  async accessibilityTree(options: Timed = {}): Promise<AccessibilityTree> {
    const path = `${this.route}/accessibility`;
    return new AccessibilityTree(await this.connection.call("GET", path, asQuery(options)));
  }

  /** Of all tabs, `after` the entry with that id. Uncaught errors and failed requests too. */
  async console(options: Options<{ after: number }> = {}): Promise<api.ConsoleEntry[]> {
    return this.connection.items(`${this.route}/console`, asQuery(options));
  }

  /** The files in ~/Downloads, the oldest first. */
  async downloads(options: CallOptions = {}): Promise<api.Download[]> {
    return this.connection.items(`${this.route}/downloads`, bare(options));
  }

  /**
   * The latest that this object has not given before, once all such are done, within 60 s by
   * default. The `name` "a.csv" also stands for "a (1).csv", which is what a second one is called.
   */
  async waitForDownload(
    options: Options<{ name: string; timeout: number }> = {},
  ): Promise<api.Download> {
    const { name, timeout = 60, ...rest } = checked(options);
    for (const deadline = deadlineIn(timeout); ; await sleep(0.1, rest.signal)) {
      const found = (await this.downloads(rest))
        .filter((each) => !this.#awaited.has(JSON.stringify(each)))
        .filter((each) => [undefined, each.name, each.name.replace(NUMBER, "")].includes(name));
      if (found.length && found.every((each) => each.done)) {
        for (const each of found) this.#awaited.add(JSON.stringify(each));
        return found.at(-1)!;
      }
      if (now() > deadline) {
        const hint = "downloads() lists those that have begun.";
        throw new WaitTimeoutError(`the download was not done in ${timeout} s`, hint);
      }
    }
  }

  /** The front one first. */
  async tabs(options: CallOptions = {}): Promise<api.Tab[]> {
    return this.connection.items(`${this.route}/tabs`, bare(options));
  }

  async focus(tab: string | api.Tab, options: CallOptions = {}): Promise<api.Tab> {
    const path = `${this.route}/tabs/${segment(idOf(tab))}/focus`;
    return this.connection.call("POST", path, bare(options));
  }

  async closeTab(tab: string | api.Tab, options: CallOptions = {}): Promise<void> {
    await this.connection.call("DELETE", `${this.route}/tabs/${segment(idOf(tab))}`, bare(options));
  }

  /** It is never sent twice, since a second click is another click. */
  #post<T>(part: string, options: CallOptions, own?: object): Promise<T> {
    const request = { ...asBody(options, own), repeatable: false };
    return this.connection.call("POST", this.route + part, request);
  }
}

function textOf(selector: Selector): string {
  if (typeof selector !== "object" || !selector) return selector;
  if (selector.ref !== null) return `ref=${selector.ref}`;
  throw new InvalidArgumentError(`${lineFor(selector)} is not an element`, 'Give "text=WORDS".');
}
