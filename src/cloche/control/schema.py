"""The store's tables as they are now. Each change needs a migration in migrations/versions."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def _named() -> list[sa.schema.SchemaItem]:
    return [
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("created", sa.Double, nullable=False),
    ]


def _team() -> sa.Column[str]:
    return sa.Column("team_id", sa.String, sa.ForeignKey("teams.id"), nullable=False)


def _claimed() -> list[sa.schema.SchemaItem]:
    """What a Registry needs. The request columns make a retried create harmless."""
    return [
        *_named(),
        _team(),
        sa.Column("host_id", sa.String, sa.ForeignKey("hosts.id"), nullable=False),
        sa.Column("name", sa.String),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("request_key", sa.String),
        sa.Column("request_index", sa.Integer, nullable=False),
        sa.Column("request_hash", sa.String, nullable=False),
        sa.Column("key_id", sa.String),
        sa.UniqueConstraint("team_id", "name"),
        sa.UniqueConstraint("team_id", "request_key", "request_index"),
    ]


def _resource() -> list[sa.schema.SchemaItem]:
    """What all that has a machine shares."""
    return [
        *_claimed(),
        sa.Column("engine", sa.String, nullable=False),
        sa.Column("image", sa.String, nullable=False),
        sa.Column("image_digest", sa.String),
        sa.Column("cpus", sa.Integer, nullable=False),
        sa.Column("memory_mib", sa.Integer, nullable=False),
        sa.Column("disk_mib", sa.Integer, nullable=False),
        sa.Column("init", sa.String),
        sa.Column("nested", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("network", sa.JSON, nullable=False, server_default='"none"'),
        sa.Column("secrets", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("injections", sa.LargeBinary),
        sa.Column("region", sa.String),
    ]


def _of_a_sandbox() -> sa.Column[str]:
    key = sa.ForeignKey("sandboxes.id", ondelete="CASCADE")
    return sa.Column("sandbox_id", sa.String, key, primary_key=True)


def _of_a_port() -> list[sa.schema.SchemaItem]:
    port = sa.Column("port", sa.Integer, primary_key=True)
    return [_of_a_sandbox(), port, _team(), sa.Column("created", sa.Double, nullable=False)]


def _settings(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.JSON, nullable=False, server_default="{}")


teams = sa.Table(
    "teams",
    metadata,
    *_named(),
    sa.Column("name", sa.String, nullable=False, unique=True),
    _settings("limits"),
    _settings("retention"),
    sa.Column("network", sa.JSON),
    sa.Column("request_key", sa.String),
)

NOWHERE = "nowhere"
"""The host of what is in a fleet's bucket alone."""
# Only a fleet's servers have more than a name. `seen` is by the database's clock.
hosts = sa.Table(
    "hosts",
    metadata,
    *_named(),
    sa.Column("name", sa.String, nullable=False, unique=True),
    *(sa.Column(name, sa.String) for name in ("role", "state", "lease", "drained_by")),
    *(sa.Column(name, sa.Double) for name in ("seen", "excused")),
    sa.Column("report", sa.JSON),
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    *_named(),
    _team(),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("sha256", sa.String, nullable=False, unique=True),
    sa.Column("kind", sa.String, nullable=False, server_default="key"),
    sa.Column("role", sa.String, nullable=False, server_default="admin"),
    _settings("limits"),
    *(sa.Column(name, sa.JSON) for name in ("scopes", "groups")),
    *(sa.Column(name, sa.Double) for name in ("expires_at", "last_used", "revoked_at")),
    *(sa.Column(name, sa.String) for name in ("parent_id", "sandbox_id", "request_key")),
)

sandboxes = sa.Table(
    "sandboxes",
    metadata,
    *_resource(),
    sa.Column("isolation", sa.String, nullable=False),
    sa.Column("end_reason", sa.String),
    sa.Column("end_detail", sa.String),
    sa.Column("tags", sa.JSON, nullable=False),
    sa.Column("throwaway", sa.Boolean, nullable=False),
    sa.Column("parent_id", sa.String),
    sa.Column("snapshot_id", sa.String),
    sa.Column("template", sa.String),
    sa.Column("state_reason", sa.String),
    sa.Column("recovered_from", sa.Double),
    sa.Column("expires_at", sa.Double, index=True),
    sa.Column("on_expiry", sa.String, nullable=False, server_default="delete"),
    sa.Column("idle_timeout", sa.Double),
    sa.Column("auto_snapshots", sa.JSON),
    sa.Column("volumes", sa.JSON, nullable=False, server_default="{}"),
    _settings("labels"),
    # Whether what it rests in is in a fleet's bucket, and the size that it is about to run with.
    sa.Column("is_stored", sa.Boolean, nullable=False, server_default=sa.false()),
    *(sa.Column(name, sa.Integer) for name in ("reserved_cpus", "reserved_mib")),
    sa.Index(None, "host_id"),
    sa.Index(None, "team_id", "id"),
    sa.Index(None, "team_id", "state", "id"),
)

# The sandboxes' `tags` again, so that a search reads only what it finds.
tags = sa.Table(
    "tags",
    metadata,
    _of_a_sandbox(),
    sa.Column("key", sa.String, primary_key=True),
    sa.Column("value", sa.String, nullable=False),
    sa.Index(None, "key", "value", "sandbox_id"),
)

snapshots = sa.Table(
    "snapshots",
    metadata,
    *_resource(),
    sa.Column("sandbox_id", sa.String, nullable=False, index=True),
    sa.Column("memory", sa.Boolean, nullable=False),
    sa.Column("size_bytes", sa.BigInteger, nullable=False),
    sa.Column("added_bytes", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("automatic", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("expires_at", sa.Double, index=True),
)

volumes = sa.Table(
    "volumes",
    metadata,
    *_claimed(),
    sa.Column("size_mib", sa.Integer, nullable=False),
    sa.Column("region", sa.String),
)

attachments = sa.Table(
    "attachments",
    metadata,
    _of_a_sandbox(),
    sa.Column("path", sa.String, primary_key=True),
    sa.Column("volume_id", sa.String, sa.ForeignKey("volumes.id"), nullable=False, index=True),
    sa.Column("read_only", sa.Boolean, nullable=False),
)

# `salt` goes into the signature of each link. `revoked` has the expiry of links, by their nonce.
previews = sa.Table(
    "previews",
    metadata,
    *_of_a_port(),
    sa.Column("public", sa.Boolean, nullable=False),
    sa.Column("as_localhost", sa.Boolean, nullable=False),
    sa.Column("service_workers", sa.Boolean, nullable=False),
    sa.Column("salt", sa.String, nullable=False),
    sa.Column("revoked", sa.JSON, nullable=False),
)

published = sa.Table(
    "published",
    metadata,
    *_of_a_port(),
    sa.Column("host_id", sa.String, sa.ForeignKey("hosts.id"), nullable=False),
    sa.Column("address", sa.String, nullable=False),
    sa.Column("host_port", sa.Integer, nullable=False),
    sa.Column("dedicated", sa.String),
    sa.Column("allow_from", sa.JSON, nullable=False),
    sa.UniqueConstraint("host_id", "address", "host_port"),
)

ssh_keys = sa.Table(
    "ssh_keys",
    metadata,
    *_claimed(),
    sa.Column("public_key", sa.String, nullable=False),
    sa.Column("fingerprint", sa.String, nullable=False),
    sa.UniqueConstraint("fingerprint", "team_id"),
)

agents = sa.Table(
    "agents",
    metadata,
    _team(),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("definition", sa.JSON, nullable=False),
    sa.PrimaryKeyConstraint("team_id", "name"),
)

events = sa.Table(
    "events",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("team_id", sa.String, nullable=False),
    sa.Column("sandbox_id", sa.String, nullable=False, index=True),
    sa.Column("name", sa.String, index=True),
    sa.Column("state", sa.String, nullable=False),
    sa.Column("reason", sa.String, nullable=False),
    sqlite_autoincrement=True,
)

# `delivered` is the id of the last event that it has taken.
webhooks = sa.Table(
    "webhooks",
    metadata,
    *_claimed(),
    sa.Column("url", sa.String, nullable=False),
    sa.Column("states", sa.JSON),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.Column("delivered", sa.BigInteger, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("last_error", sa.String),
)

# A template's `name` is FAMILY:VERSION.
templates = sa.Table(
    "templates",
    metadata,
    *_resource(),
    sa.Column("family", sa.String, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("start", sa.JSON),
    sa.Column("pool_size", sa.Integer, nullable=False),
    sa.Column("size_bytes", sa.BigInteger, nullable=False),
    sa.Column("share_hash", sa.String, unique=True),
)

images = sa.Table(
    "images",
    metadata,
    *_named(),
    _team(),
    sa.Column("name", sa.String),
    sa.Column("origin", sa.String, nullable=False),
    sa.Column("image_digest", sa.String, nullable=False),
    sa.Column("content_key", sa.String, nullable=False),
    sa.Column("manifest_digest", sa.String),
    sa.Column("key_id", sa.String),
    sa.UniqueConstraint("team_id", "name"),
)

secrets = sa.Table(
    "secrets",
    metadata,
    *_named(),
    _team(),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("usage", sa.JSON, nullable=False),
    sa.Column("value_count", sa.Integer, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.UniqueConstraint("team_id", "name"),
)

# What another vendor's API keeps about a thing. It goes with each thing that it names.
ANNEXED = {
    "sandbox_id": "sandboxes",
    "snapshot_id": "snapshots",
    "template_id": "templates",
    "volume_id": "volumes",
}
annexes = sa.Table(
    "annexes",
    metadata,
    sa.Column(
        "team_id", sa.String, sa.ForeignKey("teams.id", ondelete="CASCADE"), primary_key=True
    ),
    *(sa.Column(name, sa.String, primary_key=True) for name in ("kind", "key")),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("document", sa.JSON, nullable=False),
    *(
        sa.Column(name, sa.String, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), index=True)
        for name, table in ANNEXED.items()
    ),
)

# How far a piece of bookkeeping has come.
marks = sa.Table(
    "marks",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("value", sa.JSON, nullable=False),
)

# The last reading of each running sandbox that is in `usage`.
meters = sa.Table(
    "meters",
    metadata,
    sa.Column("sandbox_id", sa.String, primary_key=True),
    sa.Column("reading", sa.JSON, nullable=False),
    sa.Column("owner", sa.JSON),
)

# The same use is here several times: under its team, its key, its sandbox and each of its tags.
# So a report reads little more than the rows that it shows.
AMOUNTS = ("cpu_seconds", "running_seconds", "memory_gib_hours", "storage_gib_hours")
AMOUNTS_AND_COST = (*AMOUNTS, "bytes_in", "bytes_out", "cost")
usage = sa.Table(
    "usage",
    metadata,
    sa.Column("span", sa.Integer, primary_key=True),
    *(sa.Column(name, sa.String, primary_key=True) for name in ("dimension", "team_id", "value")),
    sa.Column("start", sa.BigInteger, primary_key=True),
    sa.Column("name", sa.String),
    *(sa.Column(name, sa.Double, nullable=False) for name in AMOUNTS_AND_COST),
    sa.Index(None, "team_id", "start"),
    sqlite_with_rowid=False,
)

# Each team has a chain of its own. What is of no team has the `team_id` "".
audit = sa.Table(
    "audit",
    metadata,
    sa.Column("team_id", sa.String, primary_key=True),
    sa.Column("id", sa.BigInteger, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("status", sa.Integer),
    *(sa.Column(name, sa.String) for name in ("actor_id", "actor", "address", "operation")),
    *(sa.Column(name, sa.String) for name in ("target", "detail", "outcome", "code")),
    *(sa.Column(name, sa.String) for name in ("request_id", "previous", "hash")),
    sa.Index(None, "team_id", "time"),
    *(
        sa.Index(None, "team_id", name, "id")
        for name in ("actor", "operation", "target", "outcome")
    ),
)

changes = sa.Table(
    "changes",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    *(sa.Column(name, sa.String, nullable=False) for name in ("topic", "key")),
)

# A folder in a fleet's bucket. Of an owner's that are whole, the newest counts.
holdings = sa.Table(
    "holdings",
    metadata,
    *_named(),
    sa.Column("owner", sa.String, nullable=False, index=True),
    sa.Column("host_id", sa.String, nullable=False),
    sa.Column("region", sa.String),
    sa.Column("is_whole", sa.Boolean, nullable=False),
    sa.Column("size_bytes", sa.BigInteger, nullable=False),
    *(sa.Column(name, sa.JSON, nullable=False) for name in ("files", "about")),
)

objects = sa.Table(
    "objects",
    metadata,
    *_named(),
    sa.Column("region", sa.String),
    sa.Column("checksum", sa.String, nullable=False, index=True),
    sa.Column("state", sa.String, nullable=False),
)

parts = sa.Table(
    "parts",
    metadata,
    sa.Column(
        "holding_id", sa.String, sa.ForeignKey("holdings.id", ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("object_id", sa.String, sa.ForeignKey("objects.id"), primary_key=True, index=True),
)


def makeup_of(row: sa.Row[Any]) -> dict[str, object]:
    """The columns that a fork, a snapshot or a template takes from its source."""
    names = ("engine", "image", "image_digest", "cpus", "memory_mib", "disk_mib", "init", "nested")
    return {name: getattr(row, name) for name in (*names, "region")}
