"""The first program in a cold machine: it takes the agent's source from the channel and runs it.

The host passes this file's text with `python -c`, so that an image need not be rebuilt when the
agent changes. Compiling here and then starting afresh keeps the compiler's heap out of templates.
"""

import json
import marshal
import os
import sys
from importlib._bootstrap_external import MAGIC_NUMBER

FOLDER = "/.cloche/agent"


def _read(count: int) -> bytes:
    data = b""
    while len(data) < count:
        data += os.read(0, count - len(data)) or sys.exit("the channel closed")
    return data


def _boot() -> None:
    for name, source in json.loads(_read(int(_read(10)))).items():
        path = f"{FOLDER}/{name}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if "/scripts/" in name:
            with open(path, "w") as script:
                script.write(source)
            continue
        # As py_compile would, whose imports would leave their names cached in every template.
        with open(path + "c", "wb") as file:
            file.write(MAGIC_NUMBER + bytes(12))
            marshal.dump(compile(source, path, "exec", optimize=2), file)
    sys.path.append(FOLDER)
    name = os.environ.get("CLOCHE_PLATFORM", "gvisor")
    platform = __import__(f"cloche.guest.{name}.platform", fromlist=["prepare"])
    program, python = platform.prepare(sys.argv[1:])
    with open(f"{FOLDER}/python.json", "w") as record:
        json.dump({"argv": [program, *python[1:]]}, record)
    os.execv(program, [*python, f"{FOLDER}/start.pyc", "main", name])


if __name__ == "__main__":
    _boot()
