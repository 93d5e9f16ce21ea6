"""schemathesis, against a server in a network namespace that has nothing but loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cloche import Key, Sandbox, Team

from ..support.programs import need
from ..support.serving import after, serving

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
CHECKS += ",response_schema_conformance"
# Two never end. The rest would take the sandbox away from the other routes.
LEFT_OUT = ["follow_events", "watch_path", "delete_sandbox", "update_sandbox"]
SETTINGS = """
[parameters]
"path.sandbox" = "box"
"query.wait" = 0
"query.follow" = false
"body.queue_timeout" = 0.01
"""


@pytest.mark.slow
@pytest.mark.always
@pytest.mark.timeout(3000)
def test_schemathesis_finds_no_500_and_no_undocumented_reply(
    private, tmp_path, rounds, request, monkeypatch
):
    need(ip="iproute2")
    alone = after("ip link set lo up", namespaces=("--net", "--mount"))
    with serving(private.env, within=alone) as url:
        monkeypatch.setenv("CLOCHE_TEAM", Team.create("fuzzed", limits={"running": 3}).name)
        Sandbox.create(name="box")
        (tmp_path / "schemathesis.toml").write_text(SETTINGS)
        as_user = ["--user", "--preserve-credentials"] * bool(os.geteuid())
        words = ["nsenter", f"--target={private.server()['pid']}", "--net", *as_user]
        words += [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"]
        words += [f"--exclude-operation-id={each}" for each in LEFT_OUT]
        words += [f"--header=Authorization: Bearer {Key.create('fuzzer', role='operator').secret}"]
        words += [f"--max-examples={rounds}", f"--seed={request.config.getoption('seed')}"]
        words += [f"--checks={CHECKS}", "--phases=fuzzing", "--suppress-health-check=all"]
        words += ["--request-timeout=120", "--continue-on-failure", "--no-shrink"]
        env = {"PATH": os.environ["PATH"]}
        done = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)
        private.close()
    assert done.returncode == 0, done.stdout[-30_000:]
    print(done.stdout[-2000:])
