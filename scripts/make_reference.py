"""Derives docs/errors.md, llms.txt and docs/performance.svg from what already says the same."""

from __future__ import annotations

import html
import re
from pathlib import Path

from cloche import errors

ROOT = Path(__file__).parents[1]
_ERRORS = """\
<!-- Derived from src/cloche/errors.py by scripts/make_reference.py. -->
# Errors

Each error has a stable `code`, a message that says what went wrong, and a `hint` that says what to do.

| Where | Its form |
|---|---|
| [REST](rest.md) | An RFC 9457 problem document with `status`, `code`, `detail` and `hint`. In a stream it is the last event, of the type `error`. |
| [Python](sdk.md) and [TypeScript](typescript.md) | An exception of the class below, with `code`, `message` and `hint`. All derive from `ClocheError`, which also stands for a newer server's codes. |
| [The command line](cli.md) | Two lines on standard error, and with `--json` an `error` on standard output |

An unreadable body is 400 and one that is too large is 413, both as `invalid_argument`. A wrong method is 405, as
`not_found`. Many errors have a more exact hint than the usual one here.

| `code` | Status | Class, and its base | Meaning | Usual hint |
|---|---|---|---|---|
"""  # noqa: E501
_INTERNAL = "The server failed. Its log has the cause, under the request's id."
_ONLY_IN_SDKS = (errors.CommandFailedError, errors.WaitTimeoutError)
_GUIDE = """\
# Cloche

> {summary}

The Python package and the command are both `cloche`. With `CLOCHE_URL` unset they start this user's
own server. A server describes its REST API at `/openapi.json`. Each error has a stable `code` and a
`hint`. Times are in seconds. A command that is a string is a shell line, and a list is an argv.

```python
{example}```

## Docs

"""


def error_reference() -> str:
    kinds = [it for it in vars(errors).values() if isinstance(it, type)]
    rows = []
    for kind in (each for each in kinds if issubclass(each, errors.ClocheError)):
        names = [f"`{it.__name__}`" for it in kind.__mro__[:2] if it.__base__ in kinds]
        meaning = _INTERNAL if kind is errors.ClocheError else vars(kind)["__doc__"]
        status = "none" if kind in _ONLY_IN_SDKS else str(kind.status)
        cells = [f"`{kind.code}`", status, ", ".join(names) or "`ClocheError`", meaning]
        rows.append(f"| {' | '.join([*cells, kind.default_hint])} |\n")
    return _ERRORS + "".join(sorted(rows))


def llms_txt() -> str:
    readme = (ROOT / "README.md").read_text()
    summary = " ".join(readme.split("\n\n")[1].split())
    example = readme.partition("```python\n")[2].partition("```")[0]
    lines = []
    for page, topic in re.findall(r"^\| (\[.*?\)) \| (.*) \|$", readme, re.M):
        lines.append(f"- {page}: {topic}\n")
    return _GUIDE.format(summary=summary, example=example) + "".join(lines)


def plot() -> str:
    """Each result in the table of targets, as a share of its target."""
    table = (ROOT / "docs/performance.md").read_text().partition("## Targets")[2].split("\n#")[0]
    rows = [line.strip("| ").split(" | ") for line in table.splitlines() if line[:2] == "| "][1:]
    left, unit, most, height = 400, 130, 2.5, 22 * len(rows) + 44
    shapes = [f'<rect width="800" height="{height}" fill="white"/>']
    for number, (measure, *_, result, target) in enumerate(rows):
        share, top = _number(result) / _number(target), 30 + 22 * number
        width, colour = round(unit * min(share, most)), "#2a7f62" if share <= 1 else "#c2571a"
        label = html.escape(measure.replace("`", ""))
        shapes += [
            f'<text x="{left - 8}" y="{top + 12}" text-anchor="end">{label}</text>',
            f'<rect x="{left}" y="{top}" width="{width}" height="16" fill="{colour}"/>',
            f'<text x="{left + max(width, unit) + 6}" y="{top + 12}">{share:.2f}</text>',
        ]
    shapes += [
        f'<path d="M{left + unit} 24V{height - 12}" stroke="black" stroke-dasharray="4 3"/>',
        f'<text x="{left + unit}" y="18" text-anchor="middle">the target: shorter is better</text>',
    ]
    size = f'viewBox="0 0 800 {height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>", ""])


def _number(cell: str) -> float:
    return float(re.findall(r"[\d.]+", cell)[0])


def files() -> dict[Path, str]:
    made = {"docs/errors.md": error_reference, "llms.txt": llms_txt, "docs/performance.svg": plot}
    return {ROOT / name: make() for name, make in made.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
