"""Which engine a sandbox gets. No test here lets QEMU near the host's own /dev/kvm."""

import contextlib
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

import cloche
from cloche import Sandbox

from ..support.counter import count, start_counter
from ..support.installation import CLOCHE, delete_all
from ..support.serving import KEY, after, serving

pytestmark = pytest.mark.core


def host_with(folder, *, flag="vmx", pvm=False, device=True):
    """A prefix for a command that sees such a host. Its /dev/kvm is /dev/null."""
    text = re.sub(r" (vmx|svm)\b", "", Path("/proc/cpuinfo").read_text())
    (folder / "cpuinfo").write_text(re.sub(r"(?m)^flags.*", rf"\g<0> {flag}", text))
    for name in ("dev", "proc"):
        (folder / name).mkdir(exist_ok=True)
    here = shlex.quote(str(folder))
    steps = [f"mount --rbind /proc {here}/proc", f"mount --bind {here}/cpuinfo /proc/cpuinfo"]
    steps += ["mount -t tmpfs none /sys/module", *["mkdir /sys/module/kvm_pvm"] * pvm]
    steps += [f"mount -t tmpfs none {here}/dev"]
    for name in ("null", "zero", "urandom", "random"):
        steps += [f"touch {here}/dev/{name}", f"mount --bind /dev/{name} {here}/dev/{name}"]
    steps += [*[f"ln -s null {here}/dev/kvm"] * device, f"mount --rbind {here}/dev /dev"]
    return after(*steps)


def choice(installation, within):
    command = [*within, CLOCHE, "doctor", "--json"]
    findings = json.loads(subprocess.run(command, env=installation.env, capture_output=True).stdout)
    return next(each["detail"] for each in findings if each["subject"] == "engine")


@pytest.mark.parametrize(
    ("host", "why"),
    [
        ({"pvm": True}, "gvisor is the default, because this host's KVM is PVM"),
        ({"flag": ""}, "gvisor is the default, because this CPU offers neither vmx nor svm"),
        ({"device": False}, "gvisor is the default, because there is no /dev/kvm"),
        ({"flag": "svm"}, "microvm is the default, because KVM looks usable"),
    ],
)
def test_doctor_explains_the_choice(private, tmp_path, host, why):
    assert why in choice(private, host_with(tmp_path, **host))


@pytest.fixture
def serve(microvm, private, monkeypatch, tmp_path):
    monkeypatch.delenv("CLOCHE_ENGINE")
    monkeypatch.delenv("CLOCHE_ALLOW_EMULATION")
    with contextlib.ExitStack() as stack:

        def start(env=None, **host):
            env = private.env | {"CLOCHE_API_KEY": KEY} | (env or {})
            url = stack.enter_context(serving(env, within=host_with(tmp_path, **host)))
            stack.callback(delete_all)
            return url

        yield start


def test_without_kvm_a_microvm_is_refused_unless_the_operator_allows_emulation(serve, monkeypatch):
    url = serve(pvm=True)
    with pytest.raises(cloche.UnsupportedError, match=r"needs KVM.*PVM") as raised:
        Sandbox.create(engine="microvm")
    assert "CLOCHE_ALLOW_EMULATION=1" in raised.value.hint
    monkeypatch.setenv("CLOCHE_ALLOW_EMULATION", "1")
    assert Sandbox.create().isolation == "gvisor", "emulation is never the default"
    snapshot = (box := Sandbox.create(engine="microvm")).snapshot()
    assert (box.engine, box.isolation, box.fork()[0].isolation) == ("microvm", *["emulated"] * 2)
    with monkeypatch.context() as patch:
        patch.setenv("CLOCHE_URL", url)
        patch.setenv("CLOCHE_API_KEY", KEY)
        with pytest.raises(cloche.UnsupportedError, match="needs KVM"):
            Sandbox.create(engine="microvm")
        with pytest.raises(cloche.SnapshotUnusableError, match="emulation"):
            Sandbox.create(snapshot=snapshot)


def test_kvm_that_fails_its_trial_gives_way_to_gvisor(serve, private, tmp_path):
    serve()
    assert private.server()["isolation"] == "kvm"
    assert Sandbox.create().isolation == private.server()["isolation"] == "gvisor"
    with pytest.raises(cloche.UnsupportedError, match=r"(?s)trial of KVM failed.*failed to init"):
        Sandbox.create(engine="microvm")
    assert "a trial of KVM failed" in choice(private, host_with(tmp_path))
    assert len(private.machines()) == 1


@pytest.mark.parametrize("option", [{"init": "systemd"}, {"image": "docker"}, {"nested": True}])
def test_gvisor_refuses_a_whole_machine_and_points_to_microvm(shared, option):
    with pytest.raises(cloche.UnsupportedError, match=f"{next(iter(option))}.*'microvm'"):
        Sandbox.create(engine="gvisor", **option)


def test_memory_stays_with_its_engine_and_files_go_to_either(microvm):
    for made_by, other in (("gvisor", "microvm"), ("microvm", "gvisor")):
        box = Sandbox.create(engine=made_by)
        start_counter(box)
        box.run("echo kept > f; sudo rm -r /etc/apt /usr/bin/tac; sudo mkdir /etc/apt", check=True)
        snapshot = box.snapshot()
        with pytest.raises(cloche.SnapshotUnusableError, match=f"'{made_by}' made it"):
            Sandbox.create(snapshot=snapshot, engine=other)
        assert count(Sandbox.create(snapshot=snapshot, engine=made_by)) == 1
        copy = Sandbox.create(snapshot=snapshot, engine=other, memory=False)
        assert copy.run("cat f; ls /etc/apt; command -v tac").stdout == "kept\n"
