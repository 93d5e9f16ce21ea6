"""A visitor of a sandbox's host name, which need not resolve here."""

import os
import ssl

import httpx


def visit(host, path="/", *, scheme="https", method="GET", headers=(), **options):
    name, _, port = host.partition(":")
    trusted = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])
    with httpx.Client(verify=trusted, trust_env=False, timeout=60) as client:
        return client.request(
            method,
            f"{scheme}://127.0.0.1:{port}{path}",
            headers={"Host": host, **dict(headers)},
            extensions={"sni_hostname": name},
            **options,
        )
