"""Two network namespaces with no route out: one for the server, one for all that it reaches."""

import contextlib
import json
import os
import shlex
import subprocess
import sys

import trustme

from ..support.installation import ROOT, Installation
from ..support.serving import after, serving
from ..support.waiting import eventually
from .outside.models import MODEL_HOSTS

NAMES = [
    *(f"{name}.test" for name in ("api", "other", "old", "six", "private", "mirror", "mixed")),
    *("behind.test", "auth.test", "handler.test", "*.wild.test", "xn--bcher-kva.test"),
    *MODEL_HOSTS,
    *("203.0.113.10", "2001:db8::10"),
]
_OUTSIDE = (
    *(f"203.0.113.{last}/24" for last in (10, 11, 12, 13, 53)),
    *("2001:db8::10/64 nodad", "10.1.0.10/32", "169.254.169.254/32"),
)
_INSIDE = ("203.0.113.1/24", "203.0.113.2/24", "2001:db8::1/64 nodad")
# A server that a client started by mistake, outside the namespace, could bind neither.
_SOURCES = 'network.source_address = ["203.0.113.1", "2001:db8::1"]'


class World(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._make_files()
        covers = [f"mount --bind {folder}/{n} /etc/{n}" for n in ("resolv.conf", "nsswitch.conf")]
        hold = after("ip link set lo up", *covers, "echo ready", namespaces=("--net", "--mount"))
        holder = self._start([*hold, "sleep", "14400"])
        as_user = ["--user", "--preserve-credentials", "--keep-caps"] if os.geteuid() else []
        self.within = ["nsenter", f"--target={holder.pid}", "--net", "--mount", *as_user]
        steps = [f"ip link add outside type veth peer name inside netns {holder.pid}"]
        steps += [f"ip address add {each} dev outside" for each in _OUTSIDE]
        steps += ["ip link set lo up", "ip link set outside up", f"cd {shlex.quote(str(ROOT))}"]
        steps += ['exec "$@"']
        program = [sys.executable, "-m", "tests.network.outside", str(folder)]
        self._start(
            [*self.within, "unshare", "--net", "sh", "-ec", "\n".join(steps), "sh", *program]
        )
        steps = [f"ip address add {each} dev inside" for each in _INSIDE]
        steps += ["ip link set inside up", "ip route add default via 203.0.113.10"]
        subprocess.run([*self.within, "sh", "-ec", "\n".join(steps)], check=True)

    def _make_files(self):
        folder, authority = self.folder, trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        for name, made in (
            ("trusted.pem", authority.issue_cert(*NAMES)),
            ("untrusted.pem", trustme.CA().issue_cert("untrusted.test")),
        ):
            made.private_key_and_cert_chain_pem.write_to_path(folder / name)
        (folder / "resolv.conf").write_text("nameserver 203.0.113.53\n")
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
        (folder / "seen").touch()
        subprocess.run(
            ["git", "init", "-q", "--bare", "-b", "main", folder / "repo.git"], check=True
        )

    def _start(self, argv):
        process = self.enter_context(subprocess.Popen(argv, stdout=subprocess.PIPE))
        self.callback(process.kill)
        assert process.stdout.readline() == b"ready\n"
        return process

    def installation(self, folder, *settings):
        lines = ["pool.size = 0", f'network.ca_file = "{self.folder}/ca.pem"', *settings]
        has_own = any("source_address" in each for each in settings)
        return Installation(folder, "\n".join(lines if has_own else [*lines, _SOURCES]))

    def serving(self, installation, env=None, before=(), **options):
        """`before` is a further prefix to the server's command."""
        clean = {k: v for k, v in installation.env.items() if not k.lower().endswith("_proxy")}
        return serving(clean | (env or {}), within=[*self.within, *before], **options)

    def forget(self):
        (self.folder / "seen").write_text("")

    def seen(self, kind=None):
        lines = (self.folder / "seen").read_text().splitlines(keepends=True)
        found = (json.loads(line) for line in lines if line.endswith("\n"))
        return [each for each in found if kind in (None, each["kind"])]

    def last(self, kind="http"):
        return eventually(lambda: self.seen(kind))[-1]
