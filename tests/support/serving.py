"""`cloche serve` in the foreground, perhaps in namespaces of its own or as another user."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from .installation import CLOCHE, ROOT

KEY = "a key for these tests"
NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a host folder")


@contextlib.contextmanager
def serving(env, *flags, within=(), code=0):
    """Yields the server's URL."""
    command = [*within, CLOCHE, "serve", "--port", "0", *flags]
    with subprocess.Popen(command, env=env, cwd="/", stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (found := re.search(r"serving (http\S+)", said)):
                said += (line := server.stderr.readline())
                assert line, said
            threading.Thread(target=sys.stderr.writelines, args=[server.stderr]).start()
            yield found[1]
        finally:
            server.terminate()
            assert server.wait(60) == code


def after(*steps, namespaces=("--mount",)):
    """A prefix that runs shell steps in new namespaces, and then the command."""
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    return ["unshare", *namespaces, *as_user, "sh", "-ec", "\n".join([*steps, 'exec "$@"']), "sh"]


def as_ordinary_user(folder):
    """A prefix that gives up root. `folder`, which must be reachable, becomes that user's.

    Python and the checkout may lie in root's private folders. These are covered, in a mount
    namespace, by open ones that hold nothing else.
    """
    if os.geteuid():
        return []
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", folder], check=True)
    needed = sorted({Path(sys.base_prefix).resolve(), Path(sys.prefix).resolve(), ROOT})
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & 1}
    steps = [["mkdir", "-p", f"{folder}/held/{index}"] for index in range(len(needed))]
    steps += [["mount", "--bind", path, f"{folder}/held/{i}"] for i, path in enumerate(needed)]
    outermost = [path for path in closed if not closed.intersection(path.parents)]
    steps += [["mount", "-t", "tmpfs", "-o", "mode=755", "open", path] for path in outermost]
    for index, path in enumerate(needed):
        steps += [["mkdir", "-p", path], ["mount", "--bind", f"{folder}/held/{index}", path]]
    lines = [shlex.join(map(str, step)) for step in steps]
    drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return [*after("umask 022", *lines), *drop, "env", f"HOME={folder}", "USER=nobody"]
