"""schemathesis, against a server in a network namespace that has nothing but loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cloche import Key, Sandbox, Team, Volume, Webhook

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
        box = Sandbox.create(name="box")
        things = {
            "process": box.start("cat", pty=True),
            "snapshot": box.snapshot(memory=False),
            "volume": Volume.create("data"),
            "key": Key.create("other"),
            "token": box.token(),
        }
        known = "".join(f'"path.{kind}" = "{each.id}"\n' for kind, each in things.items())
        (tmp_path / "schemathesis.toml").write_text(SETTINGS + known)
        as_user = ["--user", "--preserve-credentials"] * bool(os.geteuid())
        words = ["nsenter", f"--target={private.server()['pid']}", "--net", *as_user]
        words += [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"]
        words += [f"--exclude-operation-id={each}" for each in LEFT_OUT]
        words += [f"--header=Authorization: Bearer {Key.create('fuzzer', role='operator').secret}"]
        words += [f"--max-examples={rounds}", f"--seed={request.config.getoption('seed')}"]
        words += [f"--checks={CHECKS}", "--phases=fuzzing", "--suppress-health-check=all"]
        words += ["--request-timeout=120", "--continue-on-failure", "--no-shrink"]
        env = {"PATH": os.environ["PATH"]}
        try:
            done = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)
        finally:
            # The next server is outside the namespace, and must have no made-up address to call.
            for webhook in Webhook.list():
                webhook.delete()
    print(done.stdout[-600:])
    assert not done.returncode, done.stdout.partition("= WARNINGS =")[0] + done.stderr
