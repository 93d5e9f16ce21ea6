"""agent run, agent diff and agent apply."""

import os
import secrets
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cloche import Agent, InvalidArgumentError, Sandbox, WrongStateError
from cloche.cli import agents, policies
from cloche.cli import options as flags
from cloche.cli.display import ask, can_ask, note, print_json
from cloche.cli.projects import git, review, sending
from cloche.cli.projects.attempts import usual_test
from cloche.cli.projects.job import Job
from cloche.cli.projects.proposal import Proposal
from cloche.cli.projects.record import TAG, Project

app = typer.Typer()


@app.command()
def run(
    agent: agents.Kind,
    folder: Annotated[Path, Argument(metavar="[DIR]", help="The project.")] = Path(),
    prompt: Annotated[
        str | None,
        Option("--prompt", "-p", help="Its task, or -. Without it you get its terminal."),
    ] = None,
    attempts: Annotated[int, Option(min=1, max=32, help="Give the prompt to this many forks.")] = 1,
    setup: Annotated[str | None, Option(metavar="COMMAND", help="Run this first, once.")] = None,
    test: Annotated[str | None, Option(metavar="COMMAND", help="Run this on each result.")] = None,
    apply: Annotated[
        bool, Option("--apply", help="Don't ask: apply the first result that is whole and passes.")
    ] = False,
    keep: Annotated[bool, Option("--keep", help="Keep the sandbox afterwards.")] = False,
    mount: Annotated[
        bool, Option("--mount", help="Work in the folder itself, with no review.")
    ] = False,
    history: Annotated[bool, Option(help="Send the commits that lead to HEAD.")] = True,
    permissions: agents.Permissions = None,
    options: agents.Options = None,
    image: flags.Image = None,
    template: flags.FromTemplate = None,
    engine: flags.Engine = None,
    cpus: flags.Cpus = None,
    memory_mib: flags.MemoryMib = None,
    disk_mib: flags.DiskMib = None,
    network: policies.Network = None,
    allow: policies.Allow = None,
    deny: policies.Deny = None,
    given: policies.Secrets = None,
    env: flags.Env = None,
    as_json: flags.AsJson = False,
) -> None:
    """Let a coding agent work on a copy of a project, then review its diff and apply it."""
    sending.check_is_a_project(folder := Path(os.path.realpath(folder)))
    known, how = Agent.definition(agent), agents.settings_from(permissions, options)
    if prompt is None and not (known.terminal and can_ask()):
        lack = "this is no terminal" if known.terminal else f"{agent} has no terminal of its own"
        raise InvalidArgumentError(f"{lack}, so it needs a task", "Give --prompt.")
    if prompt is None and (attempts > 1 or as_json or any(how.values())):
        raise InvalidArgumentError("--attempts, --permissions, --option and --json need --prompt")
    if attempts > 1 and (mount or how["permissions"] == "ask"):
        raise InvalidArgumentError("--attempts goes with neither --mount nor --permissions ask")
    if prompt is not None and not (prompt := agents.text_from(prompt)).strip():
        raise InvalidArgumentError("the prompt is empty")
    machine: dict[str, Any] = {"image": image, "template": template, "engine": engine}
    machine |= {"cpus": cpus, "memory_mib": memory_mib, "disk_mib": disk_mib, "agent": agent}
    machine |= {"network": policies.policy_from(network, allow, deny), "secrets": given or None}
    machine["env"] = known.env | flags.env_from(env)
    job = Job(known, how | {"env": machine["env"]}, prompt, setup, test, keep, as_json)
    if mount:
        raise typer.Exit(job.in_place(folder, machine))

    marks, key = sending.marks_of(folder), secrets.token_hex(8)
    if attempts > 1 and test is None:
        job.test = usual_test(folder, set(marks))
        if not job.test:
            note("no tests are found: give --test")
    box = Sandbox.create(tags={TAG: key}, **machine)
    try:
        note(f"sending {len(marks)} files from {folder}")
        place = sending.send(box, folder, marks, history)
        job.set_up(box, place)
        saved = box.snapshot(memory=False).id
        project = Project(key, str(folder), place, saved, marks, git.own_folders(folder))
        project.save()
    except BaseException:
        box.delete()
        raise
    raise typer.Exit(job.on_a_copy(box, project, attempts, apply))


@app.command()
def diff(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """Show what has changed in the project that `agent run` sent to a sandbox."""
    with tempfile.TemporaryDirectory() as scratch:
        proposal = Proposal(box := Sandbox.get(sandbox), Project.of(box), Path(scratch))
        print_json(review.as_json(proposal)) if as_json else review.show(proposal)


@app.command("apply")
def apply_(
    sandbox: flags.Box,
    yes: Annotated[bool, Option("--yes", "-y", help="Don't show the diff and ask.")] = False,
    keep: Annotated[bool, Option("--keep", help="Keep the sandbox afterwards.")] = False,
) -> None:
    """Apply a sandbox's changes to the project that they were made from, and delete it."""
    project = Project.of(box := Sandbox.get(sandbox))
    if not (yes or can_ask()):
        raise InvalidArgumentError("there is no terminal to ask on", "Give --yes.")
    if busy := [each.name for each in box.agents() if each.state in ("working", "waiting")]:
        hint = f"Wait for it, or run `cloche agent cancel {sandbox} {busy[0]}`."
        raise WrongStateError(f"{busy[0]} is still at work", hint)
    with tempfile.TemporaryDirectory() as scratch:
        proposal = Proposal(box, project, Path(scratch))
        if not yes:
            review.show(proposal)
        is_wanted = yes or ask(f"Apply this to {project.folder}? [y/N]") in ("y", "yes")
        if not (is_wanted and review.apply(proposal)):
            raise typer.Exit(1)
    if proposal.holds_more:
        note(f"kept {box.id} for what was left out: `cloche agent discard` deletes it")
    elif not keep:
        project.finish_with(box)


@app.command()
def discard(sandboxes: Annotated[list[str], Argument(help="Ids or names.")]) -> None:
    """Delete sandboxes that `agent run` kept, with their changes and what it noted of them."""
    for box, project in [(it, Project.of(it)) for it in map(Sandbox.get, sandboxes)]:
        project.finish_with(box)
