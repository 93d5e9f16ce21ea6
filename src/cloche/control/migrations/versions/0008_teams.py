"""Teams' settings, scoped keys, usage and the audit log. Earlier keys become admins'."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def _columns(kind: Any, names: str, nullable: bool = True) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _with_default(name: str, kind: Any, default: str) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=default)


def _table(name: str, key: str, *columns: sa.Column[Any], **options: Any) -> None:
    op.create_table(
        name, *columns, sa.PrimaryKeyConstraint(*key.split(), name=f"pk_{name}"), **options
    )


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, list(columns))


def upgrade() -> None:
    added = {
        "teams": [
            *(_with_default(name, sa.JSON, "{}") for name in ("limits", "retention")),
            sa.Column("network", sa.JSON),
            sa.Column("request_key", sa.String),
        ],
        "api_keys": [
            _with_default("kind", sa.String, "key"),
            _with_default("role", sa.String, "admin"),
            _with_default("limits", sa.JSON, "{}"),
            *_columns(sa.JSON, "scopes groups"),
            *_columns(sa.Double, "expires_at last_used revoked_at"),
            *_columns(sa.String, "parent_id sandbox_id request_key"),
        ],
    }
    for table in (
        "sandboxes",
        "snapshots",
        "templates",
        "volumes",
        "images",
        "webhooks",
        "ssh_keys",
    ):
        added[table] = _columns(sa.String, "key_id")
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    _table("marks", "name", *_columns(sa.String, "name", False), *_columns(sa.JSON, "value", False))
    _table(
        "meters",
        "sandbox_id",
        *_columns(sa.String, "sandbox_id", False),
        *_columns(sa.JSON, "reading", False),
        *_columns(sa.JSON, "owner"),
    )
    _table(
        "usage",
        "span dimension team_id value start",
        *_columns(sa.Integer, "span", False),
        *_columns(sa.String, "dimension team_id value", False),
        *_columns(sa.BigInteger, "start", False),
        *_columns(sa.String, "name"),
        *_columns(sa.Double, "cpu_seconds running_seconds memory_gib_hours", False),
        *_columns(sa.Double, "storage_gib_hours bytes_in bytes_out cost", False),
        sqlite_with_rowid=False,
    )
    _index("usage", "team_id", "start")
    _table(
        "audit",
        "team_id id",
        *_columns(sa.String, "team_id", False),
        *_columns(sa.BigInteger, "id", False),
        *_columns(sa.Double, "time", False),
        *_columns(sa.Integer, "status"),
        *_columns(sa.String, "actor_id actor address operation target detail outcome code"),
        *_columns(sa.String, "request_id previous hash"),
    )
    _index("audit", "team_id", "time")
    for name in ("actor", "operation", "target", "outcome"):
        _index("audit", "team_id", name, "id")
