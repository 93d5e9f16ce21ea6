"""The variables that point Vercel's clients here. They have no setting for an address.

The key is in a variable of Cloche's own, and only the redirects put it in a request. So a client
that escapes them has nothing to give Vercel but a token that opens nothing.
"""

from __future__ import annotations

import base64
import json
import os
from pathlib import Path

_FOLDER = Path(__file__).with_name("redirects") / "vercel"
_TEAM, _PROJECT, _YEAR_2100 = "team_cloche", "prj_cloche", 4_102_444_800


def _stand_in() -> str:
    """The clients read their team and project from it, as from a JWT."""
    claims = {"owner_id": _TEAM, "owner": "cloche", "project_id": _PROJECT, "project": "default"}
    parts = ({"alg": "HS256", "typ": "JWT"}, claims | {"exp": _YEAR_2100}, "no key")
    encoded = (base64.urlsafe_b64encode(json.dumps(each).encode()) for each in parts)
    return ".".join(each.decode().rstrip("=") for each in encoded)


def variables(url: str, key: str) -> dict[str, str]:
    token, preload = _stand_in(), f"--import={(_FOLDER / 'redirect.mjs').as_uri()}"
    paths = [each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    options = os.environ.get("NODE_OPTIONS", "")
    # The CLI takes this one before any other.
    of_the_cli = {"VERCEL_AUTH_TOKEN": token} if "VERCEL_AUTH_TOKEN" in os.environ else {}
    return of_the_cli | {
        "CLOCHE_VERCEL_URL": f"{url.rstrip('/')}/vercel",
        "CLOCHE_VERCEL_KEY": key,
        "VERCEL_OIDC_TOKEN": token,
        "VERCEL_TOKEN": token,
        "VERCEL_TEAM_ID": _TEAM,
        "VERCEL_PROJECT_ID": _PROJECT,
        "VERCEL_SANDBOX_TELEMETRY_DISABLED": "1",
        "PYTHONPATH": os.pathsep.join(dict.fromkeys([str(_FOLDER), *paths])),
        "NODE_OPTIONS": options if preload in options else f"{options} {preload}".strip(),
    }
