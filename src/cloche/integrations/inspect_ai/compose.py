"""A Compose file of one service, as a configuration."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from docker.errors import DockerException
from docker.utils import parse_bytes
from inspect_ai.util import ComposeConfig
from pydantic import ValidationError

from cloche import InvalidArgumentError, UnsupportedError
from cloche.integrations.frameworks.sandboxes import OPEN_NETWORK
from cloche.integrations.inspect_ai.config import ClocheConfig

METADATA = "SAMPLE_METADATA_"
_MAX_FILE, _MAX_VALUES = 1 << 20, 10_000
_VARIABLE = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{(\w+)(?:(:?)([-?])([^${}]*))?\}|\{)", re.ASCII)
_NETWORKS = {"none": "none", "bridge": OPEN_NETWORK}
# A sandbox does as these say by itself: it has an init, is deleted at once, and never restarts.
_SO_ALREADY = {"init": True, "restart": "no", "privileged": False, "read_only": False}
_WITHOUT_EFFECT = ("stop_grace_period", "expose", "tty", "stdin_open")
_HINT = "docs/frameworks.md lists the keys that Cloche takes."


class _Loader(yaml.SafeLoader):
    """To Compose, `yes`, `no`, `on` and `off` are text."""

    def boolean(self, node: yaml.ScalarNode) -> bool | str:
        return {"true": True, "false": False}.get(node.value.lower(), str(node.value))


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.boolean)


def text_of(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidArgumentError(f"{path} can't be read: {error}") from None
    if len(text) > _MAX_FILE:
        raise InvalidArgumentError(f"{path} has over {_MAX_FILE} characters")
    return text


def from_file(path: Path, metadata: Mapping[str, object]) -> tuple[str, ClocheConfig]:
    variables = dict(os.environ)
    for key, value in metadata.items():
        variables[METADATA + key.replace(" ", "_").upper()] = str(value)
    left = _MAX_VALUES

    def filled(value: object) -> object:
        nonlocal left
        if (left := left - 1) < 0:
            raise ValueError(f"it has over {_MAX_VALUES} values")
        if isinstance(value, dict):
            return {str(key): filled(each) for key, each in value.items()}
        if isinstance(value, list):
            return [filled(each) for each in value]
        return interpolate(value, variables) if isinstance(value, str) else value

    try:
        document = filled(yaml.load(text_of(path), _Loader))
        if isinstance(document, dict):
            for label in ("version", "name"):
                document.pop(label, None)
            _spell_as_text(document.get("services"))
        return from_model(ComposeConfig.model_validate(document), path.parent)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"{path} is no Compose file for Cloche: {error}") from None


def _spell_as_text(services: object) -> None:
    """Compose takes numbers and booleans where Inspect's model wants text."""
    for service in services.values() if isinstance(services, dict) else ():
        if isinstance(service, dict):
            env = service.get("environment")
            places = [(env, key) for key in env] if isinstance(env, dict) else []
            for holder, key in [*places, (service, "user"), (service, "mem_limit")]:
                if isinstance(holder.get(key), int | float):
                    holder[key] = str(holder[key]).lower()


def interpolate(text: str, variables: Mapping[str, str]) -> str:
    def value_of(match: re.Match[str]) -> str:
        dollar, bare, braced, unless_empty, operator, word = match.groups()
        if dollar:
            return "$"
        if not (name := bare or braced):
            raise ValueError(f"{text!r} has a form of ${{...}} that is not read")
        value = variables.get(name)
        if operator and (value is None or (unless_empty and not value)):
            if operator == "?":
                raise ValueError(f"{name} is not set: {word}")
            return word
        return value or ""

    return _VARIABLE.sub(value_of, text)


def from_model(compose: ComposeConfig, folder: Path) -> tuple[str, ClocheConfig]:
    """The service's name, and its configuration. Each key is taken out as it is honoured."""
    document = compose.model_dump(exclude_none=True, by_alias=True)
    if len(services := document.pop("services")) != 1:
        raise UnsupportedError(f"Cloche runs one Compose service, not {list(services)}", _HINT)
    [(name, service)] = services.items()
    try:
        options = _options(service, folder)
        config = ClocheConfig(**options | service.get("x-cloche", {}))
    except (ValidationError, DockerException, ValueError, TypeError, OverflowError) as error:
        raise InvalidArgumentError(f"the Compose service {name!r} is wrong: {error}") from None
    if refused := _keys(document) + _keys(service):
        raise UnsupportedError(f"Cloche can't honour Compose's {', '.join(refused)}", _HINT)
    return name, config


def _options(service: dict[str, Any], folder: Path) -> dict[str, Any]:
    for key in [*_WITHOUT_EFFECT, *(k for k, v in _SO_ALREADY.items() if service.get(k) == v)]:
        service.pop(key, None)
    options = {"user": service.pop("user", None), "cwd": service.pop("working_dir", None)}
    options["image"] = service.pop("image", None)
    if (build := service.get("build")) is not None:
        build = service["build"] = {"context": build} if isinstance(build, str) else build
        context = folder / build.pop("context", ".")
        dockerfile = context / build.pop("dockerfile", "Dockerfile")
        options |= {"image": None, "context": str(context), "dockerfile": str(dockerfile)}
    for key in ("command", "entrypoint"):
        words = service.pop(key, None)
        options[key] = shlex.split(words) if isinstance(words, str) else words
    options["command"] = options["command"] or []
    options["env"] = _environment(service.pop("environment", {}))
    if service.setdefault("network_mode", "bridge") in _NETWORKS:
        options["network"] = _NETWORKS[service.pop("network_mode")]
    limits = service.get("deploy", {}).get("resources", {}).get("limits", {})
    if cpus := service.pop("cpus", None) or limits.pop("cpus", None):
        if not float(cpus).is_integer():
            raise UnsupportedError(f"Cloche gives whole CPUs, not cpus: {cpus}", "Round it up.")
        options["cpus"] = int(float(cpus))
    if memory := service.pop("mem_limit", None) or limits.pop("memory", None):
        options["memory_mib"] = int(parse_bytes(memory)) >> 20
    return options


def _environment(given: list[str] | dict[str, str | None]) -> dict[str, str]:
    """A name with no value takes this process's, if it has one."""
    if isinstance(given, list):
        parts = (each.partition("=") for each in given)
        given = {name: value if equals else None for name, equals, value in parts}
    values = {k: os.environ.get(k) if v is None else v for k, v in given.items()}
    return {name: value for name, value in values.items() if value is not None}


def _keys(left: Mapping[str, object]) -> list[str]:
    """Those that hold something, as dotted paths. Other providers' extensions are their own."""
    found = []
    for key, value in left.items():
        if key.startswith("x-") or value == []:
            continue
        if isinstance(value, dict) and key in ("build", "deploy", "resources", "limits"):
            found += [f"{key}.{inner}" for inner in _keys(value)]
        elif value != {}:
            found.append(key)
    return found
