"""The SDK and the command line load their parts only when those are used."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import cloche
from cloche.cli.menu import COMMANDS


def test_each_public_name_is_what_type_checkers_are_told():
    tree = ast.parse(Path(cloche.__file__).read_text())
    imports = [it for it in ast.walk(tree) if isinstance(it, ast.ImportFrom)]
    told = {
        each.name: getattr(importlib.import_module(line.module), each.name)
        for line in imports
        if line.module.startswith("cloche.")
        for each in line.names
    }
    assert {name: getattr(cloche, name) for name in cloche.__all__} == told
    assert {*told} < {*dir(cloche)} and not hasattr(cloche, "segment")


def test_each_command_is_listed_under_its_module():
    for module, names in COMMANDS.items():
        commands = importlib.import_module(f"cloche.cli.{module}").app.registered_commands
        assert [each.name or each.callback.__name__ for each in commands] == names.split()


def test_a_command_loads_neither_the_others_nor_the_async_form():
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    program += "from cloche.cli.main import main; main()"
    loaded = subprocess.check_output([sys.executable, "-c", program, "exec", "--help"]).split()
    assert b"cloche.cli.commands" in loaded
    assert not {b"cloche.cli.images", b"cloche.client._async", b"rich", b"asyncio"} & {*loaded}
