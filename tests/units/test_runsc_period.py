"""The one number that Cloche changes in runsc."""

import struct

import pytest

from cloche.images import runsc_period


def sleeping(nanoseconds):
    return bytes.fromhex("48d1e1 890d e60b0a01 b8") + struct.pack("<I", nanoseconds) + b"\xe8"


def test_only_the_period_changes():
    same_number = b"\xb8" + struct.pack("<I", 400_000) + b"\xe8"
    program = runsc_period.lengthened(same_number + sleeping(400_000) + b"the rest")
    assert program == same_number + sleeping(50_000_000) + b"the rest"


@pytest.mark.parametrize("code", [b"", sleeping(200_000), 2 * sleeping(400_000)])
def test_a_build_that_is_not_known_is_left_alone(code):
    assert runsc_period.lengthened(code) is None
