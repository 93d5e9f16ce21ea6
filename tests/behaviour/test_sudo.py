from ..support.waiting import eventually, read_until


def test_sudo_runs_as_root_with_the_callers_streams_and_folder(box):
    result = box.run("cd /tmp; echo in | sudo sh -c 'cat; id -u; pwd; echo $SUDO_USER >&2; exit 9'")
    assert (result.stdout, result.stderr, result.exit_code) == ("in\n0\n/tmp\n", "user\n", 9)


def test_sudo_takes_the_usual_options(box):
    for line, said in {
        "sudo -u nobody id -un": "nobody",
        "sudo -n -H -- id -un": "root",
        "A=1 sudo sh -c 'echo x$A'": "x",
        "A=1 sudo -E sh -c 'echo x$A'": "x1",
        "A=1 B=2 sudo --preserve-env=B sh -c 'echo x$A$B'": "x2",
        "sudo A=3 printenv A": "3",
        "umask 077; sudo sh -c umask": "0077",
        "sudo -i pwd": "/root",
        "sudo sudo id -un": "root",
    }.items():
        assert box.run(line, check=True).stdout == said + "\n", line


def test_sudo_says_what_it_refuses(box):
    refused = box.run("sudo -n id", user="nobody")
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "not in the group sudo" in refused.stderr or "password is required" in refused.stderr
    assert "nosuch" in box.run("sudo nosuch").stderr
    assert "usage:" in box.run("sudo --nosuch true").stderr


def test_sudo_passes_signals_on(box):
    inner = "trap 'exit 42' TERM; echo ready; while :; do sleep 0.05; done"
    process = box.start(["sudo", "bash", "-c", inner])
    read_until(process, b"ready")
    process.signal(15)
    assert process.wait().exit_code == 42


def test_sudo_gives_a_shell_a_working_terminal(box):
    shell = box.start(["sudo", "bash", "--norc"], pty=True, rows=30, cols=100)
    read_until(shell, b"# ")
    shell.write("stty size; sleep 1234\n")
    eventually(lambda: box.run("pgrep -x sleep").exit_code == 0)
    shell.write("\x03")
    eventually(lambda: box.run("pgrep -x sleep").exit_code == 1)
    shell.write("exit $?\n")
    assert (shell.wait().exit_code, "30 100" in shell.wait().stdout) == (130, True)


def test_root_can_install_and_remove_a_package(box):
    control = "Package: p\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n"
    box.files.write("p/DEBIAN/control", control + "Depends: libc6, python3\n")
    box.files.write("p/usr/bin/p", "#!/bin/sh\necho installed", mode=0o755)
    result = box.run("dpkg-deb -b p p.deb && sudo apt-get install -y ./p.deb && p", check=True)
    assert result.stdout.endswith("installed\n")
    box.run("sudo dpkg --purge p unzip && ! command -v p unzip", check=True)


def test_ctrl_z_stops_the_command_under_sudo_and_fg_goes_on(box):
    def state():
        return box.run("ps -o state= -C sleep").stdout.strip()

    shell = box.start(["bash", "--norc"], pty=True)
    shell.write("sudo sleep 1234\n")
    eventually(lambda: state() == "S")
    shell.write("\x1a")
    read_until(shell, b"Stopped")
    assert state() == "T"
    shell.write("fg\n")
    eventually(lambda: state() == "S")
    shell.write("\x03")
    eventually(lambda: state() == "")
