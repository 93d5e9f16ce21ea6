"""Looking at screens and pages."""

import contextlib
import io
from pathlib import Path

import pytest
from PIL import Image

from ..support.waiting import eventually

SLOW, SITE, PASSWORD = 300, "http://localhost:8000", "pä$$ 密码!"
RED, GREEN = (255, 0, 0), (0, 255, 0)
MARKS = [pytest.mark.slow, pytest.mark.unsampled, pytest.mark.timeout(3600)]
_PLACE = """{
    const box = document.querySelector(%r).getBoundingClientRect();
    [box.x + box.width / 2 + screenX, box.y + box.height / 2 + screenY + outerHeight - innerHeight]
}"""


def serve_site(box):
    box.files.upload(Path(__file__).with_name("guest_site.py"), "/tmp/guest_site.py")
    box.start(["python3", "/tmp/guest_site.py"])
    box.wait_for_port(8000, SLOW)


def image(data):
    return Image.open(io.BytesIO(data))


def place_of(box, selector):
    """An element's middle, on the screen."""
    return [round(each) for each in box.browser.evaluate(_PLACE % selector)]


def becomes(box, script, wanted):
    """Mouse and keyboard do not wait for a page to react."""
    with contextlib.suppress(AssertionError):
        eventually(lambda: box.browser.evaluate(script) == wanted, 60)
    assert box.browser.evaluate(script) == wanted


def paint(box, colour):
    box.browser.goto(f"data:text/html,<body style='background: rgb{colour}'>", timeout=SLOW)


def shows(take_picture, colour):
    """Until the picture has about that colour, away from the pointer."""

    def has_it():
        seen = image(take_picture()).convert("RGB")
        spot = seen.getpixel((seen.width // 3, seen.height // 3))
        return max(abs(a - b) for a, b in zip(spot, colour, strict=True)) < 30

    eventually(has_it, SLOW)


def log_in(box, name):
    box.browser.goto(SITE, timeout=SLOW)
    box.browser.fill("text=Name", name)
    box.browser.fill("[type=password]", PASSWORD, submit=True, timeout=SLOW)
