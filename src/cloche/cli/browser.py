"""The browser group."""

from dataclasses import asdict
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import Sandbox, Tab
from cloche.cli import options as flags
from cloche.cli.display import print_fields, print_json, print_table, write_safely

app = typer.Typer(help="Use a sandbox's Chromium.", no_args_is_help=True)
Selector = Annotated[str, Argument(help="CSS, text=WORDS, or ref=NUMBER from `tree`.")]
Timeout = Annotated[float | None, Option(help="Seconds (default 30).")]


def _show(tab: Tab, as_json: bool) -> None:
    (print_json if as_json else print_fields)(vars(tab))


@app.command()
def cdp(
    sandbox: flags.Box, expires_in: flags.ExpiresIn = None, as_json: flags.AsJson = False
) -> None:
    """Print a private address for Playwright or Puppeteer."""
    link = Sandbox.get(sandbox).browser._link(expires_in)
    print_json(link) if as_json else print(link["url"])


@app.command()
def goto(
    sandbox: flags.Box,
    url: str,
    new_tab: Annotated[bool, Option("--new-tab", help="Leave the front tab as it is.")] = False,
    timeout: Timeout = None,
    as_json: flags.AsJson = False,
) -> None:
    """Open an address, and wait for its page."""
    _show(Sandbox.get(sandbox).browser.goto(url, new_tab=new_tab, timeout=timeout), as_json)


@app.command()
def text(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """Print the page's text."""
    found = Sandbox.get(sandbox).browser.text()
    print_json({"text": found}) if as_json else write_safely("stdout", f"{found}\n")


@app.command()
def tree(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """Print the page's accessibility tree."""
    found = Sandbox.get(sandbox).browser.accessibility_tree()
    print_json(asdict(found)) if as_json else write_safely("stdout", f"{found}\n")


@app.command()
def click(
    sandbox: flags.Box, selector: Selector, timeout: Timeout = None, as_json: flags.AsJson = False
) -> None:
    """Click an element."""
    _show(Sandbox.get(sandbox).browser.click(selector, timeout=timeout), as_json)


@app.command()
def fill(
    sandbox: flags.Box,
    selector: Selector,
    text: str,
    submit: Annotated[bool, Option("--submit", help="Then press Enter.")] = False,
    timeout: Timeout = None,
    as_json: flags.AsJson = False,
) -> None:
    """Replace a field's text, or choose a list's option."""
    _show(
        Sandbox.get(sandbox).browser.fill(selector, text, submit=submit, timeout=timeout), as_json
    )


@app.command("eval")
def evaluate(
    sandbox: flags.Box, script: str, timeout: Timeout = None, as_json: flags.AsJson = False
) -> None:
    """Print the value of some JavaScript, which is always JSON."""
    print_json(Sandbox.get(sandbox).browser.evaluate(script, timeout=timeout))


@app.command()
def dialog(
    sandbox: flags.Box,
    text: Annotated[str | None, Argument(help="For a prompt.")] = None,
    accept: Annotated[bool, Option("--accept/--dismiss")] = True,
    as_json: flags.AsJson = False,
) -> None:
    """Answer an alert, a confirm or a prompt."""
    _show(Sandbox.get(sandbox).browser.answer_dialog(accept, text), as_json)


@app.command()
def console(
    sandbox: flags.Box,
    after: Annotated[int, Option(help="Only those after this entry.")] = 0,
    as_json: flags.AsJson = False,
) -> None:
    """List what pages have logged."""
    found = [vars(each) for each in Sandbox.get(sandbox).browser.console(after=after)]
    print_json(found) if as_json else print_table(found, ("id", "time", "level", "text"))


@app.command()
def downloads(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """List the downloads. `cloche cp` fetches one."""
    found = [vars(each) for each in Sandbox.get(sandbox).browser.downloads()]
    print_json(found) if as_json else print_table(found, ("size", "done", "path"))


@app.command()
def tabs(
    sandbox: flags.Box,
    focus: Annotated[str | None, Option(help="First bring this tab to the front.")] = None,
    close: Annotated[str | None, Option(help="First close this tab.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """List the tabs, the front one first."""
    browser = Sandbox.get(sandbox).browser
    if focus:
        browser.focus(focus)
    if close:
        browser.close_tab(close)
    found = [vars(each) for each in browser.tabs()]
    print_json(found) if as_json else print_table(found, ("id", "title", "url"))
