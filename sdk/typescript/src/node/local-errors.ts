import { DiskFullError, FileError, PathNotFoundError } from "../generated/errors.js";

/** Throws the system's error about a local file as one of Cloche's, and any other as it is. */
export function localError(error: unknown): never {
  const { syscall, code, path, message } = (error ?? {}) as NodeJS.ErrnoException;
  if (!syscall) throw error;
  const Kind =
    code === "ENOENT" ? PathNotFoundError : code === "ENOSPC" ? DiskFullError : FileError;
  const where = path ? `${path} (on this machine)` : "a local file";
  const why = /^\w+: ([^,]+)/.exec(message)?.[1] ?? code;
  throw new Kind(`${where}: ${why}`, "Check the local path and its disk.", { cause: error });
}
