"""The docs' examples run. A page's blocks of one language are one program.

Blocks marked `console` are left out: they install software, or need another machine.
"""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from cloche.config import Config, load_config
from cloche.errors import ClocheError

from .support.installation import CLOCHE, ROOT

PAGES = [ROOT / "README.md", ROOT / "SECURITY.md", *sorted(ROOT.glob("docs/*.md"))]
ON_MICROVMS = ["engines.md"]
# These need an image that is slow to build, so they run beside its other tests.
ELSEWHERE = ["code.md", "agents.md", "desktop.md", "browser.md"]
# tests/frameworks/ runs this one where the frameworks are installed, and tests/fleet/ the next.
ELSEWHERE += ["frameworks.md", "fleet.md"]


def programs(language, only=None):
    found = {
        page.name: re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S) for page in PAGES
    }
    return [
        pytest.param("\n".join(blocks), id=name)
        for name, blocks in found.items()
        if blocks and (name in only if only else name not in ON_MICROVMS + ELSEWHERE)
    ]


def run_python(program, folder, within=()):
    subprocess.run([*within, sys.executable, "-c", program], cwd=folder, check=True)


def run_shell(program, folder, within=()):
    (work := folder / "project").mkdir(exist_ok=True)
    (work / "test_it.py").write_text("def test_it():\n    pass\n")
    env = os.environ | {"PATH": f"{Path(CLOCHE).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    command = [*within, "bash", "-exo", "pipefail", "-c", program]
    subprocess.run(command, cwd=work, env=env, stdin=subprocess.DEVNULL, check=True)


@pytest.mark.slow
@pytest.mark.always
@pytest.mark.parametrize("program", programs("python"))
def test_python_examples_run(private, tmp_path, program):
    run_python(program, tmp_path)


@pytest.mark.unsampled
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("program", programs("python", ON_MICROVMS))
def test_python_examples_for_microvms_run(microvm, tmp_path, program):
    run_python(program, tmp_path)


@pytest.mark.slow
@pytest.mark.always
@pytest.mark.parametrize("program", programs("sh"))
def test_shell_examples_run(private, tmp_path, program):
    run_shell(program, tmp_path)


@pytest.mark.parametrize("text", programs("toml"))
def test_config_examples_load(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    assert load_config(tmp_path / "config.toml") != Config()


def test_a_fleets_config_loads_with_what_the_jobs_add(tmp_path):
    (page,) = programs("toml", ["fleet.md"])
    node = '[node]\nrole = "host"\nkeys = "/keys"\naddress = "10.0.0.1"\nregion = "eu"\n'
    (tmp_path / "config.toml").write_text(page.values[0] + node)
    assert load_config(tmp_path / "config.toml").fleet.regions[0].name == "eu"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_pages_and_tests_that_are_named_exist():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    for page in PAGES:
        for link, part in re.findall(r"\]\(([^)#]*)#?([^)]*)", page.read_text()):
            assert (target := page.parent / link if link else page).exists(), link
            assert not part or part in anchors(target), (page.name, link, part)
        for name in re.findall(r"`(test_\w+)`", page.read_text()):
            assert f"def {name}(" in tests, name
    for source in ROOT.glob("src/**/*.py"):
        for name in re.findall(r"docs/\w+\.md", source.read_text()):
            assert (ROOT / name).exists(), source


def test_every_error_code_is_listed():
    def codes(kind):
        return {kind.code}.union(*map(codes, kind.__subclasses__()))

    page = (ROOT / "docs/errors.md").read_text()
    assert [code for code in codes(ClocheError) if f"| `{code}` |" not in page] == []


def test_derived_pages_are_up_to_date_and_models_are_told_of_every_page():
    derived = runpy.run_path(ROOT / "scripts/make_reference.py")["files"]()
    assert {path: path.read_text() for path in derived} == derived
    told = derived[ROOT / "llms.txt"]
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in told] == []
