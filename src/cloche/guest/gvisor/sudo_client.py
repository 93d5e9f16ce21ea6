"""The `sudo` command: reads sudo's usual options, and has the agent do the rest."""

from __future__ import annotations

import getopt
import os
import select
import signal
import socket
import struct
import sys

from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message

_ADDRESS = "/.cloche/agent/sudo.sock"
_USAGE = "usage: sudo [-u USER] [-E | --preserve-env=LIST] [-i | -s] [VAR=VALUE...] COMMAND..."
_LONG = ["user=", "keep=", "login", "shell", "set-home", "non-interactive", "stdin", "validate"]
_ALWAYS_KEPT = ("TERM", "COLORTERM", "DISPLAY", "TZ", "LANGUAGE", "LC_ALL")
_PASSED_ON = ("HUP", "INT", "QUIT", "TERM", "TSTP", "USR1", "USR2", "WINCH")


def main(arguments: list[str]) -> None:
    request = _parse(arguments)
    request["terminal"] = os.isatty(0) and os.isatty(1)
    fds = [0, 1, 2]
    if request["terminal"]:
        # A process outside the caller's session needs a terminal of its own for job control.
        master, replica = os.openpty()
        _copy_settings(replica)
        fds = [replica if os.isatty(fd) else fd for fd in fds]
    agent = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    agent.connect(_ADDRESS)
    credentials = struct.pack("3i", os.getpid(), os.getuid(), os.getgid())
    agent.sendmsg(
        [frames.pack(request)],
        [
            (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("3i", *fds)),
            (socket.SOL_SOCKET, socket.SCM_CREDENTIALS, credentials),
        ],
    )

    def pass_on(number: int, _: object) -> None:
        if number == signal.SIGWINCH and request["terminal"]:
            _copy_settings(replica, size_only=True)
        agent.send(bytes([number]))

    for name in _PASSED_ON:
        signal.signal(getattr(signal, f"SIG{name}"), pass_on)
    while True:
        if request["terminal"]:
            _relay(master, agent)
        if "stopped" not in (outcome := frames.unpack(agent.recv(1 << 16))):
            break
        # The caller's shell must see a stop, and its `fg` must reach the command.
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, pass_on)
        pass_on(signal.SIGCONT, None)
    if "error" in outcome:
        sys.exit(f"sudo: {outcome['message']}")
    sys.exit(128 - outcome["code"] if outcome["code"] < 0 else outcome["code"])


def _parse(arguments: list[str]) -> Message:
    words = list(arguments)
    for index, word in enumerate(words):
        if not word.startswith("-") and words[index - 1 : index] not in (["-u"], ["--user"]):
            break
        # getopt has no options whose value is optional.
        words[index] = (
            "-E" if word == "--preserve-env" else word.replace("--preserve-env=", "--keep=")
        )
    try:
        pairs, argv = getopt.getopt(words, "u:p:EisHnSvkKl", _LONG)
    except getopt.GetoptError as error:
        sys.exit(f"sudo: {error} by this sandbox's sudo\n{_USAGE}")
    options = dict(pairs)
    login = "-i" in options or "--login" in options
    shell = login or "-s" in options or "--shell" in options
    env = {
        name: os.environ[name]
        for name in options.get("--keep", "").split(",")
        if name in os.environ
    }
    while argv and "=" in argv[0] and argv[0].partition("=")[0].isidentifier():
        name, _, env[name] = argv.pop(0).partition("=")
    if "-l" in options:
        argv, shell = ["echo", *(argv or ["(ALL) NOPASSWD: ALL"])], False
    elif shell:
        line = " ".join(
            "".join(c if c.isalnum() or c in "_-$" else "\\" + c for c in w) for w in argv
        )
        argv = [*(["-l"] if login else []), *(["-c", line] if argv else [])]
    elif not argv:
        if not options.keys() & {"-v", "--validate", "-k", "-K"}:
            sys.exit(_USAGE)
        argv = ["true"]
    return {
        "argv": argv,
        "shell": shell,
        "user": options.get("-u", options.get("--user", "root")).lstrip("#"),
        "cwd": None if login else os.getcwd(),
        "inherited": {k: v for k, v in os.environ.items() if "-E" in options or k in _ALWAYS_KEPT},
        "env": env,
        "umask": os.umask(0o022),
    }


def _copy_settings(replica: int, *, size_only: bool = False) -> None:
    import fcntl
    import termios

    fcntl.ioctl(replica, termios.TIOCSWINSZ, fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))
    if not size_only:
        termios.tcsetattr(replica, termios.TCSANOW, termios.tcgetattr(0))


def _relay(master: int, agent: socket.socket) -> None:
    import termios
    import tty

    settings = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    # gVisor turns these keys into signals even in raw mode. They are for the inner terminal.
    raw = termios.tcgetattr(0)
    for key in (termios.VINTR, termios.VQUIT, termios.VSUSP):
        raw[6][key] = b"\xff"
    termios.tcsetattr(0, termios.TCSANOW, raw)
    try:
        sources = [0, master, agent.fileno()]
        while True:
            ready = select.select(sources, [], [])[0]
            if master in ready:
                sys.stdout.buffer.write(os.read(master, 1 << 16))
                sys.stdout.buffer.flush()
            elif agent.fileno() in ready:
                return
            if 0 in ready:
                os.write(master, data) if (data := os.read(0, 1024)) else sources.remove(0)
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, settings)
