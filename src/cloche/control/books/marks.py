"""Small facts by name, read and set inside the transaction that they describe."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from cloche.control import schema

_TABLE = schema.marks
_READ = sa.select(_TABLE.c.value).where(_TABLE.c.name == sa.bindparam("mark"))
_SET = _TABLE.update().where(_TABLE.c.name == sa.bindparam("mark"))


def mark(connection: sa.Connection, name: str) -> Any:
    return connection.scalar(_READ, {"mark": name})


def set_mark(connection: sa.Connection, name: str, value: object) -> None:
    if not connection.execute(_SET, {"mark": name, "value": value}).rowcount:
        connection.execute(_TABLE.insert(), {"name": name, "value": value})
