"""One prompt in one or more sandboxes, and what came of each."""

from __future__ import annotations

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cloche import Agent, ClocheError, Result, Sandbox
from cloche.cli.agent_display import Narrator, follow
from cloche.cli.display import note, write, write_safely
from cloche.cli.projects import review
from cloche.cli.projects.proposal import Proposal

_SHOWN_LINES = 15


@dataclass
class Attempt:
    """`stop_reason` is the turn's, or for an agent on its own terminal, "end_turn" or "error"."""

    box: Sandbox
    agent: Agent | None = None
    stop_reason: str = "error"
    proposal: Proposal | None = None
    tests: Result | None = None

    @property
    def is_good(self) -> bool:
        passed = not (self.tests and self.tests.exit_code)
        return bool(self.proposal) and passed and self.stop_reason == "end_turn"

    def work(
        self, agent: str, how: dict[str, Any], prompt: str, narrator: Narrator, asks: bool
    ) -> None:
        self.agent = self.box.agent(agent, **how)
        end = follow(self.agent, self.agent.prompt(prompt), narrator, asks)
        self.stop_reason = end.stop_reason if end else "error"

    def summary(self) -> str:
        count = len(self.proposal.edits) if self.proposal else 0
        parts = [f"{count} file{'s' * (count != 1)} changed"]
        parts += [f"stopped by {self.stop_reason}"] * (self.stop_reason != "end_turn")
        if self.tests:
            parts.append(f"tests fail ({code})" if (code := self.tests.exit_code) else "tests pass")
        return ", ".join(parts)

    def show(self) -> None:
        if self.proposal:
            review.show(self.proposal)
        if self.tests:
            last = self.tests.stdout.splitlines()[-_SHOWN_LINES:]
            write("stdout", f"# The tests ended with code {self.tests.exit_code}:\n")
            write_safely("stdout", "".join(f"#   {each}\n" for each in last))

    def as_json(self) -> dict[str, object]:
        tests = self.tests and {"exit_code": self.tests.exit_code, "output": self.tests.stdout}
        changes = self.proposal and review.as_json(self.proposal)
        known = {"sandbox": self.box.id, "stop_reason": self.stop_reason}
        ignored = self.proposal and self.proposal.survey.ignored
        return {**known, "ignored": ignored, "changes": changes, "tests": tests}


def work_side_by_side(
    attempts: list[Attempt], agent: str, how: dict[str, Any], prompt: str
) -> None:
    """Ctrl-C cancels them all. One that fails does not stop the others."""

    def work(number: int, attempt: Attempt) -> None:
        try:
            attempt.work(agent, how, prompt, Narrator(False, "stderr", f"{number}: "), False)
        except ClocheError as error:
            note(f"attempt {number}: {error.message}")

    with ThreadPoolExecutor(len(attempts)) as pool:
        futures = [pool.submit(work, *each) for each in enumerate(attempts, 1)]
        for future in futures:
            while True:
                try:
                    future.result()
                    break
                except KeyboardInterrupt:
                    for started in filter(None, (each.agent for each in attempts)):
                        with contextlib.suppress(ClocheError):
                            started.cancel()


def run_tests(attempts: list[Attempt], test: str, place: str) -> None:
    """Side by side. Ctrl-C kills them, and they count as failed."""
    note(f"running `{test}`")
    line, env = f"exec 2>&1\n{test}", {"CI": "true"}
    running = [(each, each.box.start(line, cwd=place, env=env)) for each in attempts]
    for attempt, process in running:
        try:
            attempt.tests = process.wait()
        except KeyboardInterrupt:
            for _, each in running:
                each.kill()
            attempt.tests = process.wait()


def usual_test(folder: Path, names: set[str]) -> str | None:
    def has(name: str, pattern: str) -> bool:
        return name in names and bool(
            re.search(pattern, (folder / name).read_text(errors="replace"))
        )

    if has("Makefile", r"(?m)^test:"):
        return "make test"
    if has("package.json", r'"test"\s*:\s*"(?!echo)'):
        return "npm test"
    if any(re.search(r"(^|/)(test_\w+|\w+_test)\.py$", name) for name in names):
        return "python3 -m pytest -q"
    return None
