import pytest

from cloche import CommandFailedError


@pytest.mark.core
def test_a_session_keeps_its_directory_variables_and_functions(box):
    with box.session(cwd="/tmp", env={"GIVEN": "yes"}) as shell:
        shell.run(
            "mkdir 'a b' && cd 'a b'; plain=1; export sent=2; list=(x 'y z'); alias hi='echo hi'"
        )
        shell.run('greet() { echo "hello $1"; return 3; }')
        done = shell.run('pwd; echo $GIVEN $plain "${list[1]}"; printenv sent; hi >&2; greet you')
        assert done.stdout == "/tmp/a b\nyes 1 y z\n2\nhello you\n"
        assert (done.stderr, done.exit_code, done.error) == ("hi\n", 3, None)
        assert shell.run("printf 'no newline'").stdout == "no newline"
        assert box.session().run("pwd; echo $plain").stdout == "/home/user\n\n"
        with pytest.raises(CommandFailedError, match="code 1: oops"):
            shell.run("echo oops >&2; false", check=True)


def test_a_session_lasts_through_heredocs_set_e_and_exit(box):
    shell = box.session()

    def run(command):
        done = shell.run(command, timeout=60)
        return done.stdout, done.exit_code

    assert run("x=1; f() { echo f$x; }; cat <<END\nx is $x\n'\"\nEND") == ("x is 1\n'\"\n", 0)
    assert run("cat <<END\nnever closed") == ("never closed\n", 0)
    assert run("echo 'never closed")[1] == 2
    assert run("cat; read line") == ("", 1)
    assert run("cd /etc; x=2; exit 7; echo no") == ("", 7)
    assert run("pwd; f") == ("/etc\nf2\n", 0)
    assert run("set -euo pipefail; x=3; false; echo no") == ("", 1)
    assert run("f; false | true; echo no") == ("f3\n", 1)
    assert run("set +eu; false; echo yes") == ("yes\n", 0)
    assert run("exec echo replaced") == ("replaced\n", 0)
    assert run("kill -9 $$")[1] == 137
    assert run("exec >/dev/null; f") == ("", 0)
    assert run("trap 'echo bye' EXIT; y=5; (exit 4); exit") == ("bye\n", 4)
    assert run("echo $y") == ("5\n", 0)
    assert run("set -x; f") == ("f3\n", 0)
    assert "__cloche" not in shell.run("f; set +x").stderr
    assert run("unset HOME; PATH=; exit") == ("", 0)
    assert run("echo ${HOME-unset}; pwd") == ("unset\n/etc\n", 0)


def test_what_a_command_leaves_running_goes_on_and_adds_nothing_to_later_output(box):
    shell = box.session()
    assert shell.run("while sleep 0.01; do echo noise; done & pid=$!").exit_code == 0
    assert shell.run("sleep 0.2; echo quiet").stdout == "quiet\n"
    assert shell.run("sleep 99", timeout=0.2).end_reason == "timeout"
    assert shell.run("kill -0 $pid").exit_code == 0
    shell.delete()
    assert box.run("pgrep -f 'bash --no[r]c'").exit_code == 1
