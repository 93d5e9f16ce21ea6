"""The console in a real browser, signed in through a real OpenID provider.

With CONSOLE_PICTURES set to a folder, each page is saved there.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from cloche import Agent, Audit, Key, Sandbox, Secret, Snapshot, Volume

from ..support.browsers import launched
from ..support.installation import CLOCHE
from ..support.teams import client
from ..tools.conftest import SCRIPTED
from .provider import sign_on

pytestmark = [pytest.mark.slow, pytest.mark.always]
HOSTILE = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def chromium():
    with launched() as running:
        yield running


@pytest.fixture
def page(company, chromium, monkeypatch):
    """It fails the test if a script does. The SDK acts in the team `web`."""
    monkeypatch.setenv("CLOCHE_TEAM", "web")
    with chromium.new_context(
        base_url=company.url, viewport={"width": 1360, "height": 850}
    ) as context:
        opened, troubles = context.new_page(), []
        opened.set_default_timeout(60_000)
        opened.on("pageerror", troubles.append)
        opened.on("dialog", troubles.append)
        opened.on("console", lambda it: "Content Security" in it.text and troubles.append(it.text))
        yield opened
        picture(opened, "last")
        assert troubles == []


@pytest.fixture
def admin(page, provider):
    page.goto("/")
    picture(page, "sign-in")
    sign_on(page, "ada+web+web-leads+auditors")
    expect(page.locator("aside")).to_contain_text("ada@example.comAdmin · web")
    return page


def picture(page, name):
    if folder := os.environ.get("CONSOLE_PICTURES"):
        page.wait_for_timeout(400)
        page.screenshot(path=Path(folder, f"{name}.png"))


def press(page, name, kind="button"):
    place = page.get_by_role("dialog") if page.get_by_role("dialog").count() else page
    place.get_by_role(kind, name=name, exact=True).first.click()


def visit(page, name, text):
    page.get_by_role("link", name=name, exact=True).last.click()
    expect(page.locator("main")).to_contain_text(text)


def submit(page, opener, **values):
    press(page, opener)
    for name, value in values.items():
        page.locator(f"dialog [name={name}]").fill(value)
    page.keyboard.press("Enter")


def test_a_person_signs_on_and_works_in_a_sandbox(admin, tmp_path):
    page, main = admin, admin.locator("main")
    expect(main).to_contain_text("No sandboxes yet")
    picture(page, "empty")
    submit(page, "New sandbox", name="not a name")
    expect(page.get_by_role("dialog")).to_contain_text("must be letters")
    picture(page, "dialog")
    page.locator("dialog [name=name]").fill("dev")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="dev")).to_be_visible()
    (box := Sandbox.get("dev")).update(tags={"note": HOSTILE})
    expect(main).to_contain_text(f"note={HOSTILE}")

    visit(page, "Terminal", "No terminal is open")
    press(page, "New shell")
    expect(page.locator(".xterm-rows")).to_contain_text("$")
    page.keyboard.type("echo $((6*7)) > answer; cat answer; ls /\n")
    expect(page.locator(".xterm-rows")).to_contain_text("42")
    picture(page, "terminal")

    (
        box.files.write(f"site/{HOSTILE}", HOSTILE),
        box.files.write("site/index.html", "<h1>It is served</h1>"),
    )
    visit(page, "Files", "answer")
    press(page, "site"), press(page, HOSTILE)
    expect(page.locator("pre")).to_have_text(HOSTILE)
    page.locator("[type=file]").set_input_files(
        {"name": "sent é.txt", "mimeType": "text/plain", "buffer": b"up"}
    )
    expect(main).to_contain_text("sent é.txt")
    picture(page, "files")
    with page.expect_download() as download:
        page.get_by_role("row", name="sent é.txt").get_by_role("button", name="Download").click()
    assert download.value.path().read_bytes() == box.files.read("site/sent é.txt") == b"up"

    visit(page, "Processes", "SHELL")
    submit(page, "Run a command", cmd="cd site; ls; exec python3 -um http.server 8000")
    expect(page.get_by_role("log")).to_contain_text(
        re.compile(f"{re.escape(HOSTILE)}.*Serving HTTP", re.S)
    )
    picture(page, "processes")
    visit(page, "Previews", "No previews yet")
    submit(page, "Preview a port", port="8000")
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("It is served")
    picture(page, "previews")
    visit(page, "Desktop", "This sandbox has no desktop")

    box.run("curl -s http://blocked.example/")
    visit(page, "Network", "no rule allows blocked.example:80")
    picture(page, "network")
    press(page, "Allow this host")
    expect(page.get_by_role("button", name="Remove blocked.example:80")).to_be_visible()
    assert box.network.get()["allow"] == ["packages", "blocked.example:80"]

    submit(page, "Snapshot", name="before")
    expect(page.locator("#toasts")).to_contain_text("saved")
    box.files.write("answer", "43\n"), box.fork(2)[0].snapshot("of-a-fork", memory=False)
    visit(page, "Snapshots and forks", "of-a-fork")
    press(page, "Diff")
    expect(main).to_contain_text("-42+43")
    picture(page, "tree")
    press(page, "Rewind"), press(page, "Rewind")
    expect(page.locator("#toasts")).to_contain_text("gone back")
    assert box.files.read("answer") == b"42\n"

    Agent.register("scripted", SCRIPTED)
    box.agent("scripted", permissions="ask")
    visit(page, "Agents", "is ready")
    page.get_by_label("Prompt").fill(f"echo '{HOSTILE}' | rev")
    page.keyboard.press("Enter")
    press(page, "Allow")
    expect(main).to_contain_text(re.compile(f"{re.escape(HOSTILE[::-1])}.*turn has ended", re.S))
    picture(page, "agents")

    visit(page, "Overview", "rewound")
    picture(page, "overview")
    press(page, "Pause")
    expect(main.locator("header").first).to_contain_text("paused")
    press(page, "Delete"), press(page, "Delete")
    expect(page.get_by_role("row")).to_have_count(3)
    expect(main).to_contain_text(re.compile(r"\d+%.*\d MiB"))
    picture(page, "sandboxes")
    visit(page, "Snapshots", "before")
    picture(page, "snapshots")
    for each in Snapshot.list():
        each.delete()
    assert Audit.list(operation="rewind_sandbox")[0].actor == "ada@example.com"


def test_an_admin_manages_the_team_by_keyboard_and_is_a_viewer_in_another(admin, company):
    page, main = admin, admin.locator("main")
    Sandbox.create(name="metered", tags={"customer": HOSTILE}).run("python3 -c pass")
    visit(page, "Images", "No templates yet")
    picture(page, "images")
    visit(page, "Volumes", "No volumes yet")
    submit(page, "New volume", name="data")
    expect(main).to_contain_text("0 B of 10 GiB")
    picture(page, "volumes")
    visit(page, "Secrets", "No secrets yet")
    submit(page, "New secret", name="TOKEN", value="never shown", hosts="api.example.com")
    expect(main).to_contain_text("api.example.com")
    picture(page, "secrets")
    assert (Volume.get("data").delete(), Secret.get("TOKEN").delete()) == (None, None)

    page.get_by_role("link", name="Secrets").focus()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(main).to_contain_text("No keys yet")
    page.get_by_role("button", name="New key").focus()
    for key in ("Enter", "c", "i", "Tab", "v", "Tab", "Enter"):
        page.keyboard.press(key)
    secret = page.get_by_label("Secret", exact=True).input_value()
    page.keyboard.press("Escape")
    assert client(company.url, secret).get("/v1/me").json()["role"] == "viewer"
    submit(page, "Limits", running="3")
    expect(main).to_contain_text("3 running")
    picture(page, "keys")
    press(page, "Revoke ci"), press(page, "Revoke")
    expect(main).to_contain_text("No keys yet")

    visit(page, "Usage", "metered")
    expect(page.get_by_role("img", name="Cost by the day")).to_be_visible()
    picture(page, "usage")
    page.get_by_label("Group by").select_option("tag")
    page.get_by_label("Tag", exact=True).fill("customer"), page.keyboard.press("Enter")
    expect(main).to_contain_text(HOSTILE)
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert HOSTILE in download.value.path().read_text()
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    press(page, "Switch between light and dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    visit(page, "Audit log", "revoke key")
    press(page, "Verify the chain")
    expect(main).to_contain_text("entries are sound")
    picture(page, "audit")

    page.get_by_label("Team").select_option("data")
    expect(page.locator("aside")).to_contain_text("Viewer · data")
    visit(page, "Sandboxes", "No sandboxes yet")
    expect(
        page.get_by_role("button", name="New sandbox").or_(page.get_by_role("link", name="Keys"))
    ).to_have_count(0)
    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert Key.list(team="data") == []


def test_someone_with_no_mapped_group_is_turned_away(page, provider):
    page.goto("/console/")
    sign_on(page, "eve+guests")
    expect(page.get_by_role("alert")).to_contain_text("None of your groups")
    assert "eve@example.com" in Audit.list(server=True, operation="finish_sso")[0].detail


def test_cloche_login_gets_a_key_with_the_persons_role(page, provider, company, tmp_path):
    laptop = {"CLOCHE_HOME": str(tmp_path / "laptop")}
    with subprocess.Popen(
        [CLOCHE, "login", company.url], env=laptop, stderr=subprocess.PIPE, text=True
    ) as login:
        try:
            url, code = re.search(
                r"open (\S+) and enter the code (\S+)", login.stderr.readline()
            ).groups()
            page.goto(url)
            sign_on(page, "bo+web")
            page.get_by_label("Code").fill(code.lower().replace("-", " "))
            picture(page, "login")
            press(page, "Approve")
            assert login.wait(60) == 0
        finally:
            login.kill()
    who = json.loads(company.cli("whoami", "--json", env=laptop).stdout)
    assert (who["name"], who["role"], who["team"]) == ("bo@example.com", "member", "web")
    assert "login" in [each.kind for each in Key.list()]
    company.cli("logout", env=laptop)
    assert "login" not in [each.kind for each in Key.list()]


def test_cloche_console_signs_the_operator_in_and_asks_no_other_host(page, company):
    asked = []
    page.on("request", lambda it: asked.append(it.url))
    page.goto(company.cli("console").stdout.strip())
    visit(page, "Teams", "default")
    picture(page, "teams")
    assert "ticket" not in page.url and all(each.startswith(company.url) for each in asked)


def test_a_page_of_another_origin_can_use_a_token_but_not_the_session(admin, company):
    (box := Sandbox.create()).files.write("index.html", "<title>Mine</title>")
    box.start("python3 -m http.server 8000"), box.wait_for_port(8000)
    fetching = "([url, more]) => fetch(url, more).then((it) => it.text(), () => 'blocked')"
    url, token = (
        f"{company.url}/v1/sandboxes/{box.id}/files/content?path=index.html",
        box.token().secret,
    )
    with box.ports.forward(8000) as forward:
        (other := admin.context.new_page()).goto(f"http://127.0.0.1:{forward.port}/")
        assert "Mine" in other.evaluate(
            fetching, [url, {"headers": {"Authorization": f"Bearer {token}"}}]
        )
        assert other.evaluate(fetching, [url, {"credentials": "include"}]) == "blocked"
        other.evaluate(
            fetching,
            [
                f"{company.url}/v1/sandboxes/{box.id}/stop",
                {"method": "POST", "mode": "no-cors", "credentials": "include"},
            ],
        )
    assert Sandbox.get(box.id).state == "running"
