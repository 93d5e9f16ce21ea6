"""The course of `cloche agent run`. Nothing that an agent made is deleted until it is settled."""

from __future__ import annotations

import contextlib
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cloche import AgentDefinition, ClocheError, CommandFailedError, Sandbox
from cloche.cli.agent_display import Narrator
from cloche.cli.attach import run_attached
from cloche.cli.display import ask, can_ask, note, plain, print_json, write, write_safely
from cloche.cli.projects import review, sending
from cloche.cli.projects.attempts import Attempt, run_tests, work_side_by_side
from cloche.cli.projects.proposal import Proposal
from cloche.cli.projects.record import Project


@dataclass
class Job:
    """`how` is for Sandbox.agent(). With no `prompt`, the user gets the agent's own terminal."""

    agent: AgentDefinition
    how: dict[str, Any]
    prompt: str | None
    setup: str | None
    test: str | None
    keep: bool
    as_json: bool

    def set_up(self, box: Sandbox, place: str) -> None:
        if self.setup:
            for chunk in (process := box.start(self.setup, cwd=place)).output():
                write_safely("stderr", chunk.data.decode(errors="replace"))
            if process.exit_code:
                raise CommandFailedError(f"--setup ended with code {process.exit_code}", "Mend it.")

    def _work(self, attempts: list[Attempt], place: str) -> None:
        first, how = attempts[0], self.how | {"cwd": place}
        if self.prompt is None:
            argv = self.agent.terminal or []
            code = run_attached(first.box, argv, tty=True, no_stdin=False, as_json=False, cwd=place)
            first.stop_reason = "error" if code else "end_turn"
        elif len(attempts) == 1:
            first.work(self.agent.name, how, self.prompt, Narrator(False, "stderr"), True)
        else:
            work_side_by_side(attempts, self.agent.name, how, self.prompt)

    def in_place(self, folder: Path, machine: dict[str, Any]) -> int:
        """No git is run here afterwards, since the agent may have written its settings."""
        place, before = f"/workspace/{folder.name}", _stamps(folder)
        mounts = {place: {"folder": str(folder), "read_only": False}}
        attempt = Attempt(Sandbox.create(volumes=mounts, **machine))
        note(f"{attempt.box.id} writes straight to {folder}, .git too")
        try:
            self.set_up(attempt.box, place)
            self._work([attempt], place)
            if self.test:
                run_tests([attempt], self.test, place)
        finally:
            if not self.keep:
                attempt.box.delete()
        after = _stamps(folder)
        changes = [
            {
                "path": it,
                "change": "added" if it not in before else "changed" if it in after else "removed",
            }
            for it in sorted(before.keys() | after.keys())
            if before.get(it) != after.get(it)
        ]
        if self.as_json:
            print_json({"attempts": [attempt.as_json() | {"changes": changes}]})
        else:
            write("stdout", "".join(f"# {it['change']} {plain(it['path'])}\n" for it in changes))
            attempt.show()
        return int(
            attempt.stop_reason != "end_turn" or bool(attempt.tests and attempt.tests.exit_code)
        )

    def on_a_copy(self, box: Sandbox, project: Project, count: int, applies: bool) -> int:
        attempts, to_keep = [Attempt(box)], [box]
        try:
            if count > 1:
                attempts += map(Attempt, box.fork(count - 1))
                to_keep = [each.box for each in attempts]
            note(f"{self.agent.name} works in {', '.join(each.id for each in to_keep)}")
            try:
                self._work(attempts, project.place)
            except ClocheError:
                if self.prompt and not any(each.agent for each in attempts):
                    to_keep = []
                raise
            with tempfile.TemporaryDirectory() as scratch:
                code, to_keep = self._settle(attempts, project, Path(scratch), applies)
            for each in to_keep:
                with contextlib.suppress(ClocheError):
                    each.pause()
            return code
        finally:
            with contextlib.suppress(ClocheError):
                project.finish_with(*(each.box for each in attempts if each.box not in to_keep))
            for each in to_keep:
                note(f"kept {each.id}: `cloche agent diff`, `apply` or `discard` takes that id")

    def _settle(
        self, attempts: list[Attempt], project: Project, scratch: Path, applies: bool
    ) -> tuple[int, list[Sandbox]]:
        """Gives the exit code, and the sandboxes to keep."""

        def gather(attempt: Attempt) -> None:
            try:
                attempt.proposal = Proposal(attempt.box, project, scratch)
            except ClocheError as error:
                note(f"{attempt.box.id}: {error.message}\n  hint: {error.hint}")

        with ThreadPoolExecutor() as pool:
            list(pool.map(gather, attempts))
        # The changes came first, or they would include what the tests leave behind.
        if self.test:
            run_tests([each for each in attempts if each.proposal], self.test, project.place)
        report = [each.as_json() for each in attempts if self.as_json]
        if not self.as_json:
            _show(attempts)
        changed = [each for each in attempts if not each.proposal or each.proposal.edits]
        if applies:
            chosen = next((each for each in changed if each.is_good), None)
        else:
            chosen = _choose(attempts) if changed and can_ask() and not self.as_json else None
        is_whole = bool(chosen and chosen.proposal and review.apply(chosen.proposal))
        if self.as_json:
            print_json({"attempts": report, "applied": chosen and chosen.box.id, "whole": is_whole})
        if is_whole and chosen:
            failed, unsettled = False, [chosen] * _holds_more(chosen)
        else:
            failed = not any(each.is_good for each in attempts) or bool(
                changed and (applies or chosen)
            )
            unsettled = [each for each in attempts if each in changed or _holds_more(each)]
        return int(failed), [each.box for each in (attempts if self.keep else unsettled)]


def _holds_more(attempt: Attempt) -> bool:
    return not attempt.proposal or attempt.proposal.holds_more


def _show(attempts: list[Attempt]) -> None:
    for number, attempt in enumerate(attempts, 1):
        if len(attempts) > 1:
            write("stdout", f"\n######## Attempt {number}, in {attempt.box.id}\n")
        attempt.show()
    for number, attempt in enumerate(attempts, 1):
        label = f"Attempt {number}: " * (len(attempts) > 1)
        write("stdout", f"# {label}{plain(attempt.summary())}\n")


def _choose(attempts: list[Attempt]) -> Attempt | None:
    if len(attempts) == 1:
        return attempts[0] if ask("Apply this? [y/N]") in ("y", "yes") else None
    answer = ask(f"Apply which? [1-{len(attempts)}, or Enter for none]")
    return {str(number): each for number, each in enumerate(attempts, 1)}.get(answer)


def _stamps(folder: Path) -> dict[str, tuple[int, int, int]]:
    found = {}
    for name in sending.walk(folder, with_git=True):
        with contextlib.suppress(OSError):
            status = (folder / name).lstat()
            found[name] = status.st_ctime_ns, status.st_size, status.st_mode
    return found
