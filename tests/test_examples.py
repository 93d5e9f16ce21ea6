import subprocess
import sys

import pytest

from .support.installation import ROOT


@pytest.mark.slow
@pytest.mark.unsampled
@pytest.mark.timeout(7200)
def test_eight_forks_have_the_state_and_their_own_results_and_nothing_remains(engine, private):
    script, machines, lines = ROOT / "examples/try_eight_changes.py", set(), []
    with subprocess.Popen([sys.executable, "-u", script], stdout=subprocess.PIPE, text=True) as run:
        for line in run.stdout:
            lines.append(line)
            machines |= private.machines()
    assert run.returncode == 0
    before, _, *forks, after = lines
    assert "passed" in before and "notes=['prepared']," in after and "passed" in after
    assert ["passed" in line for line in forks] == [True] * 2 + [False] * 6
    assert all(f"notes=['prepared', '{line.split()[0]}']" in line for line in forks)
    assert len(machines) == 9
    assert private.leftovers(machines) == []
