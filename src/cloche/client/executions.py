"""Gathers the events of one piece of code, for both forms of the SDK."""

from __future__ import annotations

from cloche.client.messages import Json
from cloche.errors import CommandFailedError
from cloche.executions import CodeError, Display, Execution, Output
from cloche.results import from_json


class Gatherer:
    def __init__(self) -> None:
        self.start: Json = {}
        self.count = 0
        self._end: Json = {}
        self._output: dict[str, list[bytes]] = {"stdout": [], "stderr": []}
        self._results: list[Display] = []
        self._truncated = False

    @property
    def has_ended(self) -> bool:
        return bool(self._end)

    def add(self, event: Json) -> Output | Display | None:
        self.count += 1
        if event["type"] == "output":
            output = Output(stream=event["stream"], data=_as_bytes(event["text"]))
            self._output[output.stream].append(output.data)
            return output
        if event["type"] == "result":
            self._results.append(from_json(Display, event))
            return self._results[-1]
        self._truncated |= event["type"] == "cut"
        self.start = event if event["type"] == "start" else self.start
        self._end = event if event["type"] == "end" else self._end
        return None

    def execution(self) -> Execution:
        error = self._end["error"] and from_json(CodeError, self._end["error"])
        own = {"error": error, "results": self._results, "truncated": self._truncated}
        output = {f"{name}_bytes": b"".join(pieces) for name, pieces in self._output.items()}
        return from_json(Execution, self.start | self._end | own | output)


def _as_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeError:
        return text.encode(errors="replace")


def checked(execution: Execution) -> Execution:
    if error := execution.error:
        failure = CommandFailedError(f"{error.name}: {error.value}"[:1000], _HINT)
    elif execution.exit_code:
        said = execution.stderr[-1000:].strip()
        ending = f"the command ended with code {execution.exit_code}"
        failure = CommandFailedError(f"{ending}: {said}" if said else ending, _HINT)
    else:
        return execution
    failure.execution = execution
    raise failure


_HINT = "The error's `execution` holds the output, and any traceback."
