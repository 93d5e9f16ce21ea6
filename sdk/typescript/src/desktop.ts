/** A sandbox's screen. */

import type { Command } from "./commands.js";
import type * as api from "./generated/schemas.js";
import { Part } from "./resource.js";
import { Observation } from "./screens.js";
import { segment } from "./transport/messages.js";
import {
  asBody,
  asQuery,
  bare,
  type CallOptions,
  checked,
  type Options,
} from "./transport/options.js";

export type Point = readonly [x: number, y: number];

export interface PictureOptions extends CallOptions {
  format?: "png" | "jpeg" | undefined;
  quality?: number | undefined;
  scale?: number | undefined;
}

export interface ScreenshotOptions extends PictureOptions {
  region?: readonly [x: number, y: number, width: number, height: number] | undefined;
}

/**
 * Points are pixels from the top left. Where one is optional, the default is the pointer's.
 * `keys` are names joined by +, such as "ctrl+shift", which are held meanwhile.
 */
export class Desktop extends Part {
  async info(options: CallOptions = {}): Promise<api.DesktopInfo> {
    return this.connection.call("GET", this.route, bare(options));
  }

  async screenshot(options: ScreenshotOptions = {}): Promise<Uint8Array> {
    const { region, ...rest } = checked(options);
    const request = asQuery(rest, { region: region && String(region) });
    return this.connection.read(`${this.route}/screenshot`, request);
  }

  /**
   * Carry out what Anthropic's or OpenAI's computer-use tool asks, and look at the result.
   * `action` is one action, a whole tool call, or an array of these.
   */
  async act(action: object, options: Options<api.ActOptions, "action"> = {}): Promise<Observation> {
    return new Observation(await this.#post("/act", options, { action }));
  }

  async move(x: number, y: number, options: CallOptions = {}): Promise<void> {
    await this.#do("move", options, { x, y });
  }

  async click(
    x?: number,
    y?: number,
    options: Options<api.Click, "type" | "x" | "y"> = {},
  ): Promise<void> {
    await this.#do("click", options, { x, y });
  }

  async mouseDown(options: Options<Pick<api.MouseButton, "button">> = {}): Promise<void> {
    await this.#do("mouse_down", options);
  }

  async mouseUp(options: Options<Pick<api.MouseButton, "button">> = {}): Promise<void> {
    await this.#do("mouse_up", options);
  }

  /** From the first point, through the others. One alone is where to drag to. */
  async drag(
    path: readonly Point[],
    options: Options<api.Drag, "type" | "path"> = {},
  ): Promise<void> {
    await this.#do("drag", options, { path });
  }

  /** By that many clicks of the wheel. */
  async scroll(
    direction: api.Scroll["direction"] = "down",
    amount = 3,
    options: Options<api.Scroll, "type" | "direction" | "amount"> = {},
  ): Promise<void> {
    await this.#do("scroll", options, { direction, amount });
  }

  /** Any Unicode text, key by key. A line end is Enter. */
  async type(text: string, options: CallOptions = {}): Promise<void> {
    await this.#do("type", options, { text });
  }

  /** A key or a chord, such as "enter" or "ctrl+shift+t", held for `hold` seconds. */
  async press(keys: string, options: Options<api.Press, "type" | "keys"> = {}): Promise<void> {
    await this.#do("press", options, { keys });
  }

  async clipboard(options: CallOptions = {}): Promise<string> {
    const path = `${this.route}/clipboard`;
    return (await this.connection.call<api.Clipboard>("GET", path, bare(options))).text;
  }

  async setClipboard(text: string, options: CallOptions = {}): Promise<void> {
    await this.connection.call("PUT", `${this.route}/clipboard`, asBody(options, { text }));
  }

  /** The front one first. */
  async windows(options: CallOptions = {}): Promise<api.Window[]> {
    return this.connection.items(`${this.route}/windows`, bare(options));
  }

  async focus(window: number | api.Window, options: CallOptions = {}): Promise<void> {
    await this.connection.call("POST", `${this.#of(window)}/focus`, bare(options));
  }

  /** As its own button would, so the program may ask first. */
  async closeWindow(window: number | api.Window, options: CallOptions = {}): Promise<void> {
    await this.connection.call("DELETE", this.#of(window), bare(options));
  }

  /** Start a command, and wait up to `wait` seconds, 30 by default, for its window. */
  async launch(
    cmd: Command,
    options: Options<api.LaunchOptions, "cmd"> = {},
  ): Promise<api.Launched> {
    return this.#post("/launch", options, { cmd });
  }

  async setResolution(width: number, height: number, options: CallOptions = {}): Promise<void> {
    await this.connection.call(
      "PUT",
      `${this.route}/resolution`,
      asBody(options, { width, height }),
    );
  }

  /** To a new .mp4 or .webm file in the sandbox. */
  async startRecording(
    path: string,
    options: Options<api.RecordingOptions, "path"> = {},
  ): Promise<void> {
    await this.#post("/recording/start", options, { path });
  }

  async stopRecording(options: CallOptions = {}): Promise<api.Recording> {
    return this.#post("/recording/stop", bare(options));
  }

  /** A private link to the live view, good for a day by default. previews.revoke() ends it. */
  async url(options: Options<api.ViewOptions> = {}): Promise<string> {
    const path = `${this.route}/links`;
    return (await this.connection.call<api.StationLink>("POST", path, asBody(options))).url;
  }

  /** It is never sent twice, since a second click is another click. */
  #post<T>(part: string, options: CallOptions, own?: object): Promise<T> {
    const request = { ...asBody(options, own), repeatable: false };
    return this.connection.call("POST", this.route + part, request);
  }

  #do(type: string, options: CallOptions, own?: object): Promise<void> {
    const { signal, body } = asBody(options, { ...own, type });
    return this.#post("/input", { signal }, { gestures: [body] });
  }

  #of(window: number | api.Window): string {
    const id = typeof window === "object" ? window?.id : window;
    return `${this.route}/windows/${segment(String(id))}`;
  }
}
