import pytest

import cloche

from ..support.waiting import eventually, read_until


@pytest.mark.core
def test_a_terminal_has_the_size_asked_for_and_follows_resizes(box):
    line = "trap 'stty size' WINCH; stty size; while :; do sleep 0.05; done"
    process = box.start(line, pty=True, rows=33, cols=111)
    read_until(process, b"33 111\r\n")
    process.resize(50, 132)
    assert read_until(process, b"50 132\r\n").count(b"\n") == 2


def test_ctrl_c_ends_the_foreground_job_and_spares_the_shell(box):
    shell = box.start(["bash", "--norc"], pty=True)
    shell.write("sleep 1234\n")
    eventually(lambda: box.run("pgrep -x sleep").exit_code == 0)
    shell.write("\x03")
    eventually(lambda: box.run("pgrep -x sleep").exit_code == 1)
    shell.write("exit $?\n")
    assert shell.wait().exit_code == 130


def test_closing_a_terminals_input_types_end_of_file(box):
    process = box.start("test -t 0 && test -t 1 && test -t 2 && wc -l", pty=True)
    process.write("a\nb\n")
    process.close_stdin()
    assert process.wait().stdout.endswith("2\r\n")
    assert box.start("wc -c", pty=True, stdin="abc").wait().stdout.endswith("3\r\n")


def test_a_terminals_last_output_is_not_lost(box):
    assert box.start(["seq", "20000"], pty=True).wait().stdout.split() == [
        str(number) for number in range(1, 20001)
    ]


def test_a_command_with_no_terminal_cannot_be_resized(box):
    with pytest.raises(cloche.WrongStateError, match="no terminal"):
        box.start(["sleep", "100"]).resize(10, 10)
