/** All that needs this machine's files or ports. It is loaded when it is first used. */

export { verifyExport } from "./audit-files.js";
export { extract } from "./extraction.js";
export { listen } from "./forwarding.js";
export { archiveAt, buildFiles, importName, pathIn } from "./image-files.js";
export { download, fileAt, save, toUpload } from "./local-files.js";
export { loginsFor } from "./logins.js";
