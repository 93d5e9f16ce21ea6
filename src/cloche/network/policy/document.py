"""A whole policy: from the form that users write, and back to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cloche.errors import InvalidArgumentError
from cloche.network.policy.hosts import Url
from cloche.network.policy.rules import MAX_RULE, Rule, ports_in

NONE, PACKAGES, PUBLIC = "none", "packages", "public"
MAX_RULES = 1000
_HINT = "docs/network.md describes policies and rules."
_KEYS = ("allow", "deny", "max_connections", "max_mb_per_s")
_RULE_KEYS = ("host", "ports", "methods", "path", "handler")
Entry = Rule | str
"""A rule, or the name of a preset."""
Document = str | dict[str, Any]


@dataclass(frozen=True)
class Policy:
    allow: tuple[Entry, ...] = ()
    deny: tuple[Entry, ...] = ()
    max_connections: int | None = None
    max_mb_per_s: float | None = None

    @classmethod
    def parse(cls, given: object) -> Policy:
        if isinstance(given, str) and (word := given.strip().lower()) in (NONE, PACKAGES, PUBLIC):
            return cls(() if word == NONE else (word,))
        if not isinstance(given, Mapping):
            raise InvalidArgumentError(
                'a network policy is "none", "packages", "public" or {"allow": [], "deny": []}'
                f", and not {_shown(given)}",
                _HINT,
            )
        try:
            fields = _fields(given, _KEYS)
        except ValueError as error:
            raise InvalidArgumentError(f"the network policy is refused: {error}", _HINT) from None
        return cls(
            _entries("allow", fields.get("allow", [PACKAGES])),
            _entries("deny", fields.get("deny", [])),
            _positive("max_connections", fields, int),
            _positive("max_mb_per_s", fields, float),
        )

    def plus(self, allow: object, deny: object) -> Policy:
        ours = self.in_full()
        return Policy.parse(
            ours
            | {
                key: [*ours[key], *map(_dump, _entries(key, more))]
                for key, more in (("allow", allow), ("deny", deny))
            }
        )

    def minus(self, rules: object) -> Policy:
        """A rule is named without its handler."""
        gone = {_text(entry) for entry in _entries("remove", rules)}
        if missing := gone - {*map(_text, self.allow + self.deny)}:
            raise InvalidArgumentError(
                f"the policy has no rule {min(missing)!r}", "`cloche net show BOX` lists them."
            )
        allow, deny = (
            [e for e in each if _text(e) not in gone] for each in (self.allow, self.deny)
        )
        return replace(self, allow=tuple(allow), deny=tuple(deny))

    def in_full(self) -> dict[str, Any]:
        limits = {key: value for key in _KEYS[2:] if (value := getattr(self, key))}
        return {"allow": [*map(_dump, self.allow)], "deny": [*map(_dump, self.deny)], **limits}

    def dump(self) -> Document:
        presets = (word for word in (NONE, PACKAGES, PUBLIC) if Policy.parse(word) == self)
        return next(presets, None) or self.in_full()


def _shown(given: object) -> str:
    return repr(given)[:200]


def _fields(given: Mapping[Any, Any], known: Sequence[str]) -> dict[str, Any]:
    fields = {str(key).strip().lower(): value for key, value in given.items()}
    if unknown := fields.keys() - set(known):
        raise ValueError(f"{_shown(min(unknown))} is not one of {', '.join(known)}")
    if len(fields) < len(given):
        raise ValueError("a key is given twice")
    return {key: value for key, value in fields.items() if value is not None}


def _positive(key: str, fields: Mapping[str, Any], kind: type) -> Any:
    value = fields.get(key)
    if value is None or (type(value) in (int, kind) and 0 < value < 1e9):
        return value
    what = "a whole number" if kind is int else "a number"
    raise InvalidArgumentError(f"{key} must be {what} above 0, and not {_shown(value)}", _HINT)


def _entries(key: str, given: object) -> tuple[Entry, ...]:
    if not isinstance(given, list):
        raise InvalidArgumentError(f"{key} must be a list, and not {_shown(given)}", _HINT)
    if len(given) > MAX_RULES:
        raise InvalidArgumentError(f"{key} has more than {MAX_RULES} rules", _HINT)
    entries = []
    for each in given:
        try:
            entries.append(entry := _entry(each))
            if key == "deny" and isinstance(entry, Rule) and entry.handler:
                raise ValueError("a handler belongs under allow")
        except ValueError as error:
            message = f"the {key} rule {_shown(each)} is refused: {error}"
            raise InvalidArgumentError(message, _HINT) from None
    return tuple(dict.fromkeys(entries))


def _entry(given: object) -> Entry:
    if isinstance(given, Mapping):
        return _storable(_from_fields(_fields(given, _RULE_KEYS)))
    if not isinstance(given, str):
        raise ValueError("it must be text, or an object with a host")
    if (word := given.strip().lower()) == NONE:
        raise ValueError("'none' is a whole policy, and no rule")
    return word if word in (PACKAGES, PUBLIC) else _storable(Rule.parse(given))


def _storable(rule: Rule) -> Rule:
    """A rule is stored as its text, which must read back as the same rule."""
    if rule.text in (NONE, PACKAGES, PUBLIC):
        raise ValueError(f"{rule.text!r} names a policy. For a host of that name, give its ports")
    if len(rule.text) + len(str(rule.handler or "")) > MAX_RULE:
        raise ValueError(f"written out, it is longer than {MAX_RULE} characters")
    return rule


def _from_fields(fields: dict[str, Any]) -> Rule:
    for key in ("ports", "methods"):
        if isinstance(fields.get(key), list) and fields[key]:
            fields[key] = ",".join(map(str, fields[key]))
    fields |= {"ports": str(fields["ports"])} if "ports" in fields else {}
    if "host" not in fields or not all(isinstance(v, str) and v for v in fields.values()):
        raise ValueError("it needs a host. That, a path and a handler are text, and none is empty")
    if sum(map(len, fields.values())) > MAX_RULE:
        raise ValueError(f"it is longer than {MAX_RULE} characters")
    rule = Rule.parse(fields["host"])
    if twice := [
        key for key in ("ports", "methods", "path") if fields.get(key) and vars(rule)[key]
    ]:
        raise ValueError(f"it gives its {twice[0]} twice")
    rule = Rule.parse(f"{fields.get('methods', '')} {rule.text}")
    rule = replace(rule, ports=rule.ports or ports_in(fields.get("ports")))
    rule = rule.with_path(rule.path or fields.get("path"))
    return replace(rule, handler=_handler(fields["handler"])) if "handler" in fields else rule


def _handler(text: str) -> Url:
    try:
        if "@" in text.partition("://")[2].partition("/")[0] or not text.isascii():
            raise ValueError("it must be ASCII, with no name or password")
        return Url.parse(text, ("http", "https"))
    except ValueError as error:
        raise ValueError(f"as for its handler, {error}") from None


def _text(entry: Entry) -> str:
    return entry if isinstance(entry, str) else entry.text


def _dump(entry: Entry) -> Document:
    if isinstance(entry, str):
        return entry
    return {"host": entry.text, "handler": str(entry.handler)} if entry.handler else entry.text
