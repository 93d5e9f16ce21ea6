"""A browser that is logged in, across forks, stops and crashes."""

import contextlib

import pytest
from playwright.sync_api import expect, sync_playwright

from cloche import DesktopFailedError, DesktopRestartedError, PageError, Sandbox

from ..support.waiting import eventually
from .screens import MARKS, PASSWORD, SITE, SLOW, becomes, log_in, place_of, serve_site

pytestmark = MARKS
RANDOM = "crypto.randomUUID()"


@contextlib.contextmanager
def page_of(playwright, box):
    browser = playwright.chromium.connect_over_cdp(box.browser.cdp_url(), timeout=SLOW * 1000)
    (page,) = browser.contexts[0].pages
    page.set_default_timeout(SLOW * 1000)
    yield page
    browser.close()


@pytest.mark.always
def test_a_browser_that_was_logged_in_by_hand_forks_into_independent_ones(shop):
    shop.desktop.click(640, 62)
    shop.desktop.type("localhost:8000\n")
    eventually(lambda: shop.desktop.windows()[0].title.startswith("Log in"), SLOW)
    shop.desktop.click(*place_of(shop, "#name"))
    shop.desktop.type(f"Zoë\t{PASSWORD}")
    shop.desktop.click(*place_of(shop, "button"))
    eventually(lambda: shop.desktop.windows()[0].title.startswith("Shop"), SLOW)
    shop.desktop.click(*place_of(shop, "textarea"))
    shop.desktop.type("unsent")
    with sync_playwright() as playwright:
        with page_of(playwright, shop) as page:
            expect(page.locator("h1")).to_have_text("Hello, Zoë")
            page.get_by_role("button", name="Add").click()
        children = shop.fork(3)
        assert len({box.browser.evaluate(RANDOM, timeout=SLOW) for box in (shop, *children)}) == 4
        for count, child in enumerate(children, 1):
            child.desktop.click(*place_of(child, "button"), count=count)
        for basket, box in enumerate((shop, *children), 1):
            with page_of(playwright, box) as page:
                expect(page.locator("output")).to_have_text(str(basket), timeout=SLOW * 1000)
                expect(page.locator("textarea")).to_have_value("unsent")
    assert children[0].browser.click("text=Log out", timeout=SLOW).title == "Log in"
    for box in (shop, *children[1:]):
        assert box.browser.goto(SITE, timeout=SLOW).title == "Shop"


def test_sandboxes_of_one_template_draw_their_own_random_numbers(engine, desk):
    draws = []
    for _ in range(2):
        with Sandbox.create("browser") as box:
            (window,) = box.desktop.windows()
            assert (box.template.partition(".")[0], window.width, window.height) == (
                "browser",
                1280,
                800,
            )
            box.browser.goto("/etc/hostname", timeout=SLOW)
            draws += box.browser.evaluate(f"[Math.random(), {RANDOM}]")
    assert len(set(draws)) == 4


@pytest.mark.parametrize("how", ["stop", "pause, then stop", "snapshot of files"])
def test_the_profile_lasts_without_the_memory(shop, how):
    shop.browser.goto(f"{SITE}/pad", timeout=SLOW)
    shop.browser.evaluate("localStorage.kept = 'stored'; document.cookie = 'kept=baked'")
    if how == "snapshot of files":
        shop = Sandbox.create(snapshot=shop.snapshot(memory=False))
    else:
        shop.pause() if how != "stop" else None
        shop.stop()
    serve_site(shop)
    tabs = [each.url for each in shop.browser.tabs()]
    shop.browser.goto(SITE, timeout=SLOW)
    assert shop.browser.evaluate("document.cookie") == "kept=baked"
    if how != "pause, then stop":
        assert (tabs, shop.browser.evaluate("localStorage.kept")) == ([f"{SITE}/pad"], "stored")
    assert shop.desktop.info().crashes == []


def test_a_crash_is_told_once_and_mended(shop):
    log_in(shop, "Ada")
    shop.pause()
    shop.run("kill -SEGV $(pgrep -o -f lib/chromium/chromium)", check=True)
    eventually(lambda: not shop.run("pgrep -f type=renderer").stdout or None, SLOW)
    with pytest.raises(DesktopRestartedError, match="Chromium ended and was started again"):
        shop.browser.text()
    assert shop.browser.goto(SITE, timeout=SLOW).title == "Shop"

    shop.desktop.set_resolution(1000, 700)
    shop.run("pkill -9 Xtigervnc", check=True)
    with pytest.raises(DesktopRestartedError, match=r"the X server ended .* signal 9"):
        shop.desktop.click(1, 1)
    info = shop.desktop.info()
    assert (info.width, [each.part for each in info.crashes]) == (1000, ["browser", "screen"])
    assert shop.browser.goto(SITE, timeout=SLOW).title == "Shop"

    shop.run("pkill -9 -f type=[r]enderer")
    with pytest.raises(PageError, match="crashed"):
        shop.browser.evaluate("new Promise(() => {})")
    assert shop.browser.goto(SITE, timeout=SLOW).title == "Shop"

    shop.run("pkill -9 -x cloche-desktop", check=True)
    eventually(lambda: all(each.state != "running" for each in shop.processes()[:1]))
    shop.desktop.url()
    with pytest.raises(DesktopRestartedError, match="the desktop ended"):
        shop.desktop.screenshot()
    assert shop.browser.goto(SITE, timeout=SLOW).title == "Shop"


def test_a_desktop_that_is_stuck_or_has_lost_its_socket_holds_no_call_for_ever(desk):
    box = Sandbox.create(template="browser")
    box.run("pkill -STOP -x cloche-desktop", check=True)
    with pytest.raises(DesktopFailedError, match="said nothing for 60 s"):
        box.browser.text()
    box.run("pkill -CONT -x cloche-desktop", check=True)
    assert box.desktop.act({"action": "wait", "duration": 62}).width == 1280
    box.run("rm -r /dev/shm/.cloche-desktop", check=True)
    assert [each.part for each in box.desktop.info().crashes] == ["screen"]


def test_a_browser_whose_window_was_closed_opens_another(shop):
    shop.desktop.close_window(shop.desktop.windows()[0])
    eventually(lambda: shop.browser.tabs() == [] == shop.desktop.windows(), SLOW)
    assert shop.desktop.launch(["chromium", f"{SITE}/pad"], wait=SLOW).window
    becomes(shop, "document.title", "Pad")
    shop.browser.close_tab(shop.browser.tabs()[0])
    assert shop.browser.goto(SITE, timeout=SLOW).title == "Log in"
    assert shop.desktop.info().crashes == []
    shop.browser.evaluate("document.cookie = 'kept=baked; max-age=9999'")
    shop.browser.close_tab(shop.browser.tabs()[0])
    shop.stop()
    serve_site(shop)
    shop.browser.goto(SITE, timeout=SLOW)
    assert shop.browser.evaluate("document.cookie") == "kept=baked"
