"""Gives the guest an eth0 whose other end is the agent's, in a network namespace of its own.

So the guest's own firewall, ports and containers are as on any machine. In the agent's namespace
TCP is redirected to a listener, and all else is routed into a TUN device.
"""

from __future__ import annotations

import _socket as socket
import fcntl
import os
import struct

from cloche.guest import root
from cloche.guest.linux.machine import KERNEL
from cloche.guest.linux_unsafe import enter_network, leave_network
from cloche.guest.network import catcher, packets, tables
from cloche.guest.small_files import tell

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
_MODULES = "veth tun iptable_nat ip6table_nat xt_REDIRECT"
# 192.0.0.0/29 is set aside for links that no other machine sees (RFC 7335).
# Process 2 is the kernel's, and so is in the guest's own namespace.
_AGENTS_SIDE = """
ip link add inside type veth
ip link set veth0 netns 2
ip link set inside mtu 65000 up
ip address add 192.0.0.1/29 dev inside
ip address add fdc1:c4e::1/126 dev inside
ip link set outside mtu 65000 up
ip route add default dev outside
ip route add ::/0 dev outside
"""
_GUESTS_SIDE = """
echo 0 2147483647 > /proc/sys/net/ipv4/ping_group_range
ip link set veth0 name eth0
echo 0 > /proc/sys/net/ipv6/conf/eth0/accept_dad
echo 0 > /proc/sys/net/ipv6/conf/eth0/router_solicitations
ip link set eth0 mtu 65000 up
ip address add 192.0.0.2/29 dev eth0
ip address add fdc1:c4e::2/126 dev eth0
ip route add default via 192.0.0.1
ip route add ::/0 via fdc1:c4e::1
"""
_SETTINGS = {
    "ipv4/ip_forward": "1",
    "ipv6/conf/all/forwarding": "1",
    "ipv6/conf/default/accept_dad": "0",
    "netfilter/nf_conntrack_tcp_timeout_time_wait": "5",
}


class LinuxCatcher(catcher.Catcher):
    first_address = bytes([198, 18, 0, 1])

    def __init__(self) -> None:
        _run(f"{root.AGENT}/modprobe -a {_MODULES}")
        tell("/proc/sys/net/netfilter/nf_conntrack_max", "262144")
        guests = os.open("/proc/self/ns/net", os.O_RDONLY)
        leave_network()
        for name, value in _SETTINGS.items():
            tell(f"/proc/sys/net/{name}", value)
        self.taps = [tun := os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)]
        fcntl.ioctl(tun, _TUNSETIFF, struct.pack("16sH22x", b"outside", _TUN_WITHOUT_HEADER))
        _run(_AGENTS_SIDE)
        self.listeners = [_catch(family) for family in (socket.AF_INET, socket.AF_INET6)]
        enter_network(guests)
        os.close(guests)
        _run(_GUESTS_SIDE)

    def inject(self, packet: bytes) -> None:
        os.write(self.taps[0], packet)


def _catch(family: int) -> socket.socket:
    raw = socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_RAW)
    to_agent = tables.rule(family, tables.redirect(family, catcher.PORT), packets.TCP)
    tables.replace(raw, "nat", tables.PREROUTING, [to_agent])
    raw.close()
    return catcher.listen(family, "")


def _run(script: str) -> None:
    program = f"{KERNEL}/busybox"
    quiet = [(os.POSIX_SPAWN_DUP2, 2, 1)]
    pid = os.posix_spawn(program, ["sh", "-ec", script], {}, file_actions=quiet)
    if os.waitpid(pid, 0)[1]:
        raise OSError(f"this failed: {script}")
