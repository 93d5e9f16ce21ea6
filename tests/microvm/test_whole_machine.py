import pytest

import cloche
from cloche import Sandbox

from ..support.waiting import eventually

UNIT = """
[Service]
ExecStart=sh -c 'n=0; while :; do echo tick $$((n += 1)); sleep 0.5; done'
Restart=always
[Install]
WantedBy=multi-user.target
"""
# There is no registry, so the image starts from the sandbox's own shell and libraries.
BASE = "tar -ch /bin/sh /bin/sleep /bin/rm /bin/ls $(ldd /bin/ls | grep -o '/[^ ]*') | docker import - base"  # noqa: E501
DOCKERFILE = """
FROM base
COPY count.sh junk /
RUN rm /junk && echo built > /made
CMD ["sh", "/count.sh"]
"""
COUNT = "read word < /made; n=0; while :; do echo $word $((n += 1)); sleep 0.5; done"


@pytest.mark.core
def test_root_has_a_real_kernel(box):
    box.run(
        """set -ex
        cp /usr/bin/id mine; sudo chown root mine; sudo chmod u+s mine; [ $(./mine -u) = 0 ]
        unshare --user --map-root-user --pid --fork --mount-proc true
        truncate -s 8M blank; mkfs.ext4 -q blank; sudo mount -o loop blank /mnt
        sudo ip link add v0 type veth peer v1; sudo modprobe bridge; sudo ip link add b0 type bridge
        ! grep -wE 'vmx|svm' /proc/cpuinfo; [ ! -e /dev/kvm ]
        """,
        check=True,
    )
    assert "blank" in box.fork()[0].run("sudo losetup; ip link show b0", check=True).stdout


def test_devices_and_capabilities_are_among_a_snapshots_files(box):
    box.run("mknod -m 640 /opt/null c 1 3; touch /opt/f; setcap cap_net_raw=p /opt/f", user="root")
    copy = Sandbox.create(snapshot=box.snapshot(memory=False))
    said = copy.run("stat -c '%F %t:%T %a' /opt/null; getcap /opt/f").stdout
    assert said == "character special file 1:3 640\n/opt/f cap_net_raw=p\n"


def ticks(box, line):
    return [int(word) for word in box.run(line).stdout.split() if word.isdigit()]


@pytest.mark.unsampled
@pytest.mark.timeout(900)
def test_a_systemd_unit_runs_and_goes_on_in_a_fork_and_starts_from_files(microvm):
    box = Sandbox.create(init="systemd", memory_mib=512)
    assert (box.init, box.files.read("/proc/1/comm")) == ("systemd", b"systemd\n")
    assert box.run("systemctl is-system-running").stdout == "running\n"
    box.files.write("/etc/systemd/system/tick.service", UNIT, user="root")
    box.run("sudo systemctl enable --now tick", check=True)
    log, main = "journalctl -b -u tick -o cat", "systemctl show -P MainPID tick"
    last = eventually(lambda: ticks(box, log))[-1]

    (child,) = box.fork()
    assert (child.init, child.run(main).stdout) == ("systemd", box.run(main).stdout)
    assert eventually(lambda: ticks(child, log))[0] > last
    assert 1 in ticks(child, log.replace("-b", ""))

    copy = Sandbox.create(snapshot=box.snapshot(memory=False))
    assert copy.run("systemctl is-active tick").stdout == "active\n"
    eventually(lambda: ticks(copy, log.replace("-b", "")).count(1) == 2)
    assert Sandbox.create(snapshot=box.snapshot(), init="none", memory=False).run(main).exit_code

    greedy = "held = []\nwhile True: held.append(b'x' * (8 << 20))"
    assert box.run(["python3", "-c", greedy]).end_reason == "out_of_memory"
    box.start("sleep 1; sudo poweroff")
    child.start("sleep 1; sudo pkill -9 -f ^@cloche-agent")
    eventually(lambda: Sandbox.get(box.id).end_reason == "powered_off", 120)
    eventually(lambda: Sandbox.get(child.id).end_reason == "agent_exited")


@pytest.mark.unsampled
@pytest.mark.timeout(3600)
def test_a_container_is_built_and_run_and_still_runs_in_a_fork(microvm):
    box = Sandbox.create("docker")
    for name, text in {"Dockerfile": DOCKERFILE, "count.sh": COUNT, "junk": ""}.items():
        box.files.write(f"app/{name}", text)
    box.run(f"{BASE} && docker build -t app app && docker run -d --name app app", check=True)
    log = "docker logs app"
    last = eventually(lambda: ticks(box, log), 120)[-1]

    (child,) = box.fork()
    box.run("docker rm -f app", check=True)
    eventually(lambda: ticks(child, log)[-1] > last + 5, 120)
    assert child.run(log).stdout.startswith("built 1\n")
    assert (numbers := ticks(child, log)) == list(range(1, len(numbers) + 1))
    child.run("docker exec app ls /sys/class/net/eth0", check=True)

    copy = Sandbox.create(snapshot=box.snapshot(memory=False))
    names = copy.run("docker run --rm app ls /", check=True).stdout.split()
    assert (copy.image, "made" in names, "junk" in names) == ("docker", True, False)


@pytest.mark.core
def test_nested_gives_kvm_or_is_refused_by_name(box):
    try:
        inner = Sandbox.create(nested=True)
    except cloche.UnsupportedError as error:
        assert "'nested'" in error.message and "KVM" in error.message
    else:
        assert (inner.nested, box.isolation) == (True, "kvm")
        inner.run("exec 3<> /dev/kvm", check=True)


def test_a_guest_with_memory_above_4_gib_has_all_of_its_size(microvm):
    (box,) = Sandbox.create(memory_mib=4096).fork()
    assert box.run(["free", "-m"]).stdout.splitlines()[1].split()[1] == "4096"
