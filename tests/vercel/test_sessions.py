import io
import tarfile

import pytest
from vercel.sandbox import SandboxApiError, SandboxResources

import cloche

from ..support.waiting import eventually
from .doors import Door, shell

pytestmark = [pytest.mark.slow, pytest.mark.always]


def test_files_outlast_a_time_out_and_a_native_stop(install, engine):
    with Door(install("pool.size = 0\nmicrovm.allow_emulation = true")) as door:
        # Vercel's API has no way to ask for an engine, but a template has its own.
        cloche.Template.create("small", cpus=1, memory_mib=2048)
        size = SandboxResources(vcpus=1)
        box = (sdk := door.sdk()).create_sandbox(name="kept", image="small", resources=size)
        shell(box, "echo one > ~/note")
        cloche.Sandbox.get("kept").update(lifetime=0.1)
        eventually(lambda: sdk.get_sandbox(name="kept").status == "stopped")
        assert shell(box, "cat ~/note; echo two > ~/note") == "one\n"
        cloche.Sandbox.get("kept").stop()
        door.installation.kill_server()
        assert cloche.Sandbox.get("kept").state == "stopped"
        assert cloche.Sandbox.get("kept").engine == engine
        assert shell(box, "cat ~/note") == "two\n"
        assert [each.status for each in box.list_sessions()] == ["running", "stopped", "stopped"]


def test_a_retried_create_makes_one_sandbox(door):
    made = [
        door.http.post("/v3/sandboxes", json={}, headers={"Idempotency-Key": "a"}) for _ in "ab"
    ]
    assert made[0].json() == made[1].json() and len(cloche.Sandbox.list()) == 1


def test_what_cannot_be_honoured_is_refused_by_name(door):
    def rule(**fields):
        return {"networkPolicy": {"allow": {"api.test": [fields]}}}

    for words, body in {
        "region": {"region": "cdg1"},
        "failoverRegions": {"failoverRegions": ["cdg1"]},
        "networkId": {"networkId": "a"},
        "forwardURL": rule(forwardURL="https://proxy.test"),
        "match.path.regex": rule(
            match={"path": {"regex": "a"}}, transform=[{"headers": {"a": "b"}}]
        ),
        "runtime": {"runtime": "ruby"},
        "vercel/sandbox/arch": {"image": "vercel/sandbox/arch"},
        "cpus": {"resources": {"vcpus": 1024}},
        "colour": {"colour": "red"},
    }.items():
        refused = door.http.post("/v3/sandboxes", json=body)
        assert (refused.status_code, words in refused.json()["error"]["message"]) == (400, True)
    with pytest.raises(SandboxApiError) as caught:
        door.sdk("wrong").create_sandbox()
    assert (caught.value.status_code, caught.value.code) == (403, "forbidden")
    assert cloche.Sandbox.list() == []


def test_a_cut_off_archive_leaves_the_old_file(door):
    box = door.sdk().create_sandbox(persistent=False)
    box.fs.write_text("a", "old")
    with tarfile.open(fileobj=(whole := io.BytesIO()), mode="w:gz", compresslevel=0) as archive:
        (member := tarfile.TarInfo("a")).size = 1 << 20
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    path = f"/v2/sandboxes/sessions/{box.current_session_id}/fs/write"
    assert door.http.post(path, content=whole.getvalue()[:600_000]).status_code == 400
    assert shell(box, "cat a; ls -A") == "olda\nsandbox\n"
