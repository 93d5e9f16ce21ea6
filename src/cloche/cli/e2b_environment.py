"""The variables that point E2B's clients at a server."""

from __future__ import annotations

import hashlib
import os
import ssl
from pathlib import Path

import certifi

from cloche.client._sync.connection import Connection
from cloche.client.endpoint import Endpoint
from cloche.client.local_files import write_whole
from cloche.home import Home


def variables(url: str, key: str) -> dict[str, str]:
    found = Connection(Endpoint.remote(url, key)).call("GET", "/e2b/set-up")
    own = {
        "E2B_API_KEY": f"e2b_{key.encode().hex()}",
        "E2B_API_URL": f"{url}/e2b",
        "E2B_VOLUME_API_URL": f"{url}/e2b",
        "E2B_SANDBOX_URL": f"{url}/e2b-sandbox",
        # A call that no URL covers then fails here, and does not go to E2B.
        "E2B_DOMAIN": found["domain"],
    }
    if authority := found["authority"]:
        system = ssl.get_default_verify_paths().cafile or certifi.where()
        own |= {
            name: _bundle(os.environ.get(name) or default, authority)
            for name, default in (
                ("SSL_CERT_FILE", system),
                ("REQUESTS_CA_BUNDLE", system),
                ("NODE_EXTRA_CA_CERTS", None),
            )
        }
    return own


def _bundle(trusted: str | None, authority: str) -> str:
    """What is trusted now, and the previews' authority, which can vouch for their domain alone."""
    had = Path(trusted).read_bytes() if trusted and os.path.isfile(trusted) else b""
    whole = had if authority.encode() in had else had + b"\n" + authority.encode()
    (home := Home.from_environment()).root.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = home.clients / f"trusted-{hashlib.sha256(whole).hexdigest()[:16]}.pem"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write_whole(path, whole, 0o644)
    return str(path)
