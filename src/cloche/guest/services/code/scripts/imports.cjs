// Code that the inspector evaluates can't import, so its imports become calls of a function that can.
"use strict";
const Module = require("node:module");

const NAME = "__clocheImport";

globalThis[NAME] = (...given) => {
  const importer = new Module(`${process.cwd()}/[code]`);
  importer._compile("module.exports = (name, options) => import(name, options)", importer.id);
  return importer.exports(...given);
};

function* importsIn(node) {
  if (node.type === "ImportDeclaration" || node.type === "ImportExpression") yield node;
  for (const child of Object.values(node)) {
    if (child && typeof child === "object") yield* importsIn(child);
  }
}

function asCall({ source, specifiers, attributes = [] }) {
  const traits = attributes.map(({ key, value }) => `${key.raw ?? key.name}: ${value.raw}`);
  const loaded = `await ${NAME}(${source.raw}, { with: { ${traits} } })`;
  const declared = specifiers.map(({ type, local, imported }) => {
    const part = imported ? `[${imported.raw ?? `"${imported.name}"`}]` : ".default";
    return `const ${local.name} = (${loaded})${type === "ImportNamespaceSpecifier" ? "" : part};`;
  });
  return declared.join(" ") || `void ${loaded};`;
}

module.exports = function withImportsAsCalls(code) {
  let found;
  try {
    // The parser that Node's own REPL uses.
    const parser = /\bimport\b/.test(code) && require("internal/deps/acorn/acorn/dist/acorn");
    const allowed = { allowImportExportEverywhere: true, allowAwaitOutsideFunction: true };
    found = parser ? [...importsIn(parser.parse(code, { ecmaVersion: "latest", ...allowed }))] : [];
  } catch {
    return code;
  }
  for (const node of found.sort((one, other) => other.start - one.start)) {
    const end = node.specifiers ? node.end : node.start + "import".length;
    const lines = code.slice(node.start, end).replace(/[^\n]/g, "");
    code = code.slice(0, node.start) + (node.specifiers ? asCall(node) : NAME) + lines + code.slice(end);
  }
  return code;
};
