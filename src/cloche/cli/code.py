"""code, and the context group."""

import dataclasses
import itertools
import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import Display, Execution, InvalidArgumentError, Sandbox
from cloche.cli import options as flags
from cloche.cli import policies
from cloche.cli.display import note, print_json, print_table, write
from cloche.client.local_files import local_errors
from cloche.languages import usual_name
from cloche.text import decode_text

app = typer.Typer()
contexts = typer.Typer(help="Interpreters that keep their state.", no_args_is_help=True)
Name = Annotated[str, Argument(help="A context's name.")]
_LANGUAGES = "python, javascript or shell"
_BY_SUFFIX = {".py": "python", ".js": "javascript", ".cjs": "javascript", ".sh": "shell"}
_MAX_INPUT = 16 << 20


@app.command()
def code(
    sandbox: Annotated[str | None, Argument(help="An id or a name (default: a throwaway).")] = None,
    text: Annotated[str | None, Option("--code", "-c", help="The code itself.")] = None,
    file: Annotated[Path | None, Option("--file", "-f", help="A file on this machine.")] = None,
    language: Annotated[str | None, Option("--language", "-l", help=f"{_LANGUAGES}.")] = None,
    context: Annotated[str | None, Option(help="A context. It is made at first use.")] = None,
    timeout: Annotated[float | None, Option(help="Interrupt it after this many seconds.")] = None,
    save: Annotated[Path | None, Option(metavar="DIR", help="Write rich results here.")] = None,
    image: flags.Image = None,
    template: flags.FromTemplate = None,
    network: policies.Network = None,
    as_json: flags.AsJson = False,
) -> None:
    """Run code in an interpreter that keeps its state. By default it reads standard input."""
    if sandbox and (image or template or network):
        raise InvalidArgumentError("--image, --template and --network are for a throwaway")
    source = _source(text, file)
    language = language or (_BY_SUFFIX.get(file.suffix.lower()) if file else None)
    policy = policies.policy_from(network, None, None)
    box = (
        Sandbox.get(sandbox)
        if sandbox
        else Sandbox.create(image, template=template, network=policy, throwaway=True)
    )

    def on_result(result: Display) -> None:
        if not as_json and result.text is not None:
            write("stdout", f"{result.text}\n")
        if save:
            _save(result, save)

    try:
        on_output = None if as_json else lambda piece: write(piece.stream, piece.data)
        done = box.run_code(
            source, language, context, timeout=timeout, on_output=on_output, on_result=on_result
        )
    except KeyboardInterrupt:
        box.contexts.get(context or usual_name(language or "python")).interrupt()
        raise typer.Exit(130) from None
    finally:
        if not sandbox:
            box.delete()
    _print_whole(done) if as_json else _tell_the_rest(done)
    raise typer.Exit(done.exit_code or int(done.error is not None))


def _source(text: str | None, file: Path | None) -> str:
    if text is not None and file:
        raise InvalidArgumentError("give --code or --file, and not both")
    if text is not None:
        return text
    if not file and (sys.stdin is None or sys.stdin.isatty()):
        raise InvalidArgumentError("no code is given", "Give --code or --file, or pipe it in.")
    with local_errors(), file.open("rb") if file else sys.stdin.buffer as source:
        raw = source.read(_MAX_INPUT)
    try:
        return decode_text(raw)
    except UnicodeError:
        raise InvalidArgumentError(f"{file or 'standard input'} is not UTF-8 text") from None


def _save(result: Display, folder: Path) -> None:
    """Under the first number that is free."""
    as_json = None if result.json is None else json.dumps(result.json)
    texts = {"svg": result.svg, "html": result.html, "md": result.markdown, "json": as_json}
    formats = {"png": result.png, "jpg": result.jpeg}
    formats |= {kind: text.encode(errors="replace") for kind, text in texts.items() if text}
    with local_errors():
        folder.mkdir(parents=True, exist_ok=True)
        taken = {path.stem for path in folder.iterdir()}
        stem = next(name for n in itertools.count(1) if (name := f"result-{n}") not in taken)
        for kind, data in formats.items():
            if data:
                (path := folder / f"{stem}.{kind}").write_bytes(data)
                note(f"wrote {path}")


def _print_whole(done: Execution) -> None:
    fields = {k: v for k, v in dataclasses.asdict(done).items() if not k.endswith("_bytes")}
    print_json(fields | {"stdout": done.stdout, "stderr": done.stderr, "text": done.text})


def _tell_the_rest(done: Execution) -> None:
    if done.restart_reason:
        note(f"the context had lost its state: {done.restart_reason}")
    if done.truncated:
        note("some of the output was over the limit, and is left out")
    if error := done.error:
        summary = f"{error.name}: {error.value}"
        whole = error.traceback if summary in error.traceback else f"{error.traceback}\n{summary}"
        write("stderr", f"{whole.strip()}\n")


@contexts.command()
def create(
    sandbox: flags.Box,
    name: Annotated[str | None, Argument(help="By default one is made up.")] = None,
    language: Annotated[str, Option("--language", "-l", help=f"{_LANGUAGES}.")] = "python",
    cwd: flags.Cwd = None,
    env: flags.Env = None,
    user: flags.User = None,
    as_json: flags.AsJson = False,
) -> None:
    """Start an interpreter, and print its name."""
    found = Sandbox.get(sandbox).contexts
    made = found.create(name, language=language, cwd=cwd, env=flags.env_from(env), user=user)
    print_json(made._info) if as_json else print(made.name)


@contexts.command()
def ls(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """List a sandbox's contexts."""
    found = [each._info for each in Sandbox.get(sandbox).contexts.list()]
    print_json(found) if as_json else print_table(found, ("name", "language", "state", "started"))


@contexts.command()
def interrupt(sandbox: flags.Box, name: Name) -> None:
    """Stop the code that runs. Variables stay."""
    Sandbox.get(sandbox).contexts.get(name).interrupt()


@contexts.command()
def restart(sandbox: flags.Box, name: Name) -> None:
    """Kill a context, with all that it started, and begin again."""
    Sandbox.get(sandbox).contexts.get(name).restart()


@contexts.command()
def rm(sandbox: flags.Box, names: Annotated[list[str], Argument(help="Names.")]) -> None:
    """Kill contexts, with all that they started. If one is unknown, none is deleted."""
    box = Sandbox.get(sandbox)
    for context in [box.contexts.get(name) for name in names]:
        context.delete()
