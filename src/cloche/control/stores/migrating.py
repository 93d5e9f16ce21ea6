"""Brings a database's tables up to date."""

from __future__ import annotations

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from cloche.errors import ClocheError


def migrate(connection: sa.Connection, name: object) -> None:
    config = Config(attributes={"connection": connection})
    folder = str(Path(__file__).parent.with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError:
        raise ClocheError(f"{name} is from a newer Cloche", "Upgrade Cloche.") from None
