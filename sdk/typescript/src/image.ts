/** Images. */

import { ImageNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import type { Policy } from "./network.js";
import { imageFrom, importImage, type Logins, loginsFor, upload } from "./providing.js";
import { getAll, getOne, Part, take } from "./resource.js";
import { type Data, toBytes } from "./transport/bytes.js";
import { type Connection, connect } from "./transport/connection.js";
import { chosenEngine } from "./transport/endpoint.js";
import {
  asBody,
  bare,
  type CallOptions,
  type Fields,
  type ServerOptions,
} from "./transport/options.js";
import { local, platform } from "./transport/platform.js";

const ALL = "/v1/images";
/** Every word of a Dockerfile that may name a registry. */
const REFERENCE =
  /(?:^[ \t]*from[ \t]+(?:--\S+[ \t]+)?|from=|^[ \t]*arg[ \t]+\w+=)["']?([^\s"',]+)/gim;

type Own = "name" | "upload" | "file" | "dockerfile" | "ignore" | "network" | "buildSecrets";

export interface BuildOptions extends Fields<api.BuildOptions, Own>, ServerOptions {
  /** What COPY takes files from. Its Dockerfile is built, unless `file` or `dockerfile` is given. */
  folder?: string | URL | undefined;
  file?: string | URL | undefined;
  /** The text itself. */
  dockerfile?: string | undefined;
  network?: Policy | undefined;
  /** For --mount=type=secret. `secrets` are the broker's, by name. */
  buildSecrets?: Record<string, Data> | undefined;
  /** Takes the log, which otherwise goes to standard error. */
  onLog?: ((text: string) => unknown) | undefined;
}

export interface Image extends Readonly<api.ImageInfo> {}

/** A root file system with its settings. Give it, its id or its name to create() as `image`. */
export class Image extends Part {
  constructor(connection: Connection, info: api.ImageInfo) {
    super(connection, `${ALL}/${info.id}`);
    take(this, info);
  }

  /** Asks the registry even if the name is here. Logins are Docker's, unless given. */
  static async pull(
    reference: string,
    options: ServerOptions & { logins?: Logins | undefined } = {},
  ): Promise<Image> {
    const [connection, { logins: given, ...rest }] = connect(options);
    const logins = given ?? (await loginsFor(connection, [String(reference)], rest.signal));
    const { body, signal } = asBody(rest, { reference, logins });
    return new Image(connection, await imageFrom(connection, "pull", body, signal));
  }

  /** Import an OCI layout or a `docker save` archive. `pick` chooses among its images. */
  static async load(
    path: string | URL,
    options: Fields<api.ImportOptions, "upload"> & ServerOptions = {},
  ): Promise<Image> {
    const [connection, rest] = connect(options);
    const { body, signal } = asBody(rest);
    return new Image(connection, await importImage(connection, path, body, signal));
  }

  static async build(name: string, options: BuildOptions): Promise<Image> {
    const [connection, { folder, file, dockerfile: text, onLog, ...others }] = connect(options);
    const { buildSecrets = {}, logins, engine = chosenEngine(), signal, ...rest } = others;
    const { dockerfile, context } =
      text !== undefined && folder === undefined && file === undefined
        ? { dockerfile: text, context: undefined }
        : await (await local("a build from files")).buildFiles({ folder, file }, text);
    const named = [...String(dockerfile).matchAll(REFERENCE)].map((found) => found[1]!);
    named.push(...Object.values(rest.args ?? {}).map(String));
    const values = Object.entries(buildSecrets);
    const { body } = asBody(rest as CallOptions, {
      ...{ name, dockerfile, engine, ignore: "" },
      buildSecrets: Object.fromEntries(
        values.map(([id, data]) => [id, platform.toBase64(toBytes(data))]),
      ),
      logins: logins ?? (await loginsFor(connection, named, signal)),
      upload: context && (await upload(connection, context, signal)),
    });
    return new Image(connection, await imageFrom(connection, "build", body, signal, onLog));
  }

  static async get(idOrName: string, options: ServerOptions = {}): Promise<Image> {
    return getOne(Image, ALL, idOrName, options);
  }

  static async list(options: ServerOptions = {}): Promise<Image[]> {
    return getAll(Image, ALL, options);
  }

  /** Remove the cache of steps, and nameless images that nothing needs, or `all` such. */
  static async prune(options: Fields<api.PruneOptions> & ServerOptions = {}): Promise<api.Pruned> {
    const [connection, rest] = connect(options);
    return connection.call("POST", `${ALL}/prune`, asBody(rest));
  }

  /** Throws InUseError while something needs it. Deleting twice is no error. */
  async delete(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, ImageNotFoundError, bare(options));
  }
}
