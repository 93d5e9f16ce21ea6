"""Each test shares one interpreter among its checks, since a kernel takes seconds to start."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cloche import (
    CommandFailedError,
    ContextNotFoundError,
    InvalidArgumentError,
    NameTakenError,
    ProgramNotRunnableError,
    Sandbox,
)

from ..support.waiting import eventually

PNG = b"\x89PNG\r\n\x1a\n"


def interrupted_once_begun(box, code, language):
    """The code prints something first."""
    stop = threading.Thread(target=lambda: box.contexts.get(language).interrupt())
    return box.run_code(code, language, on_output=lambda _: stop.ident or stop.start())


def test_python_keeps_its_variables_and_gives_values_output_and_errors(box):
    assert box.run_code("x = 41").text is None
    done = box.run_code(
        "import os, sys\nprint('é'); os.system('echo sub')\nsys.stderr.write('e')\nx + 1"
    )
    assert (done.stdout, done.stderr, done.text) == ("é\nsub\n", "e", "42")
    assert (done.end_reason, done.error, done.context) == ("finished", None, "python")
    assert box.run_code("type(get_ipython()).__name__").text == "'ZMQInteractiveShell'"
    assert box.run_code("import asyncio\nawait asyncio.sleep(0, 7)").text == "7"
    assert "number of items" in box.run_code("len?").stdout
    assert box.run_code("sys.stdout.close()", timeout=30).error is None
    assert box.run_code("!echo bang").stdout.strip() == "bang"
    assert box.run_code("sys.stdout.buffer.write(b'\\xff');").stdout_bytes == b"\xff"

    failed = box.run_code("def f():\n    return 1 / 0\nprint('before')\nf()")
    assert (failed.error.name, failed.error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in failed.error.traceback
    assert "\x1b" not in failed.error.traceback
    assert (failed.stdout, failed.end_reason) == ("before\n", "failed")
    assert box.run_code("def (").error.name == "SyntaxError"
    assert "input" in box.run_code("input()").error.value
    with pytest.raises(CommandFailedError, match="NameError") as caught:
        box.run_code("nothing", check=True)
    assert "nothing" in caught.value.execution.error.traceback

    shown = []
    rich = f"""
from IPython.display import *
display(HTML('<b>x</b>'), Image({PNG!r}, format='png'), SVG('<svg/>'), JSON({{'a': [1]}}))
Markdown('# x')"""
    results = box.run_code(rich, on_result=shown.append).results
    assert results == shown
    html, image, svg, data, last = results
    assert (html.html, image.png, svg.svg, data.json) == ("<b>x</b>", PNG, "<svg/>", {"a": [1]})
    assert (last.markdown, last.main, html.main) == ("# x", True, False)


@pytest.mark.parametrize(
    ("language", "loops"),
    [
        ("python", ["print(1)\nwhile True: pass", "print(1)\n__import__('os').system('sleep 99')"]),
        (
            "javascript",
            [
                "console.log(1); for (;;) {}",
                "console.log(1); await new Promise(() => {})",
                "await new Promise((go) => setTimeout(go, 1)); console.log(1); for (;;) {}",
            ],
        ),
        ("shell", ["echo 1; while :; do :; done", "trap '' INT; echo 1; sleep 99"]),
    ],
)
def test_an_interrupt_or_a_time_out_keeps_the_context(box, language, loops):
    box.run_code("x=41", language, check=True)
    for loop in loops:
        stopped = interrupted_once_begun(box, loop, language)
        assert (stopped.end_reason, stopped.stdout) == ("interrupted", "1\n"), loop
    late = box.run_code(loops[0], language, timeout=0.3)
    assert (late.end_reason, late.error.name) == ("timeout", "TimeoutError")
    after = box.run_code("echo $x" if language == "shell" else "x", language)
    assert (after.text or after.stdout.strip(), after.restart_reason) == ("41", None)


def test_javascript_keeps_its_variables_and_gives_values_output_and_errors(box):
    def run(code):
        return box.run_code(code, "JS")

    assert run("const x = 41; function twice(n) { return 2 * n }").results == []
    done = run("console.log('out'); console.error('err'); twice(x)")
    assert (done.stdout, done.stderr, done.text) == ("out\n", "err\n", "82")
    assert run("const x = await Promise.resolve(7); x").text == "7"
    assert run("[{ a: 1 }]").results[0].json == [{"a": 1}]
    assert run("2n ** 64n").text == "18446744073709551616n"
    box.files.write("node_modules/common/index.js", "module.exports = 1")
    box.files.write("modern.mjs", "export default 2")
    assert run("require('common') + (await import('./modern.mjs')).default").text == "3"
    assert run("import two, * as all from './modern.mjs'\nimport { sep } from 'path'").text is None
    assert run("`import(${two + all.default}${sep})`").text == "'import(4/)'"
    assert run("display({ 'image/png': Buffer.from('abc') })").results[0].png == b"abc"

    error = run("function fail() { throw new RangeError('too far') }; fail()").error
    assert (error.name, error.value) == ("RangeError", "too far")
    assert "at fail" in error.traceback
    assert run("let (").error.name == "SyntaxError"
    assert run("await Promise.reject(new TypeError('later'))").error.value == "later"
    assert (
        run("setTimeout(() => { throw 1 }); await new Promise((go) => setTimeout(go, 20)); x").text
        == "7"
    )


def test_variables_survive_pause_fork_and_rewind(box):
    def values(of):
        python, node = (of.run_code("x", each).text for each in ("python", "javascript"))
        return python, node, of.run_code("echo -n $x", "shell").stdout

    def assign(of, value):
        for language in ("python", "javascript", "shell"):
            of.run_code(f"x={value}", language, check=True)

    assign(box, 1)
    box.pause()
    assert values(box) == ("1", "1", "1")
    saved, (child,) = box.snapshot(), box.fork()
    assert values(child) == ("1", "1", "1")
    assign(child, 2)
    assign(box, 3)
    assert values(child) == ("2", "2", "2")
    box.contexts.get("javascript").restart()
    box.contexts.get("shell").delete()
    box.rewind(saved)
    assert values(box) == ("1", "1", "1")
    box.stop()
    after = box.run_code("echo -n $x", "shell")
    assert (after.stdout, after.restart_reason) == ("", "the sandbox was stopped")


def test_a_crash_is_reported_with_its_last_output_and_the_next_code_starts_anew(box):
    crashed = box.run_code("x = 1; print('last words'); import ctypes; ctypes.string_at(0)")
    assert (crashed.end_reason, crashed.error.name) == ("crashed", "KernelCrashed")
    assert "signal 11" in crashed.error.value
    assert "last words" in crashed.stdout
    assert "last words" in crashed.error.traceback
    assert box.contexts.get("python").state == "ended"
    after = box.run_code("x")
    assert after.error.name == "NameError"
    assert "signal 11" in after.restart_reason
    assert box.run_code("1").restart_reason is None


def test_contexts_are_separate_and_can_be_listed_restarted_and_deleted(box):
    own = box.contexts.create("own", language="js", cwd="/tmp", env={"A": "b"}, user="root")
    assert own.run("x = 1; [process.cwd(), process.env.A, process.getuid()]").results[0].json == [
        "/tmp",
        "b",
        0,
    ]
    assert box.run_code("x", "javascript").error.name == "ReferenceError"
    assert box.run_code("x", context="own").text == "1"
    assert [each.name for each in box.contexts.list()] == ["javascript", "own"]
    with pytest.raises(InvalidArgumentError, match="runs javascript, not python"):
        box.run_code("x", "python", own)
    with pytest.raises(NameTakenError):
        box.contexts.create("own", language="shell")
    with pytest.raises(InvalidArgumentError, match="language"):
        box.run_code("1", "cobol")
    own.run("require('child_process').spawn('sleep', ['987'], { detached: true }).pid", check=True)
    own.restart()
    assert own.run("[typeof x, process.env.A]").results[0].json == ["undefined", "b"]
    assert box.run("pgrep -x sleep").exit_code == 1
    own.delete()
    with pytest.raises(ContextNotFoundError):
        box.contexts.get("own")
    with pytest.raises(ProgramNotRunnableError, match="'node' is not on the sandbox's PATH"):
        box.contexts.create(language="javascript", env={"PATH": "/nowhere"})
    assert [each.name for each in box.contexts.list()] == ["javascript"]


def test_endless_output_and_huge_results_are_cut(box):
    endless = box.run_code("echo first; yes | head -c 30M; echo last", "shell")
    assert endless.truncated
    assert (endless.stdout[:6], endless.stdout[-5:]) == ("first\n", "last\n")
    assert 4 << 20 < len(endless.stdout) < 5 << 20
    huge = box.run_code("display({ 'text/plain': 'big', 'text/html': 'x'.repeat(2e7) }); 1", "js")
    assert (huge.truncated, huge.results[0].data, huge.text) == (True, {"text/plain": "big"}, "1")
    with pytest.raises(InvalidArgumentError, match="over 4 MiB"):
        box.run_code("#" * (5 << 20), "shell")


def test_code_goes_on_and_its_output_arrives_whole_across_a_server_s_death(private):
    box, pieces = Sandbox.create(), []

    def on_output(piece):
        if not pieces:
            private.kill_server()
            box.files.write("go", "")
        pieces.append(piece.text)

    code = "x=kept; echo one; until [ -e go ]; do sleep 0.02; done; echo two"
    assert box.run_code(code, "shell", on_output=on_output).stdout == "one\ntwo\n"
    assert "".join(pieces) == "one\ntwo\n"
    assert box.run_code("echo $x", "shell").stdout == "kept\n"


@pytest.mark.slow
def test_quiet_code_is_followed_through_breaks_that_lie_far_apart(private, monkeypatch):
    monkeypatch.setattr("cloche.client._sync.contexts.PATIENCE", 1)
    box, begun = Sandbox.create(), threading.Event()
    code = "echo one; until [ -e go ]; do sleep 0.02; done; echo two"
    with ThreadPoolExecutor() as threads:
        running = threads.submit(box.run_code, code, "shell", on_output=lambda _: begun.set())
        assert begun.wait(60)
        for _ in range(2):
            private.kill_server()
            box.run("sleep 2", check=True)
        box.files.write("go", "")
        assert running.result().stdout == "one\ntwo\n"


def test_a_retried_request_runs_once_and_one_call_runs_code_in_a_throwaway(shared):
    box = Sandbox.create()
    with shared.http() as http:
        body, key = {"code": "echo $((++n))", "language": "bash"}, {"Idempotency-Key": "once"}
        first, second = (
            http.post(f"/v1/sandboxes/{box.id}/code", json=body, headers=key).json() for _ in "12"
        )
        assert first == second
        assert (first["stdout"], box.run_code("echo $n", "shell").stdout) == ("1\n", "1\n")
        box.delete()
        body = {"code": "process.env.A", "language": "node", "sandbox": {"env": {"A": "b"}}}
        assert http.post("/v1/code", json=body).json()["text"] == "'b'"
    eventually(lambda: not Sandbox.list())


def test_code_runs_from_the_command_line(shared, tmp_path):
    box = Sandbox.create().id
    (tmp_path / "a.SH").write_bytes(b"\xef\xbb\xbfx=1\r\necho $x\r\nexit 3\r\n")
    assert shared.cli("code", box, "-f", tmp_path / "a.SH", code=3).stdout == "1\n"
    code = "display({ 'image/svg+xml': '<svg/>' }); null.x"
    failed = shared.cli("code", box, "-l", "js", "--save", tmp_path, input=code, code=1)
    assert "TypeError" in failed.stderr
    assert (tmp_path / "result-1.svg").read_text() == "<svg/>"
    shared.cli("context", "rm", box, "shell")
    assert [each.name for each in Sandbox.get(box).contexts.list()] == ["javascript"]
