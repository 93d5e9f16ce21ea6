"""Points Vercel's Python SDK at Cloche when it is imported. `cloche env vercel` puts this in play.

Every Python in that shell loads it, so it imports little, and needs nothing of Cloche's.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_URL, _KEY = os.environ.get("CLOCHE_VERCEL_URL"), os.environ.get("CLOCHE_VERCEL_KEY")
_STAND_INS_END = ".Im5vIGtleSI"


def _set_address(options: Any) -> None:
    if not hasattr(options, "DEFAULT_SANDBOX_API_BASE_URL"):
        raise ImportError("Cloche can't redirect this version of vercel-sandbox")
    options.DEFAULT_SANDBOX_API_BASE_URL = _URL
    _resolve_previews()


def _resolve_previews() -> None:
    """They have names under localhost, which browsers know and many resolvers do not."""
    import re
    import socket

    usual = socket.getaddrinfo

    def getaddrinfo(host: Any, *arguments: Any, **options: Any) -> Any:
        name = host.decode("latin-1") if isinstance(host, bytes) else str(host)
        is_preview = re.fullmatch(r"\d+-sb\w{18}\.localhost", name)
        return usual("localhost" if is_preview else host, *arguments, **options)

    socket.getaddrinfo = getaddrinfo


def _add_key(api_client: Any) -> None:
    """Only in place of the stand-in, and only for a client that has Cloche's address."""
    from dataclasses import replace

    usual = api_client.SandboxApiClient.__init__

    def initialise(self: Any, *, base_url: str, credentials_factory: Any, **options: Any) -> None:
        async def with_key() -> Any:
            found = await credentials_factory()
            return replace(found, token=_KEY) if found.token.endswith(_STAND_INS_END) else found

        factory = with_key if base_url == _URL and _KEY else credentials_factory
        usual(self, base_url=base_url, credentials_factory=factory, **options)

    api_client.SandboxApiClient.__init__ = initialise


def _set_health_check(interactive_session: Any) -> None:
    """It would try HTTPS for a second before each shell."""
    usual = interactive_session.health_url
    interactive_session.health_url = lambda url: (
        f"{_URL}/health" if "/vercel/v2/" in url else usual(url)
    )


_PATCHES = {
    "vercel.sandbox._internal.options": _set_address,
    "vercel.sandbox._internal.api_client": _add_key,
    "vercel.sandbox._internal.interactive_session": _set_health_check,
}


class _Patching:
    """Stands in for a module's loader."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._loader.exec_module(module)
        _PATCHES[module.__name__](module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = (each for each in sys.meta_path if not isinstance(each, _Finder))
        for finder in others if name in _PATCHES else ():
            if spec := finder.find_spec(name, path, target):
                loader: Any = _Patching(spec.loader)
                spec.loader = loader
                return spec
        return None


def _run_the_one_that_this_hides() -> None:
    from importlib.machinery import PathFinder

    here = os.path.dirname(os.path.abspath(__file__))
    places = [os.path.abspath(each) for each in sys.path]
    later = places[places.index(here) :] if here in places else []
    spec = PathFinder.find_spec("sitecustomize", [each for each in later if each != here])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if _URL:
    sys.meta_path.insert(0, _Finder())
_run_the_one_that_this_hides()
