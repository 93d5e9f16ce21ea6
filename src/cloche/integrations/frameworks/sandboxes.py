"""Making a framework's sandboxes, and the images for them."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import weakref
from collections.abc import AsyncIterator, Mapping
from typing import Any

import anyio

from cloche import AsyncSandbox, ClocheError

OPEN_NETWORK = {"allow": ["public", "packages"]}
"""What Docker gives a container or a build. A company's package sources need not be public."""

_MAX_TAG = 1024
_builds: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()


@contextlib.asynccontextmanager
async def being_made(
    framework: str, tags: Mapping[str, str], **options: Any
) -> AsyncIterator[AsyncSandbox]:
    """Yields a new sandbox. It is deleted if the create or the block fails, or is cancelled."""
    name = f"{framework}-{secrets.token_hex(6)}"
    tags = {key: value[:_MAX_TAG] for key, value in tags.items()} | {"framework": framework}
    try:
        yield await AsyncSandbox.create(name=name, tags=tags, **options)
    except BaseException:
        with anyio.CancelScope(shield=True), contextlib.suppress(ClocheError):
            await (await AsyncSandbox.get(name)).delete(force=True)
        raise


def turn_to_build(image: str) -> asyncio.Lock:
    """Samples start together, and one build serves them all."""
    return _builds.setdefault(image, asyncio.Lock())
