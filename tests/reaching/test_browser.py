"""Debian's Chromium, headless."""

import json

import pytest
from playwright.sync_api import Error, expect

from cloche import Sandbox

from ..support.browsers import launched
from ..support.waiting import eventually, state_of
from .visiting import PORT, origin, start_app

pytestmark = pytest.mark.slow
SLOW = 300
VITE = {
    "index.html": '<h1></h1><script type="module" src="/main.js"></script>',
    "word.js": "export default 'first'",
    "main.js": """
        import word from './word.js'
        const show = text => document.querySelector('h1').textContent = text
        show(word)
        import.meta.hot.accept('./word.js', module => show(module.default))
    """,
    "vite.config.mjs": """
        const born = crypto.randomUUID()
        const configureServer = it => void it.middlewares.use('/born', (_, out) => out.end(born))
        export default {plugins: [{name: 'born', configureServer}]}
    """,
}


@pytest.fixture(scope="module")
def _chromium():
    with launched() as chromium:
        yield chromium


@pytest.fixture
def browser(_chromium):
    with _chromium.new_context() as context:
        context.set_default_timeout(SLOW * 1000)
        yield context


def shows(page, text):
    expect(page.locator("h1")).to_have_text(text, timeout=SLOW * 1000)


@pytest.mark.timeout(1800)
def test_a_vite_app_reloads_hot_and_comes_back_from_sleep(engine, browser):
    with Sandbox.create(engine="gvisor") as builder:
        builder.run(
            "npm install --no-audit --no-fund vite@7.1.12 && tar cf /tmp/app node_modules",
            check=True,
        )
        box = Sandbox.create(network="none")
        box.run(["tar", "x"], stdin=builder.files.read("/tmp/app"), check=True)
    for name, text in VITE.items():
        box.files.write(name, text)
    page = browser.new_page()
    page.goto(url := box.url(5173))
    shows(page, "Nothing is listening on port 5173 yet")
    with page.expect_console_message(lambda message: "[vite] connected" in message.text):
        server = box.start("exec node_modules/.bin/vite --host 127.0.0.1")
    shows(page, "first")
    assert (page.url, page.evaluate("document.cookie")) == (origin(url) + "/", "")
    ask = "fetch('/born').then(answer => answer.text())"
    born = page.evaluate(f"window.unreloaded = true, {ask}")
    box.files.write("word.js", "export default 'second'")
    shows(page, "second")
    assert page.evaluate("window.unreloaded")

    def slept():
        return ("paused", "idle") in [(each.state, each.reason) for each in box.events()]

    box.update(idle_timeout=2)
    eventually(slept, SLOW)
    page.goto("about:blank")
    eventually(lambda: state_of(box) == "paused", SLOW)
    box.update(idle_timeout=600)
    with page.expect_console_message(lambda message: "[vite] connected" in message.text):
        page.go_back()
        page.reload()
    shows(page, "second")
    assert (page.evaluate(ask), box.process(server.id).state) == (born, "running")
    box.files.write("word.js", "export default 'third'")
    shows(page, "third")


def test_one_preview_can_use_neither_anothers_cookies_nor_the_api(shared, browser):
    for box in (victim := Sandbox.create(), hostile := Sandbox.create()):
        start_app(box)
    api, page = json.loads(shared.cli("env", "--json").stdout)["CLOCHE_URL"], browser.new_page()
    page.goto(url := victim.url(PORT, path="/with?Set_Cookie=own=1;Domain=localhost&text=a"))
    theirs = origin(url)
    page.goto(hostile.url(PORT))
    victim.pause()
    assert "own=1" not in page.content() + page.evaluate("document.cookie")
    fetch = "([url, options]) => fetch(url, options).then(it => it.type, () => 'refused')"
    socket = """([url, offers]) => new Promise(done => Object.assign(
        new WebSocket(url.replace('http', 'ws'), offers),
        {onopen: () => done('open'), onerror: () => done('refused')}))"""
    blind = {"credentials": "include", "mode": "no-cors", "method": "POST"}
    for target in (theirs, f"{api}/v1/sandboxes"):
        assert page.evaluate(fetch, [target, {"credentials": "include"}]) == "refused"
        page.evaluate(fetch, [target, blind])
    tunnel = f"{api}/v1/sandboxes/{victim.id}/ports/{PORT}/tunnel"
    for target in (f"{theirs}/socket", tunnel):
        assert page.evaluate(socket, [target, []]) == "refused"
    assert (state_of(victim), len(Sandbox.list())) == ("paused", 2)
    key = shared.home.api_key.read_text().strip()
    offer = page.evaluate("key => btoa(key).replaceAll('=', '')", key)
    assert page.evaluate(socket, [tunnel, ["cloche", f"cloche.key.{offer}"]]) == "open"
    with hostile.ports.forward(PORT) as raw, pytest.raises(Error, match="RESET"):
        browser.new_page().goto(f"{theirs.rpartition(':')[0]}:{raw.port}/{'x' * 50_000}")
    assert dict(page.goto(theirs).json()["headers"])["Cookie"] == "own=1"


def test_a_private_preview_can_be_framed_by_the_page_that_has_its_link(shared, browser):
    start_app(box := Sandbox.create())
    with box.ports.forward(PORT) as elsewhere:
        (page := browser.new_page()).goto(f"http://127.0.0.1:{elsewhere.port}/with?text=a")
        page.set_content(f'<iframe src="{box.url(PORT, path="/with?text=framed")}"></iframe>')
        expect(page.frame_locator("iframe").locator("body")).to_have_text("framed")


def test_a_private_preview_has_service_workers_only_if_asked(shared, browser):
    start_app(box := Sandbox.create())
    (page := browser.new_page()).goto(box.url(PORT))
    register = "navigator.serviceWorker.register('/with?Content_Type=text/javascript')"
    with pytest.raises(Error, match="403"):
        page.evaluate(register)
    shared.cli("preview", "set", box.id, str(PORT), "--service-workers")
    assert page.evaluate(f"{register}.then(it => it.scope)") == page.url
