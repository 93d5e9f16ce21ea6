"""Outside the checkout, with nothing but what the package asks for."""

import subprocess
import sys

import pytest

from .support.installation import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", [wheel, lambda _: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_an_installed_copy_prints_42(private, tmp_path, source):
    def run(program, *words):
        command = [tmp_path / "venv/bin" / program, *words]
        return subprocess.check_output(command, env=private.env, cwd=tmp_path, text=True)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    run("pip", "install", "--quiet", source(tmp_path))
    assert run("python", "-c", "import cloche; print(cloche.__file__)").startswith(str(tmp_path))
    assert run("cloche", "run", "--", "python3", "-c", "print(6*7)") == "42\n"
