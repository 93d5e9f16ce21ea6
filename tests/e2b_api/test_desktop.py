import contextlib
import os

import pytest
from e2b_desktop import CommandExitException, Sandbox

from ..support.browsers import launched
from ..support.methods import Spy, tour_in_node
from ..support.waiting import eventually
from .test_tours import TOURS

pytestmark = [pytest.mark.slow, pytest.mark.whole_runs_only, pytest.mark.timeout(1800)]


@pytest.fixture(autouse=True)
def _the_image(door, shared):
    shared.cli("image", "pull", "e2b-desktop", timeout=1500)


def window_of(desk, name):
    def search():
        with contextlib.suppress(CommandExitException):
            return desk.get_application_windows(name)[-1]

    return eventually(search, 120)


def test_python(monkeypatch):
    spy = Spy(monkeypatch, {"Sandbox": Sandbox}, False)
    desk = Sandbox.create(resolution=(800, 600))
    of_the_stream = Spy(monkeypatch, {"stream": type(desk.stream)})
    assert desk.get_screen_size() == (800, 600) and desk.screenshot()[1:4] == b"PNG"
    desk.drag((500, 300), (600, 400))
    assert desk.get_cursor_position() == (600, 400)
    for act in (desk.double_click, desk.middle_click, desk.scroll, desk.right_click):
        act()
    desk.press("escape")
    desk.left_click(700, 200)

    desk.files.write("a.txt", "")
    desk.launch("org.xfce.mousepad", "a.txt")
    editor = window_of(desk, "mousepad")
    desk.wait(1000)
    assert desk.get_current_window_id() == editor and "a.txt" in desk.get_window_title(editor)
    desk.write("typed")
    desk.press(["ctrl", "s"])
    eventually(lambda: desk.files.read("a.txt") == "typed")
    desk.open("/tmp")
    window_of(desk, "thunar")
    desk.launch("google-chrome")
    window_of(desk, "chromium")

    desk.stream.start(require_auth=True)
    with launched() as chromium:
        page = chromium.new_page(ignore_https_errors=True)
        page.goto(desk.stream.get_url(auth_key=desk.stream.get_auth_key()))
        page.wait_for_selector("html.noVNC_connected canvas[width='800']")
    desk.stream.stop()
    spy.check("E2B")
    of_the_stream.check("E2B")


def test_node():
    tour_in_node("E2B", "e2b-node", TOURS / "desktop.mjs", os.environ)
