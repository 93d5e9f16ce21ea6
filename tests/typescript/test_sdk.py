"""The installed package, against real servers. The tests themselves are the *.test.ts files."""

import functools
import json
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from cloche import Sandbox

from ..desktop.conftest import _desk, desk, with_the_image  # noqa: F401
from ..images import making, tools
from ..images.registries import PASSWORD, USER, Registry, log_in
from ..support.browsers import launched
from ..support.installation import ROOT
from ..support.serving import serving
from .project import oldest_node

pytestmark = pytest.mark.slow
CONFIG = 'pool.size = 0\npublish.ports = "21400-21499"\nnetwork.allow_private = ["127.0.0.1"]'


@pytest.mark.always
def test_everything_works_on_the_users_own_socket(project, install):
    install(CONFIG)
    project.test("commands", "files", "reaching", "lasting", "teams")


@pytest.mark.unsampled
@pytest.mark.timeout(3600)
def test_it_works_on_a_microvm(microvm, project, install):
    install(CONFIG)
    project.test("commands", "files", "reaching", "lasting", timeout=3000)


@pytest.mark.always
def test_streams_and_websockets_work_over_tls_on_the_oldest_node(project, install, tmp_path):
    private, authority = install(CONFIG), trustme.CA()
    authority.cert_pem.write_to_path(trusted := str(tmp_path / "ca.pem"))
    leaf = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    leaf.write_to_path(pem := str(tmp_path / "leaf.pem"))
    with serving(private.env, "--tls-cert", pem, "--tls-key", pem) as url:
        env = {"CLOCHE_URL": url, "CLOCHE_API_KEY": private.home.api_key.read_text()}
        script = "import('cloche').then((it) => it.Sandbox.list()).catch((it) => console.log(it))"
        assert "certificate" in project.node("-e", script, env=env).stdout
        env["NODE_EXTRA_CA_CERTS"] = trusted
        project.test("commands", "files", "reaching", node=oldest_node(), env=env)


@pytest.mark.always
def test_the_server_is_found_started_and_borne_with(project, install, tmp_path):
    install(folder=tmp_path / ("too-long-for-a-socket-" * 5))
    project.test("servers", node=oldest_node())


@pytest.mark.always
def test_the_docs_examples_run(project, private, tmp_path):
    blocks = re.findall(r"```ts\n(.*?)```", (ROOT / "docs/typescript.md").read_text(), re.S)
    folder = project.compile("docs", {"page.ts": "\n".join(blocks)})
    assert "42" in project.node(folder / "page.js", cwd=tmp_path).stdout
    assert Sandbox.list() == []


PAGE = """async ([id, url, apiKey]) => {
    const { Sandbox } = await import("/dist/index.js");
    const box = await Sandbox.get(id, { url, apiKey });
    await box.files.write("a é", new Blob(["from a page"]));
    const said = [(await box.run(["cat", "a é"], { stdin: "x" })).stdout];
    const terminal = await box.terminal({ cmd: "read line; exit $line" });
    await terminal.write("7\\n");
    for await (const _ of terminal);
    const watch = await box.files.watch(".");
    await box.files.mkdir("made");
    for await (const change of watch) if (said.push(change.kind)) break;
    const codeOf = (call) => call.catch((error) => error.code);
    const refused = [box.files.read("absent"), box.delete(), box.files.upload("a", "b")];
    return [...said, terminal.exitCode, ...(await Promise.all(refused.map(codeOf)))];
}"""


def test_a_page_of_another_origin_uses_a_sandboxes_token(project, private):
    with private.http() as http:
        url = http.post("/v1/server/loopback").json()["url"]
    box = Sandbox.create()
    files = functools.partial(SimpleHTTPRequestHandler, directory=project.installed)
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as site, launched() as chromium:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        (page := chromium.new_page()).goto(f"http://localhost:{site.server_port}/")
        said = page.evaluate(PAGE, [box.id, url, box.token().secret])
        site.shutdown()
    assert said == ["from a page", "created", 7, "path_not_found", "forbidden", "unsupported"]


@pytest.mark.whole_runs_only
def test_images_are_pulled_imported_and_built(project, private, tmp_path, monkeypatch):
    tools.fetch()
    layout = making.layout(tmp_path / "busybox", making.busybox())
    (tmp_path / "registry").mkdir()
    with Registry(tmp_path / "registry") as registry:
        log_in(tmp_path, monkeypatch, registry.host)
        env = {"LAYOUT": str(layout), "REFERENCE": registry.push(layout, "team/box:1")}
        env["LOGIN"] = json.dumps({"Username": USER, "Secret": PASSWORD})
        project.test("images", env=env)


@pytest.mark.whole_runs_only
@pytest.mark.timeout(3600)
@pytest.mark.usefixtures("desk")
def test_the_desktop_and_the_browser_are_driven(project):
    project.test("desktop", timeout=1200)
