"""Teams, hosts, keys, sandboxes and snapshots."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _create(table: str, *items: sa.schema.SchemaItem) -> None:
    op.create_table(
        table,
        sa.Column("id", sa.String),
        sa.Column("created", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        *items,
    )


def _reference(table: str, column: str, target: str) -> sa.Column[str]:
    key = sa.ForeignKey(f"{target}.id", name=f"fk_{table}_{column}")
    return sa.Column(column, sa.String, key, nullable=False)


def _unique(table: str, *columns: str) -> sa.UniqueConstraint:
    return sa.UniqueConstraint(*columns, name=f"uq_{table}_{'_'.join(columns)}")


def _create_resource(table: str, *items: sa.schema.SchemaItem) -> None:
    texts = ("state", "engine", "image", "request_hash")
    numbers = ("cpus", "memory_mib", "disk_mib", "request_index")
    _create(
        table,
        _reference(table, "team_id", "teams"),
        _reference(table, "host_id", "hosts"),
        sa.Column("name", sa.String),
        sa.Column("request_key", sa.String),
        *(sa.Column(name, sa.String, nullable=False) for name in texts),
        *(sa.Column(name, sa.Integer, nullable=False) for name in numbers),
        _unique(table, "team_id", "name"),
        _unique(table, "team_id", "request_key", "request_index"),
        *items,
    )


def upgrade() -> None:
    for table in ("teams", "hosts"):
        _create(table, sa.Column("name", sa.String, nullable=False), _unique(table, "name"))
    _create(
        "api_keys",
        _reference("api_keys", "team_id", "teams"),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("sha256", sa.String, nullable=False),
        _unique("api_keys", "sha256"),
    )
    _create_resource(
        "sandboxes",
        sa.Column("isolation", sa.String, nullable=False),
        sa.Column("end_reason", sa.String),
        sa.Column("tags", sa.JSON, nullable=False),
        sa.Column("throwaway", sa.Boolean, nullable=False),
        sa.Column("parent_id", sa.String),
        sa.Column("snapshot_id", sa.String),
    )
    _create_resource(
        "snapshots",
        sa.Column("sandbox_id", sa.String, nullable=False),
        sa.Column("memory", sa.Boolean, nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
    )
