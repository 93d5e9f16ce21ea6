"""The desktop group."""

import json
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import InvalidArgumentError, Sandbox
from cloche.cli import options as flags
from cloche.cli.display import print_fields, print_json, print_table, write_safely
from cloche.cli.looking import Picture, Scale, format_of, numbers_in, save

app = typer.Typer(help="Use a sandbox's screen.", no_args_is_help=True)
Held = Annotated[str | None, Option(help="Keys to hold meanwhile, such as ctrl+shift.")]


@app.command()
def info(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """Show the screen's size, the pointer's place and any crashes."""
    facts = asdict(Sandbox.get(sandbox).desktop.info())
    crashes = "; ".join(f"{each['part']}: {each['cause']}" for each in facts["crashes"])
    plain = {"cursor": "{},{}".format(*facts["cursor"]), "crashes": crashes}
    print_json(facts) if as_json else print_fields(facts | plain)


@app.command()
def act(
    sandbox: flags.Box,
    action: Annotated[str, Argument(help="JSON, as Anthropic's or OpenAI's tool gives it.")],
    file: Picture = None,
    scale: Scale = None,
    as_json: flags.AsJson = False,
) -> None:
    """Carry out a computer-use tool's action, and save the screenshot."""
    try:
        given = json.loads(action)
    except ValueError as error:
        raise InvalidArgumentError(f"the action is not JSON: {error}") from None
    seen = Sandbox.get(sandbox).desktop.act(given, scale=scale, format=format_of(file))
    save(seen.screenshot, file, as_json)


@app.command()
def move(sandbox: flags.Box, x: int, y: int) -> None:
    """Move the pointer."""
    Sandbox.get(sandbox).desktop.move(x, y)


@app.command()
def click(
    sandbox: flags.Box,
    x: int,
    y: int,
    button: Annotated[str, Option(help="left, middle, right, back or forward.")] = "left",
    count: Annotated[int, Option(help="2 is a double click.")] = 1,
    keys: Held = None,
) -> None:
    """Click at a point."""
    Sandbox.get(sandbox).desktop.click(x, y, button=button.lower(), count=count, keys=keys)


@app.command()
def drag(
    sandbox: flags.Box, path: Annotated[list[str], Argument(help="Each X,Y.")], keys: Held = None
) -> None:
    """Drag from the first point through the others."""
    points = [numbers_in(each, "X,Y") for each in path]
    Sandbox.get(sandbox).desktop.drag(*points, keys=keys)


@app.command()
def scroll(
    sandbox: flags.Box,
    direction: Annotated[str, Argument(help="up, down, left or right.")] = "down",
    amount: Annotated[int, Argument(help="Clicks of the wheel.")] = 3,
    keys: Held = None,
) -> None:
    """Turn the wheel, where the pointer is."""
    Sandbox.get(sandbox).desktop.scroll(direction.lower(), amount, keys=keys)


@app.command("type")
def type_(sandbox: flags.Box, text: str) -> None:
    """Type text."""
    Sandbox.get(sandbox).desktop.type(text)


@app.command()
def press(sandbox: flags.Box, keys: list[str]) -> None:
    """Press keys or chords, such as ctrl+l, one after another."""
    Sandbox.get(sandbox).desktop.press(" ".join(keys))


@app.command()
def clipboard(
    sandbox: flags.Box,
    text: Annotated[str | None, Argument(help="Put this on it.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Print the clipboard, or set it."""
    screen = Sandbox.get(sandbox).desktop
    if text is not None:
        screen.set_clipboard(text)
    else:
        held = screen.clipboard()
        print_json({"text": held}) if as_json else write_safely("stdout", held)


@app.command()
def windows(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """List the windows, the front one first."""
    found = [vars(each) for each in Sandbox.get(sandbox).desktop.windows()]
    columns = ("id", "app", "x", "y", "width", "height", "focused", "title")
    print_json(found) if as_json else print_table(found, columns)


@app.command()
def focus(sandbox: flags.Box, window: int) -> None:
    """Bring a window to the front."""
    Sandbox.get(sandbox).desktop.focus(window)


@app.command()
def close(sandbox: flags.Box, window: int) -> None:
    """Close a window."""
    Sandbox.get(sandbox).desktop.close_window(window)


@app.command(cls=flags.TakesACommand)
def launch(
    sandbox: flags.Box,
    command: Annotated[list[str], Argument(help="The program and its arguments, after --.")],
    cwd: flags.Cwd = None,
    env: flags.Env = None,
    as_json: flags.AsJson = False,
) -> None:
    """Start a program, and wait for its window."""
    made = asdict(Sandbox.get(sandbox).desktop.launch(command, cwd=cwd, env=flags.env_from(env)))
    window = made["window"] and made["window"]["id"]
    print_json(made) if as_json else print_fields(made | {"window": window})


@app.command()
def resize(sandbox: flags.Box, width: int, height: int) -> None:
    """Set the screen's resolution."""
    Sandbox.get(sandbox).desktop.set_resolution(width, height)


@app.command()
def record(
    sandbox: flags.Box,
    path: Annotated[str | None, Argument(help="A new .mp4 or .webm file in the sandbox.")] = None,
    stop: Annotated[bool, Option("--stop", help="End it, and print the file's path.")] = False,
    fps: Annotated[int | None, Option(help="Frames a second (default 15).")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Begin or end a recording of the screen."""
    if stop == (path is not None):
        raise InvalidArgumentError("give a file to record to, or --stop")
    screen = Sandbox.get(sandbox).desktop
    if path is not None:
        screen.start_recording(path, fps=fps)
    else:
        made = screen.stop_recording()
        print_json(vars(made)) if as_json else write_safely("stdout", f"{made.path}\n")
