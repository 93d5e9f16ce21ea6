"""The mouse, the keyboard, windows and pictures."""

import json

import pytest

import cloche
from cloche import InvalidArgumentError, Sandbox

from ..support.waiting import eventually
from .screens import GREEN, MARKS, RED, SITE, SLOW, becomes, image, paint, place_of, shows

pytestmark = MARKS
TYPED = "document.querySelector('textarea').value"
ASCII = "".join(map(chr, range(32, 127)))
WORLD = "ÀéîõßÆ€ Привет مرحبا שלום नमस्ते 日本語 한국어 e\u0301 😀👍🏽 " + "".join(
    map(chr, range(0x4E00, 0x4E60))
)


@pytest.fixture
def pad(shop):
    shop.browser.goto(f"{SITE}/pad", timeout=SLOW)
    shop.desktop.click(*place_of(shop, "textarea"))
    becomes(shop, "seen.length", 2)
    shop.browser.evaluate("seen = []")
    return shop


def test_any_text_is_typed_exactly(pad):
    pad.desktop.type(f"{ASCII}\r\n{WORLD}")
    becomes(pad, TYPED, f"{ASCII}\n{WORLD}")
    pad.desktop.press("CTRL+A Delete Caps_Lock")
    pad.desktop.type("Aa é")
    pad.desktop.press("caps_lock")
    pad.desktop.press("KP_7 shift+1 +")
    pad.desktop.press("x", repeat=3)
    pad.desktop.press("BackSpace")
    becomes(pad, TYPED, "Aa é7!+xx")


def test_the_mouse_clicks_drags_and_scrolls(pad):
    desktop = pad.desktop
    desktop.move(700, 500)
    becomes(pad, "pointer", [700, 500])
    assert desktop.info().cursor == (700, 500)
    desktop.click(count=2)
    desktop.click(button="right")
    desktop.click(keys="shift")
    downs = "seen.filter(([kind]) => /down|dbl/.test(kind)).map((it) => it.join(' '))"
    plain = ["mousedown 0 false"] * 2 + ["dblclick 0 false", "mousedown 2 false"]
    becomes(pad, downs, [*plain, "keydown Shift true", "mousedown 0 true"])
    desktop.scroll("down", 2)
    desktop.scroll("right", 1)
    becomes(pad, "[scrollX, scrollY]", [120, 240])
    desktop.click(800, 600)
    desktop.drag(place_of(pad, "#card"), place_of(pad, "#bin"))
    becomes(pad, "bin.textContent", "Full")


def test_both_makers_actions_are_carried_out_in_a_scaled_screenshots_terms(pad):
    act, (x, y) = pad.desktop.act, place_of(pad, "textarea")
    seen = act({"action": "left_click", "coordinate": [x // 2, y // 2]}, scale=0.5)
    assert (image(seen.screenshot).size, seen.cursor) == ((640, 400), (x // 2, y // 2))
    act({"type": "tool_use", "name": "type", "input": {"text": "one "}, "toolset_name": "computer"})
    act({"type": "tool_use", "name": "computer", "input": {"action": "key", "text": "Return"}})
    typing = [{"type": "type", "text": "two"}, {"type": "keypress", "keys": ["SHIFT", "A"]}]
    after = act({"type": "computer_call", "actions": typing}, format="jpeg")
    becomes(pad, TYPED, "one \ntwoA")
    assert after.data_url.startswith("data:image/jpeg;base64,/9j/")
    act({"type": "scroll", "x": 900, "y": 500, "scroll_x": 0, "scroll_y": 240})
    becomes(pad, "scrollY", 240)
    zoomed = act({"action": "zoom", "region": [0, 0, 160, 50]}, scale=0.5)
    assert (zoomed.width, zoomed.height) == (640, 200)


def test_a_wrong_point_or_key_says_what_to_use_and_does_nothing(pad):
    desktop = pad.desktop
    with pytest.raises(InvalidArgumentError, match=r"\(1280, 5\) is off .* 0 to 1279.* 0 to 799"):
        desktop.act([{"type": "type", "text": "no"}, {"type": "move", "x": 1280, "y": 5}])
    with pytest.raises(InvalidArgumentError, match="640x400"):
        desktop.act({"action": "left_click", "coordinate": [-1, 0]}, scale=0.5)
    with pytest.raises(InvalidArgumentError, match=r"no key named 'entr'.*Is it enter\?"):
        desktop.press("a ctrl+entr")
    with pytest.raises(InvalidArgumentError, match="off the screen"):
        desktop.screenshot((1200, 0, 100, 10))
    with pytest.raises(InvalidArgumentError, match="both x and y"):
        desktop.click(5)
    assert pad.browser.evaluate("seen") == []


def test_screenshots_are_cut_scaled_and_follow_the_resolution(shop):
    paint(shop, RED)
    shows(shop.desktop.screenshot, RED)
    part = image(shop.desktop.screenshot((100, 200, 300, 100), scale=0.5))
    assert (part.format, part.getcolors()) == ("PNG", [(150 * 50, RED)])
    assert image(shop.desktop.screenshot(format="JPG", quality=30)).format == "JPEG"
    for size in ((1921, 1081), (800, 600)):
        shop.desktop.set_resolution(*size)
        assert image(shop.desktop.screenshot()).size == size
        becomes(shop, "innerWidth", size[0])


def test_programs_are_launched_focused_and_share_the_clipboard(shop):
    desktop, (browser,) = shop.desktop, shop.desktop.windows()
    assert desktop.clipboard() == ""
    editor = desktop.launch("mousepad note.txt", wait=SLOW)
    desktop.focus(editor.window)
    desktop.set_clipboard("pasted ✓\n")
    desktop.press("ctrl+v")
    eventually(lambda: desktop.windows()[0].title.startswith("*"), SLOW)
    desktop.type(WORLD)
    desktop.press("ctrl+a ctrl+c")
    eventually(lambda: desktop.clipboard() == f"pasted ✓\n{WORLD}", SLOW)
    desktop.focus(browser)
    assert [(it.id, it.focused) for it in desktop.windows()] == [
        (browser.id, True),
        (editor.window.id, False),
    ]
    shop.process(editor.process_id).kill()
    desktop.focus(desktop.launch("st", wait=SLOW).window)
    desktop.type("echo 日本 > said\n")
    eventually(lambda: shop.run("cat said").stdout == "日本\n", SLOW)
    with pytest.raises(cloche.ProgramNotFoundError, match="firefox: command not found"):
        desktop.launch("firefox")
    with pytest.raises(cloche.NotFoundError, match="no window 5"):
        desktop.focus(5)


@pytest.mark.parametrize("name", ["a b.mp4", "films/one.webm"])
def test_a_recording_shows_what_the_screen_showed(shop, name):
    def frame(*limit):
        words = ["ffmpeg", "-i", made.path, "-fps_mode", "passthrough", "-update", "1", "-y"]
        shop.run([*words, *limit, "/tmp/frame.png"], check=True)
        return shop.files.read("/tmp/frame.png")

    paint(shop, RED)
    shows(shop.desktop.screenshot, RED)
    shop.desktop.start_recording(name, fps=5)
    with pytest.raises(cloche.WrongStateError, match="being recorded"):
        shop.desktop.set_resolution(800, 600)
    paint(shop, GREEN)
    shows(shop.desktop.screenshot, GREEN)
    shop.pause()
    shop.desktop.act({"action": "wait", "duration": 3})
    made = shop.desktop.stop_recording()
    assert (made.path, made.size) == (f"/home/user/{name}", shop.files.stat(name).size)
    shows(lambda: frame("-frames:v", "1"), RED)
    shows(frame, GREEN)
    about = shop.run(["ffprobe", "-of", "json", "-show_streams", made.path]).stdout
    assert json.loads(about)["streams"][0]["width"] == 1280
    with pytest.raises(cloche.FileError, match="exists"):
        shop.desktop.start_recording(name)


def test_the_image_starts_its_screen_at_first_use(desk):
    box = Sandbox.create("desktop", memory_mib=1024)
    assert box.run("pgrep Xtigervnc").exit_code == 1
    assert [each.app for each in box.desktop.windows()] == ["Chromium-browser"]
    assert box.run("xdotool getdisplaygeometry").stdout == "1280 800\n"


def test_a_program_made_with_glib_can_start_another(pad):
    spawn = "g_spawn_command_line_sync(b'true', None, None, None, None)"
    check = f"import ctypes; assert ctypes.CDLL('libglib-2.0.so.0').{spawn}"
    pad.run(["python3", "-c", check], check=True)
