"""TypeScript for the code interpreter: the sandbox's own esbuild makes JavaScript of it."""

from __future__ import annotations

import secrets
from collections.abc import AsyncIterator

from cloche.api.native.code import MAX_CODE
from cloche.errors import LimitError, UnsupportedError
from cloche.host.executions import CodeError
from cloche.host.sandbox import Sandbox

# An import that this piece of code does not use may be for the next.
_STRIP = """trap 'rm -f "$0"' EXIT
esbuild --loader=ts --tsconfig-raw='{"compilerOptions": {"verbatimModuleSyntax": true}}' < "$0"
"""
_STDOUT, _NOT_FOUND, _PATIENCE = 1, 127, 60


async def without_types(box: Sandbox, code: str) -> str | CodeError:
    path, made, said = f"/dev/shm/.cloche-{secrets.token_hex(8)}", bytearray(), bytearray()

    async def source() -> AsyncIterator[bytes]:
        yield code.encode(errors="surrogateescape")

    async def keep(stream: int, data: bytes) -> None:
        (made if stream == _STDOUT else said).extend(data)
        if len(made) + len(said) > 2 * MAX_CODE:
            raise LimitError(f"the code is over {2 * MAX_CODE >> 20} MiB as JavaScript")

    await box.files("root").write(path, source(), 0o600, None)
    how = {"user": "root", "env": box.env(), "timeout": _PATIENCE}
    status = (await box.guest.run(["sh", "-c", _STRIP, path], keep, **how)).exit_code
    if status == _NOT_FOUND:
        raise UnsupportedError("TypeScript needs esbuild", "code-interpreter-v1 has it.")
    if not status:
        return made.decode(errors="replace")
    words = said.decode(errors="replace").strip()
    return CodeError(name="SyntaxError", value=words.partition("\n")[0], traceback=words)
