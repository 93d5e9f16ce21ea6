"""Makes the keys that each of a fleet's servers is given."""

from __future__ import annotations

import secrets
import tempfile
from pathlib import Path

from cloche.control.fleet.keys import NAME, NodeKeys
from cloche.control.teams.credentials import new_secret
from cloche.control.vault import KeyRecord
from cloche.errors import FileError
from cloche.home import Home
from cloche.network.authority import Authority
from cloche.system.storage import dump_record, write_file

_DAYS = 3650


def make_keys(folder: Path, home: Home | None = None) -> NodeKeys:
    """Those of the home are kept, if its store has been moved to PostgreSQL.

    The authority's own key is thrown away, so that it can vouch for no other.
    """
    keys = NodeKeys(folder)
    if there := next(filter(Path.exists, keys.paths()), None):
        raise FileError(f"{there} is there already", "Give a new folder.")
    with tempfile.TemporaryDirectory() as aside:
        authority = Authority(Path(aside, "authority.json"), "fleet")
    texts = {
        keys.secrets_key: dump_record(KeyRecord(key=secrets.token_hex(32))),
        keys.api_key: new_secret() + "\n",
        keys.authority: authority.certificate,
        keys.certificate: authority.issue(NAME, _DAYS, as_a_client_too=True),
    }
    try:
        if home and home.node.exists() and home.secrets_key.exists():
            texts[keys.secrets_key] = home.secrets_key.read_text()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        for path, text in texts.items():
            write_file(path, text, durable=True)
    except OSError as error:
        raise FileError(f"{error.filename}: {error.strerror}") from None
    return keys
