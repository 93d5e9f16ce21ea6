import pytest
from e2b import Sandbox

import cloche

from ..support.waiting import eventually
from .visiting import visit

pytestmark = [pytest.mark.slow, pytest.mark.always]
APP = """
import http.server, json, ssl, sys
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({k.lower(): v for k, v in self.headers.items()}).encode())
server = http.server.HTTPServer(("127.0.0.1", 8000), Echo)
if sys.argv[1:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("c.pem", "k.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("ready", flush=True)
server.serve_forever()
"""
KEYS = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout k.pem -out c.pem 2>/dev/null"


def serving(line="python3 app.py", **options):
    sbx = Sandbox.create(**options)
    sbx.files.write("app.py", APP)
    assert next(iter(sbx.commands.run(line, background=True, timeout=0)))[0].startswith("ready")
    return sbx, sbx.get_host(8000)


def test_every_port_is_public_by_default_with_tls_or_without(door):
    sbx, host = serving(lifecycle={"on_timeout": "pause", "auto_resume": True})
    for scheme in ("https", "http"):
        seen = visit(host, scheme=scheme).json()
        assert (seen["host"], seen["x-forwarded-proto"]) == (host, scheme)
    closed = visit(sbx.get_host(3000))
    assert (closed.status_code, closed.json()["port"]) == (502, 3000)
    sbx.set_timeout(0)
    eventually(lambda: sbx.get_info().state == "paused")
    assert (visit(host).status_code, sbx.get_info().state) == (200, "running")
    cloche.Sandbox.get(sbx.sandbox_id).url(8000)
    assert visit(host).status_code == 401


def test_private_traffic_a_masked_host_and_an_app_with_tls(door):
    network = {"allow_public_traffic": False, "mask_request_host": "app:${PORT}"}
    sbx, host = serving(f"{KEYS}; python3 app.py tls", network=network | {"https_ports": [8000]})
    name, others = "e2b-traffic-access-token", Sandbox.create(network=network).traffic_access_token
    assert [visit(host, headers=it).status_code for it in ({}, {name: others})] == [403, 403]
    seen = visit(host, headers=(token := {name: sbx.traffic_access_token})).json()
    assert (seen["host"], name in seen) == ("app:8000", False)
    assert sbx.get_info().network == network | {"https_ports": [8000]}
    sbx.pause()
    assert visit(host, headers=token).status_code == 502


def test_the_sandboxs_own_service_has_a_host_and_the_api_has_none_unasked(sbx):
    host, token = sbx.get_host(49983), {"X-Access-Token": sbx._envd_access_token}
    assert [visit(host, "/health", headers=it).status_code for it in (token, {})] == [204, 401]
    assert visit(Sandbox.create().get_host(49983), "/health", headers=token).status_code == 401
    for path in ("/../v1/sandboxes", "/%2e%2e/v1/sandboxes"):
        assert visit(host, path, scheme="http", headers=token).status_code == 404
    api = visit(f"api.{sbx.sandbox_domain}", "/v2/sandboxes", scheme="http")
    assert api.headers["cloche-error"] == "not_found"


def test_another_doors_sandbox_stays_private(door):
    sbx = Sandbox.connect(cloche.Sandbox.create().id)
    assert visit(sbx.get_host(8000)).status_code == 401


def test_the_host_of_one_that_was_killed_says_so(sbx):
    host = sbx.get_host(8000)
    sbx.kill()
    answer = visit(host)
    assert (answer.status_code, answer.json()["sandboxId"]) == (502, sbx.sandbox_id)
