"""The SDK keeps up with the server and with Python's."""

import dataclasses
import inspect
import json
import re
import runpy

import pytest

import cloche

from ..support.installation import ROOT
from .project import SDK

SCRIPT = runpy.run_path(ROOT / "scripts/make_typescript.py")
camel = SCRIPT["camel"]
STALE = "run `scripts/venv python scripts/make_typescript.py`"
# An optional argument of Python's is an option, but for these, which stay arguments.
ARGUMENTS = {"Sandbox.fork": "count", "Files.list": "path", "Desktop.click": "x y"}
ARGUMENTS |= {"Desktop.scroll": "direction amount"}
PACKED = {"LICENSE", "README.md", "dist", "package.json"}
PRELUDE = """import * as cloche from "cloche";
type Options<F> = F extends (...given: infer P) => unknown ? keyof Last<Required<P>> : never;
type Last<P> = P extends [...unknown[], infer L] ? NonNullable<L> : never;
"""


def test_generated_files_are_up_to_date():
    for path, text in SCRIPT["files"]().items():
        assert path.read_text() == text, STALE
    assert json.loads((SDK / "package.json").read_text())["version"] == cloche.__version__


def test_no_models_fields_are_taken_for_the_users_own_keys():
    """The SDK tells by a field's name alone whether to respell the keys within it."""
    types = (SDK / "src/generated/schemas.ts").read_text()
    opaque = re.search(r"OPAQUE = .*", (SDK / "src/transport/messages.ts").read_text())[0]
    kept = set(re.findall(r'"(\w+)"', types.partition("KEYED")[2] + opaque))
    models = "|".join(re.findall(r"interface (\w+)", types))
    holding_a_model = set(re.findall(rf"^  (\w+)\??: (?:{models})\b", types, re.M))
    assert {"env", "data"} < kept and "limits" in holding_a_model
    assert kept & holding_a_model == set()


@pytest.mark.slow
@pytest.mark.always
def test_the_types_are_those_of_the_document_that_is_served(shared):
    with shared.http() as http:
        assert SCRIPT["files"](http.get("/openapi.json").json()) == SCRIPT["files"]()


def surface():
    """Each public name of Python's, with a line that compiles only if TypeScript has it too."""
    for name in cloche.__all__:
        if not inspect.isclass(kind := getattr(cloche, name)) or name.startswith("Async"):
            continue
        yield name, f"let _: cloche.{name};"
        if issubclass(kind, BaseException):
            continue
        is_plain = dataclasses.is_dataclass(kind)
        fields = [each.name for each in dataclasses.fields(kind)] if is_plain else []
        fields += re.findall(r"self\.([a-z]\w*)(?=[:,]| =)", inspect.getsource(kind))
        for member in sorted({*fields, *(each for each in dir(kind) if each[0] != "_")}):
            found = inspect.getattr_static(kind, member, None)
            owner = f"{'typeof ' * isinstance(found, classmethod | staticmethod)}cloche.{name}"
            twin = f'({owner})["{camel(member)}"]'
            yield (call := f"{name}.{member}"), f"let _: {twin};"
            method = getattr(kind, member, None)
            # To `inspect`, a cached property is a routine too.
            if inspect.isroutine(method) and callable(method) and not is_plain:
                for each in inspect.signature(method).parameters.values():
                    is_option = each.default is not each.empty or each.kind == each.KEYWORD_ONLY
                    if is_option and each.name not in ARGUMENTS.get(call, "").split():
                        yield call, f'let _: Options<{twin}> = "{camel(each.name)}";'


@pytest.mark.slow
@pytest.mark.always
def test_all_of_pythons_has_a_twin_or_is_documented_as_absent(project):
    page = (ROOT / "docs/typescript.md").read_text().partition("## Differences from Python")[2]
    absent = set(re.findall(r"^\| `([\w.]+)` \| Absent", page, re.M))
    lines = [f"{{ {line} }} // {name}" for name, line in surface() if name not in absent]
    assert len(lines) > 700
    project.compile("parity", {"parity.ts": PRELUDE + "\n".join(lines)}, noEmit=True, pretty=True)


@pytest.mark.slow
@pytest.mark.always
def test_the_types_need_nothing_of_nodes(project):
    page = 'import { Sandbox } from "cloche"; await using box = await Sandbox.get("a");'
    bundled = {"module": "esnext", "moduleResolution": "bundler", "noEmit": True}
    project.compile("page", {"page.ts": page}, lib=["es2022", "dom"], types=[], **bundled)


@pytest.mark.slow
@pytest.mark.always
def test_the_package_is_complete_and_its_source_is_formatted(project):
    assert {each.name for each in project.installed.iterdir()} == PACKED
    files = [each for each in SDK.glob("src/**/*.ts") if each.parent.name != "generated"]
    files += ROOT.glob("tests/typescript/*.ts")
    project.tool("prettier", "--check", "--config", SDK / "package.json", *files)
