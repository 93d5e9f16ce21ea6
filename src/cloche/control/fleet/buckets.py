"""Buckets that speak S3. Every call is slow: for a thread."""

from __future__ import annotations

import contextlib
import itertools
import logging
import re
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from cloche.config.fleet import BucketSettings, FleetSettings
from cloche.control.store import OutageError
from cloche.errors import InvalidArgumentError

_IN_ONE_REQUEST, _PART = 16 << 20, 16 << 20
_BACKOFF = {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=2), "base": 2}
_QUIET = 10
log = logging.getLogger(__name__)


class BucketUnavailableError(OutageError):
    pass


def _client(settings: BucketSettings, retries: int, timeout: str) -> S3Store:
    secret = settings.secret_key and settings.secret_key.get_secret_value()
    given = {"endpoint": settings.endpoint, "region": settings.aws_region}
    given |= {"access_key_id": settings.access_key, "secret_access_key": secret or None}
    options: Any = {name: value for name, value in given.items() if value}
    options["client_options"] = {"allow_http": True, "connect_timeout": "3s", "timeout": timeout}
    options["retry_config"] = {"max_retries": retries, "backoff": _BACKOFF}
    options["retry_config"]["retry_timeout"] = timedelta(seconds=30)
    return S3Store(settings.bucket, prefix=settings.prefix.strip("/") or None, **options)


class Bucket:
    def __init__(self, settings: BucketSettings) -> None:
        self.name, self._quiet_until = settings.bucket, 0.0
        with self._explained():
            self._patient, self._quick = _client(settings, 4, "10m"), _client(settings, 1, "3s")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except BaseError as error:
            said = re.sub(r"\s+", " ", str(error).partition("Debug source")[0])[:500].strip()
            raise self._failure(said) from None

    def _failure(self, cause: str) -> BucketUnavailableError:
        error = BucketUnavailableError(f"the bucket {self.name!r} fails", cause)
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET
            log.warning("%s", error)
        return error

    def put(self, name: str, pieces: Iterable[bytes]) -> None:
        first, rest = bytearray(), iter(pieces)
        while len(first) < _IN_ONE_REQUEST and (piece := next(rest, None)) is not None:
            first += piece
        try:
            with self._explained():
                if len(first) < _IN_ONE_REQUEST:
                    obstore.put(self._patient, name, bytes(first), use_multipart=False)
                else:
                    whole = itertools.chain([bytes(first)], rest)
                    obstore.put(self._patient, name, whole, chunk_size=_PART, max_concurrency=2)
        except FileNotFoundError as error:
            if error.filename:
                raise
            raise self._failure("it does not exist") from None

    def get(self, name: str) -> Iterator[bytes]:
        """Raises FileNotFoundError."""
        with self._explained():
            yield from map(bytes, obstore.get(self._patient, name).stream(1 << 20))

    def glance(self, name: str) -> bytes | None:
        """At a small one, with little patience."""
        with self._explained(), contextlib.suppress(FileNotFoundError):
            return bytes(obstore.get(self._quick, name).bytes())
        return None

    def delete(self, *names: str) -> None:
        with self._explained(), contextlib.suppress(FileNotFoundError):
            obstore.delete(self._patient, list(names))


class Buckets:
    """Each region has its own. What is bound to none is in the usual one."""

    def __init__(self, settings: FleetSettings) -> None:
        self.by_region: dict[str | None, Bucket] = {None: Bucket(settings.storage)}
        self.by_region |= {each.name: Bucket(each) for each in settings.regions}

    def __getitem__(self, region: str | None) -> Bucket:
        if region not in self.by_region:
            known = ", ".join(filter(None, self.by_region)) or "none"
            raise InvalidArgumentError(f"there is no region {region!r}", f"The fleet has {known}.")
        return self.by_region[region]
