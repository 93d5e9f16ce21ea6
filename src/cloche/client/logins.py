"""The caller's logins for registries, from Docker's credential file and its helpers."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cloche.client.local_files import local_errors
from cloche.client.messages import Json
from cloche.errors import ConfigError
from cloche.text import decode_text

_FIELDS = {"username": "username", "password": "password", "identitytoken": "identity_token"}
_REGISTRY = re.compile(r"(localhost|[a-z0-9-]+[.:][a-z0-9.:-]+|\[[0-9a-f:]+\](:\d+)?)(?=/|$)")
_HELPERS, _MOST = ("credsStore", "credHelpers"), 90


def logins_for(references: Iterable[str], default_registry: str | None) -> dict[str, Json]:
    """Of the default registry, and of those that these start with. No other login is read."""
    # Imported late: it brings an HTTP library of its own.
    from docker import auth, errors
    from docker.utils.config import find_config_file

    if not (path := str(find_config_file() or "")):
        return {}
    named = [start[0] for each in references if (start := _REGISTRY.match(each.lower()))]
    logins = {}
    try:
        with local_errors():
            given = json.loads(decode_text(Path(path).read_bytes()).strip() or "{}")
        helpers = auth.AuthConfig({key: given.get(key) or {} for key in _HELPERS})
        entries = {
            auth.resolve_index_name(k.lower()): v for k, v in (given.get("auths") or {}).items()
        }
        for registry in {default_registry or auth.INDEX_NAME, *named[:_MOST]}:
            key, found = auth.resolve_index_name(registry.lower()), None
            # A helper that is missing or locked must not stop the pull of a public image.
            with warnings.catch_warnings(), suppress(errors.DockerException, RuntimeError, OSError):
                warnings.simplefilter("ignore")
                found = helpers.resolve_authconfig(key)
            found = {k.lower(): v for k, v in (found or entries.get(key) or {}).items() if v}
            if "auth" in found:
                found["username"], found["password"] = auth.decode_auth(found["auth"])
            if login := {
                ours: found[theirs] for theirs, ours in _FIELDS.items() if theirs in found
            }:
                logins[registry] = login
    except (ValueError, AttributeError, TypeError, RecursionError):
        hint = "Mend it, or point DOCKER_CONFIG at another folder."
        raise ConfigError(f"{path} is not a credential file that can be read", hint) from None
    return logins
