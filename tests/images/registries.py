"""Debian's registry on loopback, with passwords or with tokens, and a relay that can cut it off."""

import base64
import contextlib
import http.server
import json
import os
import socket
import ssl
import subprocess
import threading
import time
from urllib.parse import parse_qs, urlsplit

import httpx
import jwt
import trustme
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from ..support.waiting import eventually
from . import tools

USER, PASSWORD = "alice", "pa:ss wörd"
BASIC = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


@contextlib.contextmanager
def serving(answer, certificate=None):
    """`answer` takes each request's handler. Gives HOST:PORT."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answer(self)

        def reply(self, status, body=b"", headers=()):
            self.send_response(status)
            for pair in {"Content-Length": len(body), **dict(headers)}.items():
                self.send_header(*pair)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            certificate.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


class Registry(contextlib.ExitStack):
    """With `tokens` it speaks TLS too, and what is under library/ is open to all."""

    def __init__(self, folder, *, tokens=False):
        super().__init__()
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.host = f"127.0.0.1:{(port := probe.getsockname()[1])}"
        settings = {"version": "0.1", "http": {"addr": self.host}}
        settings["storage"] = {"filesystem": {"rootdirectory": str(folder / "data")}}
        if tokens:
            self._use_tokens(settings)
        else:
            tools.run("htpasswd", "-Bbc", "-C4", folder / "users", USER, PASSWORD)
            settings["auth"] = {"htpasswd": {"realm": "tests", "path": str(folder / "users")}}
        (folder / "config.yml").write_text(json.dumps(settings))
        argv = [*tools.command("docker-registry"), "serve", folder / "config.yml"]
        log = self.enter_context((folder / "log").open("w"))
        env = {key: value for key, value in os.environ.items() if not key.startswith("REGISTRY")}
        process = self.enter_context(subprocess.Popen(argv, stdout=log, stderr=log, env=env))
        self.callback(process.kill)

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(listens)

    def _use_tokens(self, settings):
        authority, self.ca_file = trustme.CA(), self.folder / "ca.pem"
        authority.cert_pem.write_to_path(self.ca_file)
        leaf, both = authority.issue_cert("127.0.0.1"), self.folder / "leaf.pem"
        leaf.private_key_and_cert_chain_pem.write_to_path(both)
        der = x509.load_pem_x509_certificate(authority.cert_pem.bytes()).public_bytes(Encoding.DER)

        def answer(request):
            given = request.headers.get("Authorization")
            if given not in (None, f"Basic {BASIC}"):
                return request.reply(401)
            scopes = [s.split(":") for s in parse_qs(urlsplit(request.path).query).get("scope", [])]
            access = [
                {"type": kind, "name": name, "actions": actions.split(",")}
                for kind, name, actions in scopes
                if given or name.startswith("library/")
            ]
            claims = {"iss": "tests", "aud": "registry", "exp": int(time.time()) + 600}
            chain = {"x5c": [base64.b64encode(der).decode()]}
            key = authority.private_key_pem.bytes()
            token = jwt.encode(claims | {"access": access}, key, "ES256", chain)
            return request.reply(200, json.dumps({"token": token}).encode())

        realm = self.enter_context(serving(answer, leaf))
        token = {"realm": f"https://{realm}/token", "service": "registry", "issuer": "tests"}
        settings["auth"] = {"token": token | {"rootcertbundle": str(self.ca_file)}}
        settings["http"]["tls"] = {"certificate": str(both), "key": str(both)}

    def push(self, source, name, *flags):
        login = f"--dest-creds={USER}:{PASSWORD}"
        target = f"docker://{self.host}/{name}"
        tools.skopeo("copy", login, "--dest-tls-verify=false", *flags, f"oci:{source}", target)
        return f"{self.host}/{name}"

    def requests(self, containing):
        lines = (self.folder / "log").read_text().splitlines()
        return [line for line in lines if '"GET /v2/' in line and containing in line]

    def stored(self, digest):
        name = digest.partition(":")[2]
        return self.folder / "data/docker/registry/v2/blobs/sha256" / name[:2] / name / "data"

    def relay(self, meddle):
        """Logs in by itself. `meddle` takes a request and the body, and says if it has answered."""

        def answer(request):
            headers = {"Accept": request.headers["Accept"], "Authorization": f"Basic {BASIC}"}
            got = httpx.get(f"http://{self.host}{request.path}", headers=headers, trust_env=False)
            if not meddle(request, got.content):
                request.reply(got.status_code, got.content)

        return serving(answer)


def log_in(folder, monkeypatch, *hosts, auth=BASIC):
    (folder / "docker").mkdir(exist_ok=True)
    config = {"auths": {host: {"auth": auth} for host in hosts}}
    (folder / "docker/config.json").write_text(json.dumps(config))
    monkeypatch.setenv("DOCKER_CONFIG", str(folder / "docker"))
