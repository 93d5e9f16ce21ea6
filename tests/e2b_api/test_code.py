import asyncio
import base64
import os

import e2b
import e2b_code_interpreter
import httpx
import pytest
from e2b_code_interpreter import Sandbox

import cloche

from ..support.methods import Spy, tour_in_node
from .conftest import done
from .test_tours import TOURS

pytestmark = pytest.mark.slow
PLOT = """
import matplotlib.pyplot as plt
plt.bar(["a", "b"], [1, 2], label="Sold")
plt.title("Sales")
plt.show()
"""


@pytest.mark.always
@pytest.mark.parametrize("form", ["Sandbox", "AsyncSandbox"])
def test_contexts_keep_their_own_state(door, form, monkeypatch):
    spy = Spy(monkeypatch, {"Sandbox": (kind := getattr(e2b_code_interpreter, form))}, False)

    async def tour():
        sbx, said = await done(kind.create("base")), []
        ran = await done(sbx.run_code("print('a'); x = 'b'; x", on_stdout=said.append))
        assert (ran.text, "".join(it.line for it in said), ran.execution_count) == ("b", "a\n", 1)
        context = await done(sbx.create_code_context(cwd="/root"))
        ran = await done(sbx.run_code("import os; x = os.getcwd(); x", context=context))
        assert (ran.text, (await done(sbx.run_code("x"))).text) == ("/root", "b")
        await done(sbx.restart_code_context(context))
        assert (await done(sbx.run_code("x", context=context))).error.name == "NameError"
        listed = await done(sbx.list_code_contexts())
        assert [it.language for it in listed] == ["python", "javascript", "python"]
        await done(sbx.remove_code_context(context))
        with pytest.raises(e2b.NotFoundException):
            await done(sbx.run_code("x", context=context))

    asyncio.run(tour())
    spy.check("E2B")


@pytest.mark.always
def test_node(door):
    tour_in_node("E2B", "e2b-node", TOURS / "code.mjs", os.environ)


@pytest.mark.always
@pytest.mark.unsampled
def test_variables_are_for_one_run_and_a_time_out_interrupts(inside):
    sbx = Sandbox.connect(inside.sandbox_id)
    for language, code in {
        "python": "import os; print(os.getenv('A', 'none'))",
        "js": "console.log(process.env.A ?? 'none')",
        "bash": "echo ${A:-none}",
    }.items():
        runs = [sbx.run_code(code, language, envs=envs) for envs in ({"A": "b"}, None)]
        assert ["".join(each.logs.stdout) for each in runs] == ["b\n", "none\n"]
    with pytest.raises(e2b.TimeoutException):
        sbx.run_code("import time; kept = 1; time.sleep(1000)", timeout=2)
    assert sbx.run_code("kept").text == "1"
    with pytest.raises(e2b.SandboxException, match="'java' is not supported"):
        sbx.run_code("1", "java")
    with pytest.raises(e2b.SandboxException, match="needs esbuild"):
        sbx.run_code("1", "ts")
    assert sbx.run_code("import os; os._exit(1)").error.name == "KernelCrashed"
    with pytest.raises(e2b.TimeoutException, match="killed while the request was in progress"):
        sbx.run_code("import time; print(); time.sleep(1000)", on_stdout=lambda _: sbx.kill())


@pytest.mark.always
def test_a_traffic_token_runs_no_code(door):
    sbx, other = Sandbox.create("base"), Sandbox.create("base")
    own = {"E2b-Sandbox-Id": sbx.sandbox_id, "E2B-Traffic-Access-Token": sbx.traffic_access_token}
    with httpx.Client(base_url=door["E2B_SANDBOX_URL"], headers=own, trust_env=False) as http:
        assert http.get("/contexts").status_code == 200
        refused = [
            http.post("/execute", json={"code": "1"}),
            http.get(
                "/files?path=/etc/passwd", headers={"X-Access-Token": sbx.traffic_access_token}
            ),
            http.get("/contexts", headers={"E2b-Sandbox-Id": other.sandbox_id}),
        ]
    assert [each.status_code for each in refused] == [401] * 3


@pytest.mark.whole_runs_only
@pytest.mark.timeout(1800)
def test_the_default_template_gives_charts_and_tables(door, shared):
    shared.cli("run", "--template=e2b-interpreter", "--", "true", timeout=1500)
    sbx = Sandbox.create()
    ran = sbx.run_code(PLOT)
    [shown] = ran.results
    assert base64.b64decode(shown.png).startswith(b"\x89PNG") and ran.execution_count == 1
    assert (shown.chart.type, shown.chart.title) == ("bar", "Sales")
    assert [(it.label, it.value) for it in shown.chart.elements] == [("a", 1), ("b", 2)]
    [table] = sbx.run_code("import pandas; pandas.DataFrame({'a': [1, None]})").results
    assert table.data == {"a": [1, None]} and "<table" in table.html
    for show in ("it.show()", "it.save('a.png')"):
        [shown] = sbx.run_code(f"import PIL.Image; it = PIL.Image.new('L', (1, 1)); {show}").results
        assert shown.png
    typed = sbx.create_code_context(language="ts")
    sbx.run_code("import { EOL } from 'node:os'; const a: number = 2", context=typed)
    assert (sbx.run_code("a + EOL.length", context=typed).text, typed.language) == (
        "3",
        "typescript",
    )
    assert sbx.run_code("let a: = 1", "ts").error.name == "SyntaxError"
    draw = "import numpy; numpy.random.rand()"
    assert sbx.run_code(draw).text != Sandbox.create().run_code(draw).text
    mounted = Sandbox.create(volume_mounts={"/mnt": e2b.Volume.create("kept")})
    assert mounted.run_code(PLOT).results[0].chart.title == "Sales"
    cloche.Template.get("e2b-interpreter.gvisor").delete()
