"""Secrets, and the policy and secrets of each sandbox and snapshot. Older ones had no network."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table in ("sandboxes", "snapshots"):
        op.add_column(table, sa.Column("network", sa.JSON, nullable=False, server_default='"none"'))
        op.add_column(table, sa.Column("secrets", sa.JSON, nullable=False, server_default="[]"))
    team = sa.ForeignKey("teams.id", name="fk_secrets_team_id")
    op.create_table(
        "secrets",
        sa.Column("id", sa.String),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("team_id", sa.String, team, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("updated", sa.Double, nullable=False),
        sa.Column("usage", sa.JSON, nullable=False),
        sa.Column("value_count", sa.Integer, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_secrets"),
        sa.UniqueConstraint("team_id", "name", name="uq_secrets_team_id_name"),
    )
