"""Fuzzes one target, guided by coverage: python -m tests.fuzzing.run NAME [libFuzzer's flags].

It writes to the working folder. In place of flags, a crash's file runs that input again.
"""

import asyncio
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cloche", "h11", "h2", "hpack", "dns", "tarfile"]):
    from .targets import TARGETS


def main(name, *flags):
    work, examples = TARGETS[name]
    Path("corpus").mkdir(exist_ok=True)
    for number, example in enumerate(examples):
        Path("corpus", str(number)).write_bytes(example)
    loop, unseen = asyncio.new_event_loop(), []
    loop.set_exception_handler(lambda _, context: unseen.append(context))

    def one(data):
        loop.run_until_complete(work(data))
        assert not unseen

    is_a_replay = any(Path(each).is_file() for each in flags)
    limits = ["-max_len=16384", "-timeout=30"]
    atheris.Setup([name, *["corpus"] * (not is_a_replay), *limits, *flags], one)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
