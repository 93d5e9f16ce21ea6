"""A sandbox's init and nesting, and the last words of one that failed."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table in ("sandboxes", "snapshots"):
        op.add_column(table, sa.Column("init", sa.String))
        op.add_column(
            table, sa.Column("nested", sa.Boolean, nullable=False, server_default=sa.false())
        )
    op.add_column("sandboxes", sa.Column("end_detail", sa.String))
