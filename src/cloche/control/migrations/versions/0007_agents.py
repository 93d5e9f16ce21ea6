"""The coding agents that teams have registered."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    team = sa.ForeignKey("teams.id", name="fk_agents_team_id")
    op.create_table(
        "agents",
        sa.Column("team_id", sa.String, team, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("definition", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("team_id", "name", name="pk_agents"),
    )
