"""What run_code() adds to a kernel's own time, and what the template `datascience` saves."""

from __future__ import annotations

from collections.abc import Iterator

from cloche import Sandbox
from cloche.bench.rows import Comparer, Row, extra, timed, until_it_answers

_CALLS, _MOST_MS = 20, 5
_EXPRESSION = "pd.DataFrame({'x': np.arange(4)}).x.sum()"
_IMPORTS = "import matplotlib.pyplot as plt, numpy as np, pandas as pd\n"
# Jupyter's own client, in the sandbox, on the sockets of the kernel that run_code() uses.
_DIRECT = f"""
import glob, sys, time
from jupyter_client import BlockingKernelClient
client = BlockingKernelClient()
client.load_connection_file(glob.glob("/dev/shm/.cloche-*/connection.json")[0])
client.start_channels(hb=False)
client.wait_for_ready(600)
for _ in sys.stdin:
    times = []
    for _ in range({_CALLS}):
        began = time.perf_counter()
        client.execute_interactive("1+1", allow_stdin=False, output_hook=len)
        times.append(time.perf_counter() - began)
    sys.stdout.write(" ".join(map(str, times)) + "\\n")
    sys.stdout.flush()
    sys.stdin.readline()
    while client.iopub_channel.msg_ready():
        client.get_iopub_msg()
"""


def calls(compare: Comparer) -> Iterator[Row]:
    ours, theirs, offset = list[float](), list[float](), 0
    with Sandbox.create() as box:
        box.run_code("1+1", check=True)
        direct = box.start(["python3", "-c", _DIRECT], stdin=True)
        for _ in range(max(compare.samples // 3, 2)):
            direct.write("go\n")
            offset += len(said := next(direct.output(offset)).data)
            theirs += map(float, said.split())
            ours += [timed(lambda: box.run_code("1+1", check=True)) for _ in range(_CALLS)]
            direct.write("forget what was published meanwhile\n")
    yield extra("run_code 1+1", ours, "a direct call to its kernel", theirs, _MOST_MS)


def starts(compare: Comparer) -> Iterator[Row]:
    yield compare(
        "create + pandas, template datascience",
        lambda: until_it_answers(
            lambda: Sandbox.create(template="datascience"),
            lambda box: box.run_code(_EXPRESSION, check=True),
        ),
        "a cold kernel and import",
        lambda: until_it_answers(
            lambda: Sandbox.create("datascience"),
            lambda box: box.run_code(_IMPORTS + _EXPRESSION, check=True),
        ),
        0.2,
    )
