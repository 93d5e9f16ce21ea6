"""An environment for each extra, with this checkout's Cloche and `requirements/NAME.txt`.

uv fills them, because pip takes a minute for each.
"""

import fcntl
import functools
import os
import shutil
import subprocess
import sys

from ..support.installation import ROOT
from ..support.outside import python_with

OLDEST_PYTHON = {"inspect": 11, "deepagents": 11, "openai-agents": 10, "harbor": 12}
_OUTSIDE = (ROOT / ".cache").resolve() / "outside"
_OFFLINE = {
    "HARBOR_TELEMETRY": "0",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "no_proxy": "*",
}


def _python_from(minor):
    """This one, one on the PATH, or conda-forge's."""
    conda = _OUTSIDE / f"conda-python-3.{minor}"
    names = [sys.executable, *(f"python3.{n}" for n in range(minor, 15)), conda / "bin/python"]
    check = f"import sys; sys.exit(sys.version_info < (3, {minor}))"
    for found in filter(None, map(shutil.which, names)):
        if subprocess.run([found, "-c", check], capture_output=True).returncode == 0:
            return found
    assert shutil.which("micromamba"), f"these tests need python3.{minor} or micromamba on the PATH"
    create = ["micromamba", "create", "-qy", "-p", conda, "-c", "conda-forge", f"python=3.{minor}"]
    subprocess.run(create, check=True)
    return conda / "bin/python"


@functools.cache
def python_for(name):
    """The install fails unless the pins lie within Cloche's own ranges and the extra's."""
    uv = [python_with("uv").with_name("uv"), "--quiet", "--cache-dir", _OUTSIDE / "uv-cache"]
    python, extra = _OUTSIDE / f"extra-{name}/bin/python", name.removesuffix("-0.6")
    with (_OUTSIDE / "extras.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not python.exists():
            base = _python_from(OLDEST_PYTHON[extra])
            subprocess.run([*uv, "venv", "--clear", "-p", base, python.parents[1]], check=True)
        wanted = ["-r", ROOT / f"requirements/{name}.txt", "-e", f"{ROOT}[{extra}]"]
        subprocess.run([*uv, "pip", "install", "--exact", "-p", python, *wanted], check=True)
    return python


def run_with(name, *words, cwd, code=0):
    """Run a program of that environment, with a home of its own and no telemetry."""
    programs = python_for(name).parent
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "XDG_"))}
    env |= _OFFLINE | {"HOME": str(cwd), "PATH": f"{programs}{os.pathsep}{env['PATH']}"}
    # The frameworks are large, and uv has not compiled them.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(
        words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == code, done.stdout[-20_000:] + done.stderr[-20_000:]
    return done.stdout
