"""The files in suites/ import the frameworks, so each runs in its extra's own environment."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cloche import Image, Sandbox

from ..support.installation import ROOT
from ..test_docs import programs
from .environments import python_for, run_with

SUITES = Path(__file__).with_name("suites")
MODULES = {
    "inspect": "inspect_ai",
    "deepagents": "deepagents",
    "openai-agents": "openai_agents",
    "harbor": "harbor",
}
# deepagents 0.7 changed what BaseSandbox's own write() and glob() do, and langchain-tests 1.1.9
# still asks for the old ways.
FOR_DEEPAGENTS_0_6_ALONE = {
    "test_glob",
    "test_glob_basic_pattern",
    "test_glob_hidden_files_explicitly",
    "test_glob_with_character_class",
    "test_glob_with_directories",
    "test_glob_with_question_mark",
    "test_write_existing_file_fails",
}


@pytest.fixture
def passed(shared, tmp_path):
    """Runs suites, and counts each one's tests. All `but` some must pass, and leave no sandbox."""

    def run(environment, *names, but=frozenset()):
        report = tmp_path / "report.xml"
        files = [SUITES / f"{name}.py" for name in names]
        options = ["-c", SUITES / "pytest.ini", f"--confcutdir={SUITES}", f"--junitxml={report}"]
        options += [f"--basetemp={tmp_path}/each", *files]
        run_with(environment, "pytest", *options, cwd=tmp_path, code=int(bool(but)))
        cases = list(ElementTree.parse(report).iter("testcase"))
        assert {case.get("name") for case in cases if len(case)} == but
        assert Sandbox.list() == []
        return [sum(case.get("classname").startswith(name) for case in cases) for name in names]

    yield run
    for box in Sandbox.list():
        box.delete()
    for image in Image.list():
        if (image.name or "").startswith(("inspect/", "harbor/")):
            image.delete()


@pytest.mark.slow
@pytest.mark.always
def test_inspects_own_checks_pass(passed):
    assert passed("inspect", "inspect_conformance") == [50]


@pytest.mark.slow
@pytest.mark.always
def test_langchains_own_checks_pass(passed):
    assert passed("deepagents-0.6", "deepagents_conformance") == [86]


@pytest.mark.slow
@pytest.mark.whole_runs_only
def test_the_newest_deepagents_fails_only_the_checks_that_it_contradicts(passed):
    assert passed("deepagents", "deepagents_conformance", but=FOR_DEEPAGENTS_0_6_ALONE) == [86]


@pytest.mark.slow
@pytest.mark.whole_runs_only
@pytest.mark.parametrize("environment", ["deepagents-0.6", "deepagents"])
def test_deepagents_run(passed, environment):
    assert all(passed(environment, "deepagents_runs"))


@pytest.mark.slow
@pytest.mark.always
def test_openai_agents_run(passed):
    assert all(passed("openai-agents", "openai_runs"))


@pytest.mark.slow
@pytest.mark.whole_runs_only
@pytest.mark.timeout(900)
def test_inspect_evaluates(passed):
    assert all(passed("inspect", "inspect_runs", "inspect_compose"))


@pytest.mark.slow
@pytest.mark.whole_runs_only
@pytest.mark.timeout(900)
def test_harbor_runs_trials(passed):
    assert all(passed("harbor", "harbor_runs"))


@pytest.mark.slow
@pytest.mark.whole_runs_only
@pytest.mark.parametrize("extra", ["inspect", "deepagents", "openai-agents"])
def test_the_docs_example_runs(shared, tmp_path, extra):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/frameworks.md").read_text(), re.S)
    [program] = [each for each in blocks if f"cloche.integrations.{MODULES[extra]} " in each]
    assert len(blocks) == 3 and "frameworks.md" not in [each.id for each in programs("python")]
    run_with(extra, "python", "-c", program, cwd=tmp_path)
    assert Sandbox.list() == []


@pytest.mark.slow
@pytest.mark.whole_runs_only
@pytest.mark.timeout(900)
@pytest.mark.parametrize("extra", MODULES)
def test_the_adapters_types_fit_the_framework(tmp_path, extra):
    [source] = (ROOT / "src/cloche/integrations").glob(f"{MODULES[extra]}*")
    options = ["--python-executable", python_for(extra), "--python-version", "3.12"]
    mypy = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path, *options, source]
    subprocess.run(mypy, cwd=ROOT, check=True)


def test_an_adapter_without_its_framework_names_the_extra():
    for extra, module in MODULES.items():
        with pytest.raises(ModuleNotFoundError, match=re.escape(f'pip install ".[{extra}]"')):
            __import__(f"cloche.integrations.{module}")


def test_importing_cloche_loads_no_adapter():
    program = "import sys, cloche; sys.exit('cloche.integrations' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
