import os
import subprocess
import sys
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
    for each in (Sandbox.create(), *box.fork(), *box.fork(), box):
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
        assert all(path.exists() for path in writable), writable
        assert [path.stat().st_nlink for path in writable if path.is_file()] == [1]


def test_the_jails_filter_keeps_a_shared_file_as_it_is(tmp_path):
    """Python stands where QEMU would, as the file's owner, with a read-only descriptor."""
    probe = """
import ctypes, os, socket, struct, sys
from cloche.engines.microvm.jail import system_call_filter
fd, libc, rules = os.open(sys.argv[1], os.O_RDONLY), ctypes.CDLL(None), system_call_filter()
code = ctypes.create_string_buffer(rules)
libc.prctl(38, 1, 0, 0, 0)
assert libc.prctl(22, 2, struct.pack("HP", len(rules) // 8, ctypes.addressof(code)), 0, 0) == 0
for attempt in (
    lambda: os.fchmod(fd, 0), lambda: os.fchown(fd, -1, -1), lambda: os.utime(fd, (0, 0)),
    lambda: os.setxattr(fd, "user.x", b""), lambda: os.open(sys.argv[1], os.O_WRONLY),
    lambda: os.open(sys.argv[1], os.O_TRUNC), lambda: socket.socket(socket.AF_UNIX),
):
    try:
        attempt()
    except OSError:
        print("refused")
"""
    (path := tmp_path / "shared").write_text("kept")
    before = path.stat().st_ctime_ns
    said = subprocess.check_output([sys.executable, "-c", probe, path], text=True)
    assert (said, path.stat().st_ctime_ns) == ("refused\n" * 7, before)
