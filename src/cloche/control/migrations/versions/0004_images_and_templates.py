"""Users' images, and templates. Older sandboxes and snapshots are of built-in images."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _of_a_team(table: str) -> list[sa.schema.SchemaItem]:
    team = sa.ForeignKey("teams.id", name=f"fk_{table}_team_id")
    return [
        sa.Column("id", sa.String),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("team_id", sa.String, team, nullable=False),
        sa.Column("name", sa.String),
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        sa.UniqueConstraint("team_id", "name", name=f"uq_{table}_team_id_name"),
    ]


def _required(kind: Any, *names: str) -> list[sa.schema.SchemaItem]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    for table in ("sandboxes", "snapshots"):
        op.add_column(table, sa.Column("image_digest", sa.String))
    op.add_column("sandboxes", sa.Column("template", sa.String))
    op.create_table(
        "images",
        *_of_a_team("images"),
        *_required(sa.String, "origin", "image_digest", "content_key"),
        sa.Column("manifest_digest", sa.String),
    )
    host = sa.ForeignKey("hosts.id", name="fk_templates_host_id")
    request = ("team_id", "request_key", "request_index")
    op.create_table(
        "templates",
        *_of_a_team("templates"),
        sa.Column("host_id", sa.String, host, nullable=False),
        *_required(sa.String, "state", "engine", "image", "family", "request_hash"),
        *_required(sa.Integer, "cpus", "memory_mib", "disk_mib", "version", "pool_size"),
        *_required(sa.Integer, "request_index"),
        *(sa.Column(n, sa.String) for n in ("image_digest", "init", "request_key", "share_hash")),
        sa.Column("nested", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("network", sa.JSON, nullable=False, server_default='"none"'),
        sa.Column("secrets", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("start", sa.JSON),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.UniqueConstraint(*request, name=f"uq_templates_{'_'.join(request)}"),
        sa.UniqueConstraint("share_hash", name="uq_templates_share_hash"),
    )
