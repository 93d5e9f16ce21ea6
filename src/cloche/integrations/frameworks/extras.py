"""The error for an adapter whose framework is not installed."""

from __future__ import annotations

import importlib.util


def require(module: str, *, extra: str, python: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(
            f"this adapter needs {module}: install Cloche with its extra '{extra}', as by "
            f'`pip install ".[{extra}]"` in its folder, on Python {python} or later',
            name=module,
        )
