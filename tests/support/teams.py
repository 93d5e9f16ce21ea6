"""A second team, written straight into a server's database."""

import contextlib
import hashlib
import json
import sqlite3


def add_team(installation, monkeypatch):
    """Returns a context manager, inside which the SDK is that team's."""
    url, key = json.loads(installation.cli("env", "--json").stdout)["CLOCHE_URL"], "k" * 20
    with contextlib.closing(sqlite3.connect(installation.home.database)) as store, store:
        store.execute("INSERT INTO teams (id, name, created) VALUES ('tm2', 'other', 0)")
        store.execute(
            "INSERT INTO api_keys (id, created, team_id, name, sha256) VALUES (1, 0, 'tm2', 1, ?)",
            [hashlib.sha256(key.encode()).hexdigest()],
        )

    @contextlib.contextmanager
    def as_that_team():
        with monkeypatch.context() as patch:
            patch.setenv("CLOCHE_URL", url)
            patch.setenv("CLOCHE_API_KEY", key)
            yield

    return as_that_team
