"""Templates: sandboxes that begin with their server up."""

import asyncio
import json
import signal
import subprocess

import pytest

import cloche
from cloche import AsyncSandbox, AsyncTemplate, Events, Image, Sandbox, Template

from ..support.installation import CLOCHE
from ..support.teams import add_team
from ..support.waiting import eventually

SLOW_SERVER = "sleep 0.5; mkdir /www; echo $WORD > /www/index.html; echo up; httpd -fp 80 -h /www"
ASK = "wget -qO- http://127.0.0.1"


def test_a_sandbox_begins_with_its_server_listening(engine, base):
    made = Template.create("web", base, start=SLOW_SERVER, ready_port=80, env={"WORD": "hi"})
    assert (made.version, made.engine, Sandbox.list()) == (1, engine, [])
    box = Sandbox.create(template="web")
    assert box.run(f"{ASK}; echo $WORD; hostname").stdout == f"hi\nhi\n{box.id}\n"
    assert (box.template, next(box.process("start").output()).data) == ("web:1", b"up\n")


@pytest.mark.slow
def test_each_template_has_a_pool_that_outlasts_the_server(engine, base, shared):
    start = "read word; echo got $word"
    template = Template.create("pooled", base, start=start, ready="true", pool_size=2)

    def ready():
        return Template.get("pooled").pool_ready

    eventually(lambda: ready() == 2)
    waiting = shared.machines()
    for word in ("a", "b"):
        box = Sandbox.create("pooled")
        record = json.loads((shared.home.sandboxes / box.id / "sandbox.json").read_text())
        assert record["machine_id"] in waiting
        box.process("start").write(f"{word}\n")
        assert box.process("start").wait().stdout == f"got {word}\n"
    template.set_pool_size(1)
    shared.cli("server", "stop")
    eventually(lambda: ready() == 1)
    Template.create("pooled", base)
    assert [each.pool_size for each in Template.list()] == [0, 1]


@pytest.mark.slow
def test_a_name_has_versions(base, shared):
    for word, check in (("one", "--ready-output=up"), ("two", f"--ready={ASK}")):
        flags = ["--image=base", f"--start={SLOW_SERVER}", check, f"--env=WORD={word}"]
        printed = shared.cli("template", "create", "web", *flags, "--memory-mib=256").stdout
    assert printed == "web:2\n"
    for flag, word in (
        ("--template=web:1", "one"),
        ("--template=web", "two"),
        ("--image=web", "two"),
    ):
        assert shared.cli("run", flag, "--", "cat", "/www/index.html").stdout == f"{word}\n"
    assert [row.split()[:3] for row in shared.cli("template", "ls").stdout.splitlines()[1:]] == [
        ["web", version, "base"] for version in "12"
    ]
    with pytest.raises(cloche.InvalidArgumentError, match="memory_mib=256"):
        Sandbox.create(template="web", memory_mib=512)
    files = Sandbox.create(template="web", memory=False, memory_mib=512)
    assert files.run("cat /www/*; pidof httpd").stdout == "two\n"
    box = Sandbox.create(template="web")
    shared.cli("template", "rm", "web")
    assert (Template.list(), box.run(ASK).stdout) == ([], "two\n")
    with pytest.raises(cloche.TemplateNotFoundError, match="'web'"):
        Sandbox.create(template="web")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": "echo broken; exit 4", "ready_port": 80}, r"(?s)ended with code 4.*broken"),
        ({"start": "true", "ready_output": "up"}, "ended before it wrote 'up'"),
        ({"start": "sleep 60", "ready_port": 80, "timeout": 0.3}, "nothing listens on port 80"),
        ({"ready": "echo not yet; exit 2", "timeout": 0.5}, "not ready after 0.5 s"),
        ({"start": "sleep 60", "timeout": 0.3}, "no check says when it is ready"),
    ],
)
def test_a_template_that_does_not_get_ready_says_why(base, options, cause):
    with pytest.raises(cloche.TemplateNotReadyError, match=cause):
        Template.create("web", base, **options)
    assert Template.list() == Sandbox.list() == []


@pytest.mark.slow
def test_making_one_stops_with_its_client_or_its_server(private, busybox):
    Image.load(busybox, "base")
    argv = [CLOCHE, "template", "create", "never", "--image=base", "--start=sleep 600"]
    for end in (lambda: None, lambda: private.cli("server", "stop")):
        with subprocess.Popen(argv, env=private.env) as client:
            try:
                eventually(lambda: any(box.processes() for box in Sandbox.list()))
                client.send_signal(signal.SIGSTOP)
                end()
            finally:
                client.kill()
        eventually(lambda: not private.machines(), 8)
        eventually(lambda: not Sandbox.list(), 8)
    assert Template.list() == Sandbox.list() == []


def test_a_code_gives_another_team_its_own_copy(private, busybox, monkeypatch):
    Image.load(busybox, "base")
    options = {"env": {"WORD": "shared"}, "network": "public"}
    template = Template.create("web", "base", start=SLOW_SERVER, ready_port=80, **options)
    withdrawn, code = template.share(), private.cli("template", "share", "web").stdout.strip()
    as_the_other_team = add_team(private, monkeypatch)
    with as_the_other_team():
        assert (Template.list(), len(Image.list())) == ([], 2)
        for attempt in (lambda: Template.get(template.id), lambda: Template.claim(withdrawn)):
            with pytest.raises(cloche.TemplateNotFoundError):
                attempt()
        assert Template.claim(code, "theirs").name == "theirs"
    template.unshare()
    with pytest.raises(cloche.TemplateNotFoundError):
        Template.claim(code)
    template.delete()
    Image.get("base").delete()
    with as_the_other_team(), Sandbox.create(template="theirs") as box:
        assert (box.run(ASK).stdout, box.network.get()) == ("shared\n", "packages")


def test_a_retried_request_makes_one_version(base, shared):
    with shared.http() as http:
        request = {"json": {"name": "once", "image": "base"}, "headers": {"Idempotency-Key": "k"}}
        first, made = http.post("/v1/templates", **request).json(), Events.list()
        second = http.post("/v1/templates", **request).json()
    assert {each.sandbox_id for each in Events.list()} == {each.sandbox_id for each in made}
    assert [first["id"], second["id"]] == [each.id for each in Template.list()] * 2


WEB_APP = """FROM default AS build
WORKDIR /src
COPY package.json .
RUN npm install --no-audit --no-fund
COPY . .
RUN npm run build

FROM default
COPY --from=build --chown=user /src/dist /app
WORKDIR /app
USER user
CMD ["node", "server.js"]
"""
PACKAGE = {
    "scripts": {"build": "esbuild server.js --bundle --platform=node --outdir=dist"},
    "dependencies": {"express": "4.21.2", "esbuild": "0.24.2"},
}
SERVER = """
const app = require("express")();
let count = 0;
app.get("/", (_, reply) => reply.json({count: ++count, pid: process.pid})).listen(3000);
"""


@pytest.mark.slow
@pytest.mark.unsampled
@pytest.mark.timeout(3000)
def test_a_web_app_is_built_and_ten_sandboxes_answer_their_first_request(engine, build):
    image = build(WEB_APP, {"package.json": json.dumps(PACKAGE), "server.js": SERVER})

    async def main():
        template = await AsyncTemplate.create("app", image.id, entrypoint=True, ready_port=3000)
        boxes = await asyncio.gather(*(AsyncSandbox.create(template=template) for _ in range(10)))
        return [
            await box.run("curl -fsS 127.0.0.1:3000; test ! -e /src", check=True) for box in boxes
        ]

    (answer,) = {each.stdout for each in asyncio.run(main())}
    assert json.loads(answer)["count"] == 1
