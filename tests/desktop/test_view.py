"""The live view and the DevTools address, from outside."""

import struct

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from cloche import Sandbox

from ..reaching.visiting import get, origin
from ..support.waiting import eventually, state_of
from .screens import GREEN, MARKS, RED, SITE, SLOW, becomes, paint, place_of, shows

pytestmark = MARKS


def is_in_state(page, state):
    expect(page.locator("body")).to_have_attribute("data-state", state, timeout=SLOW * 1000)


def socket_to(url, path):
    base, query = origin(url).replace("http", "ws"), url.partition("?")[2]
    return connect(f"{base}{path}?{query}", proxy=None, open_timeout=SLOW, max_size=None)


@pytest.mark.always
def test_a_browser_on_the_host_sees_the_screen_change_and_reconnects(desk, shop, viewer):
    paint(shop, RED)
    sockets = []
    viewer.on("websocket", lambda socket: sockets.append(socket))
    viewer.goto(url := shop.desktop.url())
    shows(viewer.screenshot, RED)
    paint(shop, GREEN)
    shows(viewer.screenshot, GREEN)
    assert [each.is_closed() for each in sockets] == [False]
    shop.pause()
    is_in_state(viewer, "asleep")
    assert state_of(shop) == "paused"
    viewer.get_by_role("button", name="Wake it").click()
    is_in_state(viewer, "connected")
    desk.kill_server()
    is_in_state(viewer, "waiting")
    paint(shop, RED)
    shows(viewer.screenshot, RED)
    shop.previews.revoke(url)
    is_in_state(viewer, "ended")


def test_an_interactive_view_takes_mouse_and_keys_inside_another_sites_frame(shop, viewer):
    shop.browser.goto(f"{SITE}/pad", timeout=SLOW)
    with shop.ports.forward(8000) as elsewhere:
        viewer.goto(f"http://127.0.0.1:{elsewhere.port}")
        whole = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0"
        viewer.set_content(f'<iframe style="{whole}" src="{shop.desktop.url(interactive=True)}">')
        is_in_state(viewer.frame_locator("iframe"), "connected")
        viewer.mouse.click(*place_of(shop, "textarea"))
        viewer.keyboard.type("Typed afar", delay=30)
        becomes(shop, "document.querySelector('textarea').value", "Typed afar")


@pytest.mark.parametrize("interactive", [False, True])
def test_the_server_decides_who_may_move_the_pointer(shop, interactive):
    shop.desktop.move(1, 1)
    with socket_to(shop.desktop.url(interactive=interactive), "/screen/rfb") as socket:
        for answer in (b"RFB 003.008\n", b"\x01", b"\x01"):
            socket.recv(SLOW)
            socket.send(answer)
        assert struct.unpack_from(">HH", socket.recv(SLOW)) == (1280, 800)
        socket.send(struct.pack(">BBHH", 5, 0, 300, 200))
        if interactive:
            eventually(lambda: shop.desktop.info().cursor == (300, 200))
        else:
            with pytest.raises(ConnectionClosed):
                socket.recv(SLOW)
            assert shop.desktop.info().cursor == (1, 1)


def test_a_link_opens_only_what_it_was_made_for(desk):
    box = Sandbox.create(template="desktop")
    watching, devtools, app = box.desktop.url(), box.browser.cdp_url(), box.url(9222)
    app = f"{origin(watching)}/?{app.partition('?')[2]}"
    raised = watching.replace("=70001-", "=70002-")
    box.desktop.url(interactive=True)
    wrong = [(watching, "/cdp"), (devtools, "/screen/rfb"), (app, "/cdp"), (raised, "/screen/rfb")]
    for url, path in wrong:
        with pytest.raises(InvalidStatus, match="401"):
            socket_to(url, path)
    for path, status in (("/screen", 401), ("/screen/static/../../../api-key", 404), ("/", 404)):
        assert (
            get(origin(watching) + path, extensions={"target": path.encode()}).status_code == status
        )
    assert [each.port for each in box.previews.list()] == [9222]
    with socket_to(devtools, "/cdp") as socket:
        socket.send('{"id": 1, "method": "Browser.getVersion"}')
        assert "Chrome/" in socket.recv(SLOW)
        box.previews.revoke()
        with pytest.raises(ConnectionClosed):
            socket.recv(SLOW)


def test_the_console_shows_the_screen(shop, desk, viewer):
    paint(shop, RED)
    viewer.goto(desk.cli("console").stdout.strip())
    for name in (shop.id, "Desktop"):
        viewer.get_by_role("link", name=name).click()
    shows(viewer.frame_locator("iframe").locator("canvas").screenshot, RED)
