import json
import time

import pytest

from cloche import Sandbox

from .visiting import PORT, get, start_app


@pytest.mark.slow
def test_links_are_made_listed_and_revoked_from_the_command_line(shared):
    start_app(Sandbox.create(name="web"))
    port = str(PORT)
    url = shared.cli("url", "web", port, "--wait=9", "--path=/a b").stdout.strip()
    assert get(url).json()["path"] == "/a%20b"
    brief = json.loads(shared.cli("url", "web", port, "--expires-in=10m", "--json").stdout)
    assert 500 < brief["expires_at"] - time.time() < 601
    assert "is no time" in shared.cli("url", "web", port, "--expires-in=none", code=2).stderr
    assert "give a link" in shared.cli("preview", "revoke", "web", code=125).stderr
    shared.cli("preview", "revoke", "web", url)
    assert get(url).status_code == 401
    shared.cli("preview", "set", "web", port, "--public")
    (listed,) = json.loads(shared.cli("preview", "ls", "web", "--json").stdout)
    assert get(listed["url"]).is_success
    shared.cli("preview", "rm", "web", port)
    assert get(listed["url"]).status_code == 401
    assert "port 9 " in shared.cli("port", "wait", "web", "9", "--timeout=0", code=125).stderr
    assert "local_ca" in shared.cli("preview", "ca", code=125).stderr
