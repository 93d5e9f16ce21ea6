import asyncio
import os

import deepagents
import pytest
from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from cloche import AsyncSandbox, Sandbox
from cloche.integrations.deepagents import ClocheSandbox


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


@pytest.fixture
def box():
    with Sandbox.create() as made:
        yield made


@pytest.fixture(params=["plain", "async"])
def execute(request, box):
    def run(command, timeout=None, **options):
        backend = ClocheSandbox(box, **options)
        if request.param == "plain":
            return backend.execute(command, timeout=timeout)
        return asyncio.run(backend.aexecute(command, timeout=timeout))

    return run


@pytest.mark.parametrize("is_async", [False, True])
def test_an_agent_writes_edits_and_runs_a_program(box, is_async):
    path = "/home/user/app/sum.py"
    calls = [
        ("write_file", {"file_path": path, "content": "print(6 + 7)\n"}),
        ("edit_file", {"file_path": path, "old_string": "+", "new_string": "*"}),
        ("execute", {"command": f"python3 {path}"}),
    ]
    steps = [AIMessage("", tool_calls=[{"name": n, "args": a, "id": n}]) for n, a in calls]
    model = Scripted(messages=iter([*steps, AIMessage("done")]))
    agent = create_deep_agent(model=model, backend=ClocheSandbox(box))
    asked = {"messages": [{"role": "user", "content": "Multiply."}]}
    answer = asyncio.run(agent.ainvoke(asked)) if is_async else agent.invoke(asked)
    assert answer["messages"][-2].content.startswith("42\n")
    assert box.files.read_text(path) == "print(6 * 7)\n"


def test_glob_and_write_keep_to_the_installed_releases_contract(box):
    backend = ClocheSandbox(box)
    backend.write("/tmp/a/one.py", "first")
    backend.write("/tmp/a/one.py", "second")
    found = [each["path"] for each in backend.glob("[n-p]?e.*", "/tmp/a").matches]
    is_old = deepagents.__version__.startswith("0.6.")
    expected = (["one.py"], "first") if is_old else (["/tmp/a/one.py"], "second")
    assert (found, box.files.read_text("/tmp/a/one.py")) == expected


def test_output_is_in_order_and_bounded(execute):
    result = execute("echo a; echo b >&2; echo c; exit 3")
    assert (result.output, result.exit_code, result.truncated) == ("a\nb\nc\n", 3, False)
    assert "syntax error" in execute("if )").output
    result = execute("head -c 11000000 /dev/zero; echo end")
    assert result.truncated and len(result.output) == 10 << 20 and result.output.endswith("end\n")


def test_a_time_out_kills_the_command_and_says_so(execute):
    result = execute("sleep 100", timeout=1)
    assert result.exit_code == 137 and "timed out" in result.output


def test_the_default_time_out_gives_way_to_none(box):
    backend = ClocheSandbox(box, timeout=0.1)
    assert "timed out" in backend.execute("sleep 100").output
    assert backend.execute("sleep 0.3", timeout=0).exit_code == 0


def test_commands_have_the_user_and_folder_or_say_why_not(execute):
    assert execute("id -un; pwd", user="root", cwd="/etc").output == "root\n/etc\n"
    result = execute("true", cwd="/nowhere")
    assert result.exit_code == 126 and "/nowhere" in result.output


def test_files_have_the_users_rights_and_fail_one_by_one(box):
    backend, data, odd = ClocheSandbox(box), os.urandom(5 << 20), "/tmp/$(x) 'a\n/-b"
    paths = ["/etc/mine", odd, "/tmp", "/etc/passwd/x", "/tmp/\0"]
    errors = [each.error for each in backend.upload_files([(path, data) for path in paths])]
    assert errors == ["permission_denied", None, "is_directory", "invalid_path", "invalid_path"]
    box.run("mkfifo /tmp/fifo", check=True)
    found = backend.download_files(["/etc/shadow", "/tmp/fifo", odd])
    assert [each.error for each in found] == ["permission_denied", "Not a regular file", None]
    assert found[2].content == data


def test_a_cancelled_command_is_killed():
    async def main():
        async with await AsyncSandbox.create() as box:
            call = asyncio.create_task(ClocheSandbox(box).aexecute("sleep 100"))
            while not (started := await box.processes()):
                await asyncio.sleep(0.01)
            call.cancel()
            await asyncio.wait([call])
            assert (await started[0].wait(30)).end_reason == "killed"

    asyncio.run(main())
