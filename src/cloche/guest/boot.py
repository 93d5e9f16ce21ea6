"""The first program in a cold machine: it takes the agent's source from the channel and runs it.

The host passes this file's text with `python -c`, so that an image need not be rebuilt when the
agent changes. Compiling here and then starting afresh keeps the compiler's heap out of templates.
"""

import json
import os
import py_compile
import sys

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
        with open(path, "w") as file:
            file.write(source)
        py_compile.compile(path, cfile=path + "c", doraise=True, optimize=2)
        os.unlink(path)
    sys.path.append(FOLDER)
    from cloche.guest import shadow

    python = shadow.lay_out(sys.argv[1:])
    with open(f"{FOLDER}/sudo", "w") as file:
        file.write(f'#!/bin/sh\nexec {" ".join(python)} {FOLDER}/start.pyc sudo_client "$@"\n')
    os.chmod(f"{FOLDER}/sudo", 0o755)
    os.execv(python[0], [*python, f"{FOLDER}/start.pyc", "main"])


if __name__ == "__main__":
    _boot()
