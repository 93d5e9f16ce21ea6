import os
import re
import subprocess
import sys

import pytest

from ..support.installation import ROOT
from .targets import TARGETS


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("name", TARGETS)
def test_no_bytes_of_a_guests_find_a_fault_in_the_host(name, rounds, request, tmp_path):
    runs, seed = 250 * rounds, request.config.getoption("seed")
    command = [sys.executable, "-m", "tests.fuzzing.run", name, f"-runs={runs}", f"-seed={seed}"]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True)
    said = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == 0 and f"Done {runs} runs" in said, f"in {tmp_path}: {said[-6000:]}"
    assert int(re.findall(r" cov: (\d+)", said)[-1]) > 20, "it was not guided"
