"""Lets one async test drive both of Vercel's Python SDKs, and notes which methods it has called."""

import contextlib
import inspect
import sys

import vercel.sandbox
import vercel.sandbox.sync

_SYNC_NAMES = {"aclose": "close", "SandboxClient": "SyncSandboxClient"}
_OF_VALUES = ("models", "state", "options", "errors", "protocols")


def _is_a_handle(kind):
    module = kind.__module__
    return module.startswith("vercel.sandbox") and not module.endswith(_OF_VALUES)


def _as_async(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_as_async, value))
    return AsIfAsync(value) if _is_a_handle(type(value)) else value


def _as_it_is(value):
    if isinstance(value, dict):
        return {key: _as_it_is(each) for key, each in value.items()}
    return value._inner if isinstance(value, AsIfAsync) else value


class AsIfAsync:
    """A plain object, or a method's result, which can be awaited, entered or iterated."""

    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        found = getattr(self._inner, _SYNC_NAMES.get(name, name))
        if not inspect.isroutine(found):
            return _as_async(found)
        return lambda *args, **named: AsIfAsync(found(*map(_as_it_is, args), **_as_it_is(named)))

    def __await__(self):
        yield from ()
        return _as_async(self._inner)

    async def __aenter__(self):
        return _as_async(self._inner.__enter__())

    async def __aexit__(self, *error):
        return self._inner.__exit__(*error)

    async def __aiter__(self):
        for each in self._inner:
            yield _as_async(each)


def plain(value):
    """For a method that is not async in either SDK."""
    return _as_it_is(value)


def public_methods(is_sync):
    """Each one's code, by its name. What other libraries lend a class is left out."""
    module, found = vercel.sandbox.sync if is_sync else vercel.sandbox, {}
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.isfunction(thing):
            found[f"sandbox.{name}"] = inspect.unwrap(thing).__code__
        elif inspect.isclass(thing) and _is_a_handle(thing):
            whole = thing.__subclasses__()[0] if inspect.isabstract(thing) else thing
            for method, each in inspect.getmembers(whole, inspect.isroutine):
                is_own = getattr(each, "__module__", None) and each.__module__.startswith("vercel.")
                if is_own and not method.startswith("_"):
                    found[f"{name.removeprefix('Sync')}.{method}"] = inspect.unwrap(each).__code__
    return found


@contextlib.contextmanager
def noting_calls(called):
    sys.setprofile(lambda frame, event, _: event == "call" and called.add(frame.f_code))
    try:
        yield
    finally:
        sys.setprofile(None)
