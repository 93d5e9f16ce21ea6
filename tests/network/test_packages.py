"""Ordinary installs, from the sources that this host really has."""

import pytest

from .clients import curl


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_pip_npm_and_apt_work_by_default_and_all_else_is_refused(box):
    box.run("pip install --no-deps six && python3 -c 'import six'", check=True)
    box.run("npm install is-number && node -e 'require(\"is-number\")'", check=True)
    box.run("sudo apt-get update && sudo apt-get install --yes hello && hello", check=True)
    assert {each.rule for each in box.network.log() if each.allowed} == {"packages"}
    assert "no rule allows elsewhere.invalid:443" in curl(box, "https://elsewhere.invalid/").stdout
