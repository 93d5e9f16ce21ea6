"""Deadlines, tags that can be searched, volumes, events and webhooks."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def _claimed(table: str) -> list[sa.schema.SchemaItem]:
    team = sa.ForeignKey("teams.id", name=f"fk_{table}_team_id")
    host = sa.ForeignKey("hosts.id", name=f"fk_{table}_host_id")
    request = ("team_id", "request_key", "request_index")
    return [
        sa.Column("id", sa.String),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("team_id", sa.String, team, nullable=False),
        sa.Column("host_id", sa.String, host, nullable=False),
        sa.Column("name", sa.String),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("request_key", sa.String),
        sa.Column("request_index", sa.Integer, nullable=False),
        sa.Column("request_hash", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        sa.UniqueConstraint("team_id", "name", name=f"uq_{table}_team_id_name"),
        sa.UniqueConstraint(*request, name=f"uq_{table}_{'_'.join(request)}"),
    ]


def _sandbox(table: str) -> sa.Column[str]:
    key = sa.ForeignKey("sandboxes.id", name=f"fk_{table}_sandbox_id", ondelete="CASCADE")
    return sa.Column("sandbox_id", sa.String, key, nullable=False)


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, list(columns))


def upgrade() -> None:
    _widen_sandboxes_and_snapshots()
    _add_tags()
    _add_volumes()
    _add_events()


def _widen_sandboxes_and_snapshots() -> None:
    for column in (
        sa.Column("state_reason", sa.String),
        *(sa.Column(name, sa.Double) for name in ("recovered_from", "expires_at", "idle_timeout")),
        sa.Column("on_expiry", sa.String, nullable=False, server_default="delete"),
        sa.Column("auto_snapshots", sa.JSON),
        sa.Column("volumes", sa.JSON, nullable=False, server_default="{}"),
    ):
        op.add_column("sandboxes", column)
    op.execute("UPDATE sandboxes SET state_reason = coalesce(end_reason, 'created')")
    for column in (
        sa.Column("automatic", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("expires_at", sa.Double),
        sa.Column("added_bytes", sa.BigInteger, nullable=False, server_default="0"),
    ):
        op.add_column("snapshots", column)
    op.execute("UPDATE snapshots SET added_bytes = size_bytes")
    _index("sandboxes", "team_id", "id")
    _index("sandboxes", "team_id", "state", "id")
    _index("sandboxes", "expires_at")
    _index("snapshots", "expires_at")
    _index("snapshots", "sandbox_id")


def _add_tags() -> None:
    tags = op.create_table(
        "tags",
        _sandbox("tags"),
        sa.Column("key", sa.String, nullable=False),
        sa.Column("value", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("sandbox_id", "key", name="pk_tags"),
    )
    _index("tags", "key", "value", "sandbox_id")
    sandboxes = sa.table("sandboxes", sa.column("id"), sa.column("tags", sa.JSON))
    rows = [
        {"sandbox_id": row.id, "key": key, "value": value}
        for row in op.get_bind().execute(sa.select(sandboxes))
        for key, value in row.tags.items()
    ]
    op.bulk_insert(tags, rows)


def _add_volumes() -> None:
    op.create_table(
        "volumes", *_claimed("volumes"), sa.Column("size_mib", sa.Integer, nullable=False)
    )
    volume = sa.ForeignKey("volumes.id", name="fk_attachments_volume_id")
    op.create_table(
        "attachments",
        _sandbox("attachments"),
        sa.Column("path", sa.String, nullable=False),
        sa.Column("volume_id", sa.String, volume, nullable=False),
        sa.Column("read_only", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("sandbox_id", "path", name="pk_attachments"),
    )
    _index("attachments", "volume_id")


def _add_events() -> None:
    op.create_table(
        "events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        *(sa.Column(n, sa.String, nullable=False) for n in ("team_id", "sandbox_id", "state")),
        sa.Column("name", sa.String),
        sa.Column("reason", sa.String, nullable=False),
        sqlite_autoincrement=True,
    )
    _index("events", "sandbox_id")
    _index("events", "name")
    op.create_table(
        "webhooks",
        *_claimed("webhooks"),
        sa.Column("url", sa.String, nullable=False),
        sa.Column("states", sa.JSON),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.Column("delivered", sa.BigInteger, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("last_error", sa.String),
    )
