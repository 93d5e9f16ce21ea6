"""Waiting on a condition, with a deadline."""

import time


def eventually(condition, deadline=30):
    """Returns the condition's first true value."""
    give_up = time.monotonic() + deadline
    while not (value := condition()):
        assert time.monotonic() < give_up, f"still false after {deadline} s"
        time.sleep(0.02)
    return value


def read_until(process, text):
    """The command's output, as far as the chunk that completes this text."""
    seen = b""
    for chunk in process.output():
        if text in (seen := seen + chunk.data):
            return seen
    raise AssertionError(f"the command ended without saying {text!r}: {seen!r}")


def state_of(box):
    box.refresh()
    return box.state
