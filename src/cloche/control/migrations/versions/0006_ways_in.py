"""Previews, published ports and SSH keys."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def _key(table: str, column: str, target: str, ondelete: str | None = None) -> sa.Column[str]:
    key = sa.ForeignKey(f"{target}.id", name=f"fk_{table}_{column}", ondelete=ondelete)
    return sa.Column(column, sa.String, key, nullable=False)


def _unique(table: str, *columns: str) -> sa.UniqueConstraint:
    return sa.UniqueConstraint(*columns, name=f"uq_{table}_{'_'.join(columns)}")


def _of_a_port(table: str) -> list[sa.schema.SchemaItem]:
    return [
        _key(table, "sandbox_id", "sandboxes", "CASCADE"),
        sa.Column("port", sa.Integer, nullable=False),
        _key(table, "team_id", "teams"),
        sa.Column("created", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("sandbox_id", "port", name=f"pk_{table}"),
    ]


def upgrade() -> None:
    op.create_table(
        "previews",
        *_of_a_port("previews"),
        sa.Column("public", sa.Boolean, nullable=False),
        sa.Column("as_localhost", sa.Boolean, nullable=False),
        sa.Column("service_workers", sa.Boolean, nullable=False),
        sa.Column("salt", sa.String, nullable=False),
        sa.Column("revoked", sa.JSON, nullable=False),
    )
    op.create_table(
        "published",
        *_of_a_port("published"),
        _key("published", "host_id", "hosts"),
        sa.Column("address", sa.String, nullable=False),
        sa.Column("host_port", sa.Integer, nullable=False),
        sa.Column("dedicated", sa.String),
        sa.Column("allow_from", sa.JSON, nullable=False),
        _unique("published", "host_id", "address", "host_port"),
    )
    texts = ("state", "request_hash", "public_key", "fingerprint")
    op.create_table(
        "ssh_keys",
        sa.Column("id", sa.String),
        sa.Column("created", sa.Double, nullable=False),
        _key("ssh_keys", "team_id", "teams"),
        _key("ssh_keys", "host_id", "hosts"),
        *(sa.Column(name, sa.String) for name in ("name", "request_key")),
        *(sa.Column(name, sa.String, nullable=False) for name in texts),
        sa.Column("request_index", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_ssh_keys"),
        _unique("ssh_keys", "team_id", "name"),
        _unique("ssh_keys", "team_id", "request_key", "request_index"),
        _unique("ssh_keys", "fingerprint", "team_id"),
    )
