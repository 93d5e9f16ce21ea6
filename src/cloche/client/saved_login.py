"""The server and the key that `cloche login` keeps."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field

from cloche.client.local_files import write_whole
from cloche.errors import ConfigError
from cloche.home import Home


@dataclass(frozen=True)
class SavedLogin:
    url: str
    api_key: str = field(repr=False)


def read(home: Home) -> SavedLogin | None:
    if not os.path.exists(home.login):
        return None
    try:
        if (kept := json.loads(home.login.read_bytes()))["format"] == 1:
            return SavedLogin(str(kept["url"]), str(kept["api_key"]))
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise ConfigError(f"{home.login} is damaged, or from a newer Cloche", "Run `cloche logout`.")


def write(home: Home, login: SavedLogin) -> None:
    home.create()
    write_whole(home.login, json.dumps({"format": 1, **vars(login)}).encode())
