import socket
import ssl

import httpx
import pytest
import trustme
from cryptography import x509

import cloche
from cloche import Sandbox

from .visiting import PORT, client, get, origin, start_app, websocket

pytestmark = pytest.mark.slow


def trusting(pem):
    return ssl.create_default_context(cadata=pem)


def test_the_operators_certificate_serves_and_is_reloaded(install, tmp_path):
    def issue():
        made = (authority := trustme.CA()).issue_cert("*.preview.test")
        made.cert_chain_pems[0].write_to_path(tmp_path / "chain.pem")
        return trusting(authority.cert_pem.bytes().decode()), made.private_key_pem

    old, key = issue()
    key.write_to_path(tmp_path / "key.pem")
    lines = ["pool.size = 0", "[previews]", 'domain = "*.Preview.Test"']
    install(
        "\n".join([*lines, f'certificate = "{tmp_path}/chain.pem"', f'key = "{tmp_path}/key.pem"'])
    )
    start_app(box := Sandbox.create())
    url = box.url(PORT)
    assert url.startswith(f"https://{PORT}-{box.id}.preview.test:")
    with client(old, follow_redirects=True) as browser:
        answer = browser.get(url, headers={"Accept": "text/html"})
        assert answer.history[0].headers["Set-Cookie"].startswith("__Host-")
        assert dict(answer.json()["headers"])["X-Forwarded-Proto"] == "https"
    with websocket(box.url(PORT, path="/socket"), ssl=old) as held:
        new, key = issue()
        assert get(url, old).is_success, "half of a renewal leaves the last pair in use"
        key.write_to_path(tmp_path / "key.pem")
        assert get(url, new).is_success
        held.send("still here")
        assert [held.recv(), held.recv()][1] == "still here"
    with pytest.raises(httpx.TransportError):
        get(url.replace("https", "http"))


def test_a_local_authority_vouches_for_previews_and_nothing_else(install, openssh):
    made = install("pool.size = 0\npreviews.local_ca = true")
    start_app(box := Sandbox.create())
    link, pem = box.previews.link(PORT), made.cli("preview", "ca").stdout
    made.kill_server()
    assert made.cli("preview", "ca").stdout == pem
    assert get(link.base_url, trusting(pem), headers=link.headers).is_success
    (openssh.folder / "ca.pem").write_text(pem)
    openssh.run("curl", "--noproxy", "*", "--fail", "--cacert", "ca.pem", link.url)
    with pytest.raises(httpx.ConnectError, match="mismatch"):
        get(link.base_url.replace("localhost", "bank.test"), trusting(pem))
    extensions = x509.load_pem_x509_certificate(pem.encode()).extensions
    limits = extensions.get_extension_for_class(x509.NameConstraints).value
    assert limits.permitted_subtrees == [x509.DNSName("localhost")]


def test_behind_a_proxy_links_are_https_and_the_visitors_address_is_kept(install):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    install(f'pool.size = 0\n[previews]\ndomain = "p.test"\nbehind_proxy = true\nport = {port}')
    start_app(box := Sandbox.create())
    name = f"{PORT}-{box.id}.p.test"
    url = box.url(PORT)
    assert origin(url) == f"https://{name}"
    proxied = url.replace(origin(url), f"http://localhost:{port}")
    seen = get(proxied, headers={"Host": name, "X-Forwarded-For": "192.0.2.1"}).json()["headers"]
    assert dict(seen)["X-Forwarded-For"] == "192.0.2.1, 127.0.0.1"


def test_settings_that_cannot_serve_are_named(install):
    for settings, words in (
        ('address = "0.0.0.0"', "plain HTTP off loopback"),
        ('certificate = "/none.pem"\nkey = "/none.key"', "/none.pem"),
    ):
        install(f"[previews]\n{settings}")
        with pytest.raises(cloche.ClocheError, match=words):
            Sandbox.list()
