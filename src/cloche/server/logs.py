"""The server's log: a JSON object to a line, with the id of the request that led to it."""

from __future__ import annotations

import datetime
import json
import logging
import logging.handlers
import sys
from collections.abc import Callable
from pathlib import Path

from cloche.api.visits import request_id


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.datetime.fromtimestamp(record.created, datetime.timezone.utc)
        fields = {
            "time": moment.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
        }
        fields |= {"logger": record.name, "message": record.getMessage()}
        more = {"request_id": request_id.get(), **getattr(record, "facts", {})}
        more["exception"] = record.exc_info and self.formatException(record.exc_info)
        return json.dumps(fields | {name: value for name, value in more.items() if value})


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in record.message)
        words = (self.formatTime(record), record.levelname, request_id.get(), text)
        return " ".join(filter(None, words))


def start(path: Path, style: str, *, to_stderr: bool) -> None:
    """A terminal gets text, whatever the style."""
    file = logging.handlers.RotatingFileHandler(path, maxBytes=8 << 20, backupCount=1)
    handlers: list[logging.Handler] = [file, *[logging.StreamHandler()] * to_stderr]
    for each in handlers:
        is_text = style == "text" or (each is not file and sys.stderr.isatty())
        each.setFormatter(_Text() if is_text else _Json())
    logging.basicConfig(handlers=handlers)
    logging.getLogger("cloche").setLevel(logging.INFO)


def withhold(is_private: Callable[[str], bool]) -> None:
    """An error may quote a sandbox. In a line about a private one, errors are cut to their kind."""

    def cut(record: logging.LogRecord) -> bool:
        given = record.args if isinstance(record.args, tuple) else ()
        if any(isinstance(each, str) and is_private(each) for each in given):
            record.args = tuple(
                type(it).__name__ if isinstance(it, Exception) else it for it in given
            )
        return True

    for each in logging.getLogger().handlers:
        each.addFilter(cut)
