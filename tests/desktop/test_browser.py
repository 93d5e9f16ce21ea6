"""Pages, through box.browser."""

import pytest

from cloche import (
    ElementNotFoundError,
    InvalidArgumentError,
    LimitError,
    PageError,
    Sandbox,
    Secret,
)

from ..network.outside.site import KEY
from ..network.world import World
from ..support.waiting import eventually
from .screens import MARKS, SITE, SLOW, image

pytestmark = MARKS


@pytest.fixture
def form(shop):
    tab = shop.browser.goto("localhost:8000/form", timeout=SLOW)
    assert (tab.url, tab.title, tab.status) == (f"{SITE}/form", "Form", 200)
    return shop.browser


def test_a_page_is_read_clicked_and_filled(form):
    assert form.text().startswith("Order\nTea")
    tree = form.accessibility_tree()
    assert "  button 'Never' disabled [ref=" in str(tree)
    form.fill(tree.find("combobox", "size")[0], "Large")
    form.fill("text=Note", "nëw </b>")
    form.fill("[type=date]", "2030-01-02")
    form.fill("#rich", "")
    for target in ("text=gift", tree.find("button", "Inner")[0], "text=Far down"):
        form.click(target)
    values = "[...document.querySelectorAll('select, input')].map((it) => it.checked || it.value)"
    assert form.evaluate(values) == ["l", True, "2030-01-02", "nëw </b>"]
    assert form.evaluate("[rich.textContent, framed, far]") == ["", 1, 1]
    assert image(form.screenshot(scale=0.5)).width == 640
    assert image(form.screenshot(full_page=True, format="jpeg")).height > 2000
    assert form.click("text=Slow").title == "Slow"
    assert form.text() == "Arrived"
    with pytest.raises(ElementNotFoundError, match="tree again"):
        form.click(tree.find("button", "Ask")[0])


def test_what_cannot_be_done_to_a_page_is_explained(form):
    for selector, why in (("#none", "nothing matches"), ("text=Never", "disabled")):
        with pytest.raises(ElementNotFoundError, match=why):
            form.click(selector, timeout=5)
    with pytest.raises(ElementNotFoundError, match="its options are Small, Large"):
        form.fill("select", "Huge", timeout=5)
    with pytest.raises(InvalidArgumentError, match="not a selector"):
        form.click("')];alert(1)//")
    with pytest.raises(PageError, match="ReferenceError"):
        form.evaluate("nothing")
    with pytest.raises(PageError, match="not done in 2 s"):
        form.evaluate("for (;;);", timeout=2)
    with pytest.raises(PageError, match="ERR_CONNECTION_REFUSED"):
        form.goto("localhost:8001", timeout=SLOW)
    with pytest.raises(LimitError, match="400,000 values"):
        form.evaluate("Array(500000).fill(0)", timeout=SLOW)
    assert form.goto(f"{SITE}/inert", timeout=SLOW).title == "Inert"
    assert form.goto(f"{SITE}/nowhere", timeout=SLOW).status == 404
    with pytest.raises(PageError, match=r"ERR_NAME_NOT_RESOLVED.*cloche net explain"):
        form.goto("https://elsewhere.test", timeout=SLOW)


def test_dialogs_tabs_the_console_and_downloads(shop, form):
    assert form.click("text=Ask").dialog == "Sure?"
    with pytest.raises(PageError, match="shows a dialog"):
        form.text()
    assert (form.answer_dialog(False).dialog, form.evaluate("answer")) == (None, False)
    said = {(each.level, each.text.splitlines()[0]) for each in form.console()}
    assert {("warning", "careful 3 {a: 1} [null]"), ("error", "Uncaught Error: broken")} < said
    assert form.console(after=form.console()[-1].id) == []
    form.click("text=Report")
    assert shop.files.read(form.wait_for_download("report.csv").path) == b"a,b\n"
    assert form.goto(f"{SITE}/report").title == "Form"
    assert form.wait_for_download("report.csv").name == "report (1).csv"
    assert form.click("text=Other").title == "Log in"
    assert [each.title for each in form.tabs()] == ["Log in", "Form"]
    assert form.goto(f"{SITE}/pad", new_tab=True).title == "Pad"
    shop.desktop.press("ctrl+1")
    eventually(lambda: form.evaluate("document.title") == "Form", SLOW)
    form.focus(pad := next(each for each in form.tabs() if each.title == "Pad"))
    assert form.evaluate("document.title") == "Pad"
    form.close_tab(pad)
    assert len(form.tabs()) == 2


def test_chromium_obeys_the_policy_and_trusts_the_broker(with_the_image, tmp_path, monkeypatch):
    with World(tmp_path) as world:
        (home := world.installation(tmp_path / "home")).borrow_images(with_the_image)
        with home.in_use(monkeypatch), world.serving(home):
            Secret.set("KEY", KEY, host="api.test")
            box = Sandbox.create("desktop", network={"allow": ["api.test"]}, secrets=["KEY"])
            assert box.browser.goto("api.test/guarded").status == 401
            headers = {"authorization": f"Bearer {box.run('echo -n $KEY').stdout}"}
            asking = f"fetch('/guarded', {{headers: {headers}}}).then((it) => it.status)"
            assert box.browser.evaluate(asking) == 200
            assert box.browser.goto("other.test").status == 403
            assert "no rule allows other.test" in box.browser.text()
            assert {each.host for each in box.network.log()} == {"api.test", "other.test"}
