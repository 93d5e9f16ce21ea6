/** A sandbox's files. */

import { FileError, InvalidArgumentError } from "./generated/errors.js";
import type { FileEntry } from "./generated/schemas.js";
import { Part } from "./resource.js";
import { type Data, piecesIn, toBytes } from "./transport/bytes.js";
import { asBody, asQuery, bare, type CallOptions, checked, kindOf } from "./transport/options.js";
import { type Content, local } from "./transport/platform.js";
import { type Watch, watch } from "./watch.js";

export type FileData =
  Data | Blob | ReadableStream<Uint8Array> | Iterable<Data> | AsyncIterable<Data>;

export interface OwnerOptions extends CallOptions {
  /** Who owns what is made. */
  user?: string | undefined;
}

export interface TextOptions extends CallOptions {
  /** As TextDecoder takes it. */
  encoding?: string | undefined;
  errors?: "strict" | "replace" | undefined;
}

/** A relative path starts at the user's home. */
export class Files extends Part {
  async read(path: string, options: CallOptions = {}): Promise<Uint8Array> {
    return this.connection.read(`${this.route}/content`, asQuery(options, { path }));
  }

  async readText(path: string, options: TextOptions = {}): Promise<string> {
    const { encoding = "utf-8", errors = "strict", ...rest } = checked(options);
    const decoder = decoderFor(encoding, errors);
    const data = await this.read(path, rest);
    try {
      return decoder.decode(data);
    } catch (cause) {
      const hint = "Use read() for its bytes, or give another encoding.";
      throw new FileError(`${path} can't be read as ${encoding} text`, hint, { cause });
    }
  }

  /** A file's bytes, piece by piece. */
  async *stream(path: string, options: CallOptions = {}): AsyncGenerator<Uint8Array, void> {
    yield* this.connection.pieces(`${this.route}/content`, asQuery(options, { path }));
  }

  /** Replace the file whole or not at all, and make its folders. */
  async write(
    path: string,
    data: FileData,
    options: OwnerOptions & { mode?: number | undefined } = {},
  ): Promise<FileEntry> {
    return this.#put("content", contentOf(data), options, { path });
  }

  async list(path = ".", options: CallOptions = {}): Promise<FileEntry[]> {
    return this.connection.items(this.route, asQuery(options, { path }));
  }

  /** A link is described itself, unless `follow`. */
  async stat(
    path: string,
    options: CallOptions & { follow?: boolean | undefined } = {},
  ): Promise<FileEntry> {
    return this.connection.call("GET", `${this.route}/stat`, asQuery(options, { path }));
  }

  /** With its parents. A folder that exists is no error. */
  async mkdir(path: string, options: OwnerOptions = {}): Promise<FileEntry> {
    return this.connection.call("POST", `${this.route}/mkdir`, asBody(options, { path }));
  }

  /** `destination` is the new path, not a folder to move into. */
  async move(source: string, destination: string, options: CallOptions = {}): Promise<FileEntry> {
    const request = asBody(options, { path: source, to: destination });
    return this.connection.call("POST", `${this.route}/move`, { ...request, repeatable: false });
  }

  async remove(
    path: string,
    options: CallOptions & { recursive?: boolean | undefined } = {},
  ): Promise<void> {
    const request = asQuery(options, { path });
    await this.connection.call("DELETE", this.route, { ...request, repeatable: false });
  }

  /** It is `recursive` by default. */
  async watch(
    path: string,
    options: CallOptions & { recursive?: boolean | undefined } = {},
  ): Promise<Watch> {
    const { recursive = true, ...rest } = checked(options);
    return watch(this.connection, `${this.route}/watch`, asQuery(rest, { path, recursive }));
  }

  /** Copy a file to the path `remote`, or what a folder holds into the folder `remote`. */
  async upload(
    source: string | URL,
    remote: string,
    options: OwnerOptions = {},
  ): Promise<FileEntry> {
    const { content, stamp } = await (await local("upload()")).toUpload(source);
    return this.#put(stamp ? "content" : "archive", content, options, { path: remote, ...stamp });
  }

  /** Copy a file to the path `target`, or what a folder holds into the folder `target`. */
  async download(remote: string, target: string | URL, options: CallOptions = {}): Promise<void> {
    const { download, extract } = await local("download()");
    const entry = await this.stat(remote, { ...bare(options), follow: true });
    if (entry.kind !== "directory") return download(target, this.stream(remote, options), entry);
    const request = asQuery(options, { path: remote });
    await extract(target, this.connection.pieces(`${this.route}/archive`, request));
  }

  #put(form: string, content: Content, options: CallOptions, own: object): Promise<FileEntry> {
    const request = {
      ...asQuery(options, own),
      content,
      repeatable: content instanceof Uint8Array,
    };
    return this.connection.call("PUT", `${this.route}/${form}`, request);
  }
}

function decoderFor(encoding: string, errors: string): TextDecoder {
  if (errors !== "strict" && errors !== "replace") {
    throw new InvalidArgumentError(`errors is "${errors}", and not "strict" or "replace"`);
  }
  try {
    return new TextDecoder(encoding, { fatal: errors === "strict", ignoreBOM: true });
  } catch {
    throw new InvalidArgumentError(`"${encoding}" is not an encoding`);
  }
}

function contentOf(data: FileData): Content {
  if (typeof data === "string" || ArrayBuffer.isView(data) || data instanceof ArrayBuffer) {
    return toBytes(data);
  }
  const source = data instanceof Blob ? data.stream() : data;
  const isObject = typeof source === "object" && source !== null;
  if (
    !isObject ||
    !(Symbol.asyncIterator in source || Symbol.iterator in source || "getReader" in source)
  ) {
    throw new InvalidArgumentError(`data must be text, bytes or pieces, not ${kindOf(data)}`);
  }
  return (async function* () {
    const pieces = source instanceof ReadableStream ? piecesIn(source) : source;
    for await (const piece of pieces as AsyncIterable<Data>) yield toBytes(piece);
  })();
}
