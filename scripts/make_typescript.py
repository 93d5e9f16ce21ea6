"""Derives the TypeScript SDK's types from the OpenAPI document, and its errors from Python's."""

import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fastapi.openapi.utils import get_openapi

from cloche import errors
from cloche.api.app import routes

Json = dict[str, Any]
FOLDER = Path(__file__).parents[1] / "sdk/typescript/src/generated"
HEADING = "// Made by scripts/make_typescript.py. Do not edit.\n"
SIMPLE = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean"}
OWN_FIELDS = {
    "RateLimitError": ["retryAfter = 1;"],
    "CommandFailedError": ["declare result?: Result;", "declare execution?: Execution;"],
}


def camel(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])_([a-z])", lambda found: found[1].upper(), name)


def _name(reference: str) -> str:
    """Models that share a name come with their modules' names."""
    words = re.split("__|-", reference.rpartition("/")[2])[-2:]
    return "".join(word[0].upper() + word[1:] for word in words)


def _branches(schema: Json) -> list[Json]:
    return list(schema.get("anyOf") or schema.get("oneOf") or [schema])


def _values(schema: Json) -> Json:
    found = [*schema.get("patternProperties", {}).values(), schema.get("additionalProperties")]
    return found[0] if isinstance(found[0], dict) else {}


def _type(schema: Json) -> str:
    if (branches := _branches(schema)) != [schema]:
        return " | ".join(dict.fromkeys(map(_type, branches)))
    if "$ref" in schema:
        return _name(schema["$ref"])
    if "enum" in schema or "const" in schema:
        return " | ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
    if "prefixItems" in schema:
        return f"[{', '.join(map(_type, schema['prefixItems']))}]"
    if (kind := schema.get("type")) == "array":
        item = _type(schema.get("items", {}))
        return f"({item})[]" if "|" in item else f"{item}[]"
    if kind == "object":
        return f"Record<string, {_type(_values(schema))}>"
    return "unknown" if kind is None else "null" if kind == "null" else SIMPLE[kind]


def _comment(text: str | None, indent: str = "") -> Iterator[str]:
    lines = textwrap.wrap(" ".join((text or "").replace("*/", "* /").split()), 90)
    if len(lines) == 1:
        yield f"{indent}/** {lines[0]} */"
    elif lines:
        yield from (f"{indent}/**", *(f"{indent} * {line}" for line in lines), f"{indent} */")


def _sent_by_clients(document: Json) -> set[str]:
    operations = [each for path in document["paths"].values() for each in path.values()]
    pending, found = [each.get("requestBody") for each in operations], set[str]()
    while pending:
        named = set(re.findall(r'#/components/schemas/([^"]+)', json.dumps(pending.pop()))) - found
        found |= named
        pending += [document["components"]["schemas"][name] for name in named]
    return found


def schemas(document: Json) -> str:
    lines, keyed, sent = [HEADING], set[str](), _sent_by_clients(document)
    for name, schema in sorted(document["components"]["schemas"].items()):
        if "Page_" in name or name in ("Problem", "HTTPValidationError", "ValidationError"):
            continue
        lines += [*_comment(schema.get("description")), f"export interface {_name(name)} {{"]
        for key, field in schema["properties"].items():
            # An answer has all of its fields, even those with a default.
            is_optional = name in sent and key not in schema.get("required", [])
            lines += _comment(field.get("description"), "  ")
            lines += [f"  {camel(key)}{'?' * is_optional}: {_type(field)};"]
            keyed |= {camel(key) for each in _branches(field) if _values(each)}
        lines += ["}", ""]
    lines += _comment("The fields whose keys are the user's own, and so keep their spelling.")
    lines += ["export const KEYED = new Set([", *(f'  "{key}",' for key in sorted(keyed)), "]);"]
    return "\n".join(lines) + "\n"


def error_classes() -> str:
    lines = [HEADING, 'import { ClocheError } from "../error.js";']
    lines += ['import type { Execution } from "../executions.js";']
    lines += ['import type { Result } from "../results.js";', ""]
    for kind in vars(errors).values():
        if isinstance(kind, type) and issubclass(kind.__base__ or object, errors.ClocheError):
            lines += [f"export class {kind.__name__} extends {kind.__mro__[1].__name__} {{"]
            for key in ("code", "status", "default_hint"):
                if value := vars(kind).get(key):
                    lines += [f"  static override {camel(key)} = {json.dumps(value)};"]
            lines += [f'  override name = "{kind.__name__}";']
            lines += [*(f"  {field}" for field in OWN_FIELDS.get(kind.__name__, [])), "}", ""]
    return "\n".join(lines)


def files(document: Json | None = None) -> dict[Path, str]:
    document = document or get_openapi(title="Cloche", version="1", routes=routes())
    return {FOLDER / "schemas.ts": schemas(document), FOLDER / "errors.ts": error_classes()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
