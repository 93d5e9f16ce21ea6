"""OpenSSH's own programs, kept away from the user's ~/.ssh and agent."""

import contextlib
import os
import subprocess

from cloche import SshKey

from ..support.installation import CLOCHE


class OpenSsh:
    def __init__(self, folder, monkeypatch):
        (home := folder / "a user's 100% home").mkdir()
        self.folder, self.config = folder, home / ".ssh/config"
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)

    def configure(self):
        subprocess.run([CLOCHE, "ssh", "--config"], check=True, capture_output=True)
        (self.folder / "config").symlink_to(self.config)

    def _options(self):
        """Like an editor's, its environment says nothing of Cloche."""
        env = {name: value for name, value in os.environ.items() if "CLOCHE" not in name}
        # ssh finds the user's config by way of /etc/passwd, and not $HOME.
        ssh = f"ssh -F {self.folder}/config"
        return {"cwd": self.folder, "env": env | {"GIT_SSH_COMMAND": ssh, "RSYNC_RSH": ssh}}

    def _argv(self, program, words):
        is_openssh = program in ("ssh", "scp", "sftp")
        return [program, *["-F", "config"] * is_openssh, *map(str, words)]

    def run(self, program, *words, code=0, input=b""):
        argv, options = self._argv(program, words), self._options()
        done = subprocess.run(argv, input=input, capture_output=True, timeout=240, **options)
        assert done.returncode == code, done
        return done

    @contextlib.contextmanager
    def started(self, *words):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(self._argv("ssh", words), **pipes, **self._options()) as process:
            try:
                yield process
            finally:
                process.kill()

    def new_key(self, name, *kind):
        self.run("ssh-keygen", "-q", "-N", "", "-f", name, *(kind or ("-t", "ed25519")))
        return (self.folder / f"{name}.pub").read_text()

    def aim_at_the_port(self):
        """The host `door` becomes the server's SSH port, whose host key must be the one given."""
        server = SshKey.server()
        (self.folder / "known").write_text(f"[{server.host}]:{server.port} {server.host_key}\n")
        lines = [f"HostName {server.host}", f"Port {server.port}", "UserKnownHostsFile known"]
        lines += ["StrictHostKeyChecking yes", "BatchMode yes", "IdentitiesOnly yes"]
        (self.folder / "config").write_text("\n".join(lines))


def wait_for(process, text):
    seen = b""
    while text not in seen:
        seen += (data := process.stdout.read1())
        assert data, (seen, process.stderr.read())
    return seen
