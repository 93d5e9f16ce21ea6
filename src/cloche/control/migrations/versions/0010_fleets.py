"""Regions and labels, a fleet's servers, and what its buckets hold."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def _columns(kind: Any, names: str, nullable: bool = True) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _table(name: str, key: str, *items: Any) -> None:
    op.create_table(name, *items, sa.PrimaryKeyConstraint(*key.split(), name=f"pk_{name}"))


def upgrade() -> None:
    kinds = ("sandboxes", "snapshots", "templates", "volumes")
    added = {table: _columns(sa.String, "region") for table in kinds}
    added["sandboxes"] += [
        sa.Column("labels", sa.JSON, nullable=False, server_default="{}"),
        sa.Column("is_stored", sa.Boolean, nullable=False, server_default=sa.false()),
        *_columns(sa.Integer, "reserved_cpus reserved_mib"),
    ]
    added["hosts"] = [
        *_columns(sa.String, "role state lease drained_by"),
        *_columns(sa.Double, "seen excused"),
        *_columns(sa.JSON, "report"),
    ]
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    _table(
        "changes",
        "id",
        *_columns(sa.BigInteger().with_variant(sa.Integer, "sqlite"), "id", False),
        *_columns(sa.Double, "time", False),
        *_columns(sa.String, "topic key", False),
    )
    _table(
        "holdings",
        "id",
        *_columns(sa.String, "id owner host_id", False),
        *_columns(sa.Double, "created", False),
        *_columns(sa.String, "region"),
        *_columns(sa.Boolean, "is_whole", False),
        *_columns(sa.BigInteger, "size_bytes", False),
        *_columns(sa.JSON, "files about", False),
    )
    _table(
        "objects",
        "id",
        *_columns(sa.String, "id checksum state", False),
        *_columns(sa.Double, "created", False),
        *_columns(sa.String, "region"),
    )
    _table(
        "parts",
        "holding_id object_id",
        *_columns(sa.String, "holding_id object_id", False),
        sa.ForeignKeyConstraint(
            ["holding_id"], ["holdings.id"], name="fk_parts_holding_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["object_id"], ["objects.id"], name="fk_parts_object_id"),
    )
    indexed = {"sandboxes": "host_id", "holdings": "owner", "objects": "checksum"}
    for table, name in (indexed | {"parts": "object_id"}).items():
        op.create_index(f"ix_{table}_{name}", table, [name])
