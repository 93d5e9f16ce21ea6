import json
import socket
import stat

import httpx
import pytest
import trustme

import cloche
from cloche import Sandbox

from ..support.serving import serving


def test_tcp_needs_a_key(private):
    with serving(private.env) as url, httpx.Client(base_url=url, trust_env=False) as http:
        assert "d" not in http.get("/v1/network/keys").json()["keys"][0]
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}):
            for path in ("/v1/sandboxes", "/v1/nosuch"):
                answer = http.get(path, headers=headers)
                assert (answer.status_code, answer.json()["code"]) == (401, "unauthenticated")
        http.headers["Authorization"] = f"Bearer {private.home.api_key.read_text().strip()}"
        assert http.get("/v1/sandboxes").status_code == 200
        assert http.post("/v1/server/stop").status_code == 401


@pytest.mark.slow
def test_serve_takes_over_the_background_servers_sandboxes(private, monkeypatch):
    Sandbox.create(name="early").files.write("f", "kept")
    with serving(private.env | {"CLOCHE_API_KEY": "k" * 20}) as url, monkeypatch.context() as patch:
        patch.setenv("CLOCHE_URL", url)
        with pytest.raises(cloche.AuthenticationError):
            Sandbox.list()
        patch.setenv("CLOCHE_API_KEY", "k" * 20)
        assert Sandbox.get("early").files.read("f") == b"kept"
        assert "another server" in private.cli("serve", "--port", "0", code=125).stderr


def test_tls_works_and_an_unknown_certificate_is_refused(private, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(trusted := str(tmp_path / "ca.pem"))
    leaf = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    leaf.write_to_path(pem := str(tmp_path / "leaf.pem"))
    with serving(private.env, "--tls-cert", pem, "--tls-key", pem) as url:
        env = {"CLOCHE_URL": url, "CLOCHE_API_KEY": private.home.api_key.read_text()}
        assert url.startswith("https://")
        assert "CERTIFICATE_VERIFY_FAILED" in private.cli("ls", env=env, code=125).stderr
        said = private.cli("run", "echo", "hi", env=env | {"SSL_CERT_FILE": trusted}).stdout
        assert said == "hi\n"


def test_plain_http_off_loopback_and_half_of_tls_are_refused(private):
    assert "--allow-plain-http" in private.cli("serve", "--host", "0.0.0.0", code=125).stderr
    assert "both" in private.cli("serve", "--tls-cert", "c.pem", code=125).stderr
    assert "c.pem" in private.cli("serve", "--tls-cert=c.pem", "--tls-key=k", code=125).stderr


@pytest.mark.slow
def test_env_points_a_client_here_even_after_a_restart(private):
    env = json.loads(private.cli("env", "native", "--json").stdout)
    assert f"export CLOCHE_URL={env['CLOCHE_URL']}\n" in private.cli("env", "native").stdout
    made = private.cli("create", env=env).stdout.strip()
    private.cli("server", "stop")
    assert "did not answer" in private.cli("ls", env=env, code=125).stderr
    private.cli("server", "start")
    assert made in private.cli("ls", env=env).stdout


def test_only_the_servers_user_can_reach_its_socket_key_and_data(private):
    Sandbox.create().snapshot()
    for path in (private.home.root, *private.home.root.iterdir()):
        if path not in (private.home.assets, private.home.config):
            assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path


def test_a_home_with_a_long_odd_path_works(install, tmp_path):
    install(folder=tmp_path / ("a b,c=é'%" * 12))
    assert Sandbox.create().fork()[0].run("echo hi").stdout == "hi\n"


def test_endless_headers_are_cut_off(private):
    with serving(private.env) as url:
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port), 30) as client:
            client.sendall(b"GET / HTTP/1.1\r\nLong: ")
            with pytest.raises(ConnectionError):
                for _ in range(64):
                    client.sendall(b"x" * (1 << 20))
        assert httpx.get(f"{url}/openapi.json", trust_env=False).status_code == 200
