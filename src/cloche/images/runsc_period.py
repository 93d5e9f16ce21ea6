"""Makes Debian's runsc wake less often while it is idle.

Its systrap platform wakes every 400 microseconds to choose between spinning and sleeping, even when
no guest code runs. A few dozen waiting sandboxes then take a whole core. gVisor mended that in 2026
(pull request 13470). The older build has no option for it, and its makers support no build with
Go's own tools. So the period is lengthened in a copy of the program. systrap counts in these
periods how long it refrains from spinning after that has failed, so that takes longer too.
"""

from __future__ import annotations

import re
import struct

_SHORT, _LONG = (struct.pack("<I", nanoseconds) for nanoseconds in (400_000, 50_000_000))
# The start of controlFastPath on x86-64: it doubles a number, stores it, and calls time.Sleep.
_BEFORE, _AFTER = rb"\x48\xd1\xe1\x89\x0d....\xb8", rb"\xe8"
_PERIOD = re.compile(b"%b(%b)%b" % (_BEFORE, re.escape(_SHORT), _AFTER), re.DOTALL)


def lengthened(program: bytes) -> bytes | None:
    """None for a build that does not have exactly one such place."""
    places = [found.span(1) for found in _PERIOD.finditer(program)]
    return program[: places[0][0]] + _LONG + program[places[0][1] :] if len(places) == 1 else None
