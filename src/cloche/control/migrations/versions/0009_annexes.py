"""What other vendors' APIs keep beside Cloche's own rows, and the headers that they add."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_OWNERS = {
    "sandbox_id": "sandboxes",
    "snapshot_id": "snapshots",
    "template_id": "templates",
    "volume_id": "volumes",
}


def upgrade() -> None:
    for table in ("sandboxes", "snapshots", "templates"):
        op.add_column(table, sa.Column("injections", sa.LargeBinary))
    op.create_table(
        "annexes",
        *(sa.Column(name, sa.String, nullable=False) for name in ("team_id", "kind", "key")),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("document", sa.JSON, nullable=False),
        *(sa.Column(name, sa.String) for name in _OWNERS),
        sa.PrimaryKeyConstraint("team_id", "kind", "key", name="pk_annexes"),
        *(
            sa.ForeignKeyConstraint(
                [name], [f"{table}.id"], name=f"fk_annexes_{name}", ondelete="CASCADE"
            )
            for name, table in {"team_id": "teams", **_OWNERS}.items()
        ),
    )
    for name in _OWNERS:
        op.create_index(f"ix_annexes_{name}", "annexes", [name])
