import os
from pathlib import Path

import pytest

from cloche import Sandbox

pytestmark = pytest.mark.core


def test_qemu_has_no_privileges_and_has_filters_namespaces_and_a_cgroup(box, qemu_of):
    pid, folder = qemu_of(box)
    for thread in Path(f"/proc/{pid}/task").iterdir():
        status = dict(line.split(":\t", 1) for line in (thread / "status").read_text().splitlines())
        assert "0" not in f"{status['Uid']} {status['Gid']}".split()
        assert {int(status[f"Cap{kind}"], 16) for kind in ("Eff", "Prm", "Inh", "Amb")} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert int(status["Seccomp_filters"]) >= 2
    for kind in ("mnt", "pid", "net", "ipc", "uts", "cgroup"):
        assert os.readlink(f"/proc/{pid}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
    assert len(Path(f"/proc/{pid}/net/dev").read_text().splitlines()[2:]) == 1
    assert folder.name in Path(f"/proc/{pid}/cgroup").read_text()


def test_qemu_sees_only_its_build_and_can_write_only_to_its_own_files(box, qemu_of, shared):
    for each in (Sandbox.create(), *box.fork()):
        pid, folder = qemu_of(each)
        assert os.listdir(f"/proc/{pid}/root") == ["build"]
        mounts = Path(f"/proc/{pid}/mountinfo").read_text().splitlines()
        assert all("ro" in line.split()[5].split(",") for line in mounts)
        writable = set()
        for link in Path(f"/proc/{pid}/fd").iterdir():
            flags = int(Path(f"/proc/{pid}/fdinfo/{link.name}").read_text().split()[3], 8)
            path = Path(os.readlink(link))
            assert not link.is_dir(), path
            if path.is_absolute() and flags & os.O_ACCMODE and path != Path("/dev/kvm"):
                writable.add(path)
        assert {path.parent for path in writable} == {folder}
        assert [path.stat().st_nlink for path in writable if path.is_file()] == [1]
