"""Prepare one sandbox with a real project, then try eight changes at once in forks of it."""

import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cloche import Sandbox

MODULE = "project/more_itertools/recipes.py"
# Each replaces one expression. The first two keep the meaning; the tests should catch the rest.
CHANGES = {
    "take": ("list(islice(iterable, n))", "[*islice(iterable, n)]"),
    "quantify": ("sum(map(pred, iterable))", "sum(pred(item) for item in iterable)"),
    "nth": ("next(islice(iterable, n, None), default)", "next(islice(iterable, n, None), 0)"),
    "pad_none": ("chain(iterable, repeat(None))", "chain(iterable, repeat(0))"),
    "ncycles": ("repeat(tuple(iterable), n)", "repeat(tuple(iterable), n + 1)"),
    "dotproduct": ("sum(map(mul, vec1, vec2))", "max(map(mul, vec1, vec2))"),
    "first_true": ("next(filter(pred, iterable), default)", "next(iter(iterable), default)"),
    "sum_of_squares": ("_sumprod(*tee(it))", "_sumprod(*tee(it)) + 1"),
}
# Its notes are in its memory and nowhere else.
NOTEBOOK = """
from http.server import BaseHTTPRequestHandler, HTTPServer
notes = []
class Notebook(BaseHTTPRequestHandler):
    def do_POST(self):
        notes.extend(self.path[1:].split())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(" ".join(notes).encode())
server = HTTPServer(("127.0.0.1", 8000), Notebook)
print("listening", flush=True)
server.serve_forever()
"""


def upload_project(box: Sandbox) -> None:
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "--quiet", "--no-deps", "--no-binary=more-itertools"]
        pip = [sys.executable, "-m", "pip", *download, "--dest", folder, "more-itertools==10.8.0"]
        subprocess.run(pip, check=True)
        box.files.upload(next(Path(folder).glob("*.tar.gz")), "source.tar.gz")
    box.run("mkdir project && tar xf source.tar.gz -C project --strip-components=1", check=True)


def note(box: Sandbox, word: str = "") -> list[str]:
    """Add a note, and return them all."""
    return box.run(["curl", "-fsXPOST", f"localhost:8000/{word}"], check=True).stdout.split()


def run_tests(box: Sandbox) -> str:
    result = box.run(["python3", "-m", "unittest"], cwd="project", timeout=3600)
    if result.end_reason != "exited":
        return f"the tests were stopped: {result.end_reason}"
    count = re.findall(r"^Ran (\d+) tests", result.stderr, re.MULTILINE)[0]
    if result.exit_code == 0:
        return f"all {count} tests passed"
    failed = re.findall(r"^(?:FAIL|ERROR): (\w+)", result.stderr, re.MULTILINE)
    return f"{len(failed)} of {count} failed, first {failed[0]}"


def try_change(fork: Sandbox, name: str) -> str:
    with fork:
        notes = note(fork, name)
        assert notes == ["prepared", name], notes
        fork.files.write(MODULE, fork.files.read_text(MODULE).replace(*CHANGES[name]))
        return f"{name:<14}  notes={notes}  {run_tests(fork)}"


def main() -> None:
    with Sandbox.create() as parent:
        upload_project(parent)
        original = parent.files.read_text(MODULE)
        assert all(before in original for before, _ in CHANGES.values())
        print("parent:", run_tests(parent))
        next(parent.start(["python3", "-c", NOTEBOOK]).output())
        note(parent, "prepared")

        started = time.monotonic()
        forks = parent.fork(len(CHANGES))
        print(f"forked {len(forks)} times in {time.monotonic() - started:.2f} s")
        with ThreadPoolExecutor(len(forks)) as threads:
            print(*threads.map(try_change, forks, CHANGES), sep="\n")

        assert parent.files.read_text(MODULE) == original
        print(f"parent: notes={note(parent)}, source unchanged, {run_tests(parent)}")


if __name__ == "__main__":
    main()
