"""Where pip, npm and apt fetch packages, by the host's settings and by an image's."""

from __future__ import annotations

import configparser
import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cloche.network.policy.document import PACKAGES
from cloche.network.policy.hosts import THE_PROXY, Url, shown
from cloche.network.policy.rules import Rule, exactly
from cloche.system.programs import ProgramError, run_program

_APT_SOURCES = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
SURVEY = f"""
python3 -c 'from pip._internal.models.index import PyPI as p
print(p.simple_url, "https://" + p.file_storage_domain)'
python3 -m pip config list
npm config get registry
{shlex.join(_APT_SOURCES)}
true
"""
"""Run in an image, it prints that image's sources, the programs' own defaults among them."""
_PIP_KEYS = ("index-url", "extra-index-url", "find-links")
_PROXY_URL = f"http://{THE_PROXY}:3128"


def urls_in(text: str) -> list[Url]:
    urls = []
    for found in re.findall(r"https?://[^\s'\"\\]+", text):
        with contextlib.suppress(ValueError):
            urls.append(Url.parse(found))
    return list(dict.fromkeys(urls))


def rules_for(urls: Iterable[Url]) -> list[Rule]:
    rules = []
    for url in urls:
        host, port = url.target.host, url.target.port
        rules.append(Rule(exactly(host), url.scheme, ((port, port),), preset=PACKAGES))
    return list(dict.fromkeys(rules))


@dataclass(frozen=True)
class OfAnImage:
    """The host builds its own images from its own sources, so those are `trusted`."""

    trusted: Sequence[Url] = ()
    others: Sequence[Url] = ()


@dataclass(frozen=True)
class HostSources:
    """Each setting's name, and its URLs."""

    pip: dict[str, list[Url]]
    npm: dict[str, list[Url]]
    apt: list[Url]

    @classmethod
    async def find(cls, debian_mirror: str | None) -> HostSources:
        listing = debian_mirror or ""
        with contextlib.suppress(ProgramError):
            listing += "\n" + await run_program(_APT_SOURCES, deadline=60)
        pip, npm = (
            {key: urls for key, value in dict(settings).items() if (urls := urls_in(value))}
            for settings in (_pip_settings(), _npm_settings())
        )
        return cls(pip, npm, urls_in(listing))

    def urls(self) -> list[Url]:
        return [url for each in (*self.pip.values(), *self.npm.values(), self.apt) for url in each]

    def for_guests(self) -> dict[str, str]:
        """Files that send a guest's programs to the same mirrors."""
        pip = [f"{key} = {' '.join(map(str, urls))}" for key, urls in self.pip.items()]
        of_pip = [url for urls in self.pip.values() for url in urls]
        if plain := dict.fromkeys(url.authority for url in of_pip if url.scheme == "http"):
            pip.append(f"trusted-host = {' '.join(plain)}")
        pip += [f"proxy = {_PROXY_URL}"] * any(map(_needs_the_proxy, of_pip))
        npm = [f"{key}={urls[0]}" for key, urls in self.npm.items()]
        if any(_needs_the_proxy(urls[0]) for urls in self.npm.values()):
            npm += [f"proxy={_PROXY_URL}", f"https-proxy={_PROXY_URL}"]
        apt = dict.fromkeys(
            f'Acquire::{url.scheme}::Proxy::{shown(url.target.host)} "{_PROXY_URL}";'
            for url in filter(_needs_the_proxy, self.apt)
        )
        files = {
            "/etc/xdg/pip/pip.conf": pip and ["[global]", *pip],
            "/etc/npmrc": npm,
            "/usr/local/etc/npmrc": npm,
            "/etc/apt/apt.conf.d/10cloche": list(apt),
        }
        return {path: "".join(f"{line}\n" for line in lines) for path, lines in files.items()}


def _needs_the_proxy(url: Url) -> bool:
    """A guest takes loopback for its own, and under gVisor has no route to other addresses."""
    return not isinstance(url.target.host, str) or url.target.host == "localhost"


def _texts(*paths: str | Path | None) -> Iterator[str]:
    for path in filter(None, paths):
        with contextlib.suppress(OSError, RuntimeError):
            yield Path(path).expanduser().read_text("utf-8-sig", errors="replace")


def _pip_settings() -> Iterator[tuple[str, str]]:
    """In pip's own order: a later one overrides an earlier."""
    folders = [*os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")]
    own = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "pip/pip.conf")
    paths = [*(f"{each}/pip/pip.conf" for each in folders), "/etc/pip.conf", "~/.pip/pip.conf"]
    parser = configparser.RawConfigParser(strict=False)
    if (chosen := os.environ.get("PIP_CONFIG_FILE")) != os.devnull:
        for text in _texts(*paths, own, chosen):
            with contextlib.suppress(configparser.Error):
                parser.read_string(text)
    for section in filter(parser.has_section, ("global", "install")):
        for key, value in parser.items(section):
            if (key := key.replace("_", "-")) in _PIP_KEYS:
                yield key, value
    for key in _PIP_KEYS:
        if value := os.environ.get(f"PIP_{key.upper().replace('-', '_')}", ""):
            yield key, value


def _npm_settings() -> Iterator[tuple[str, str]]:
    given = {k.lower(): v for k, v in os.environ.items() if k.lower().startswith("npm_config_")}
    node = shutil.which("node")
    beside_node = node and Path(node).resolve().parent.parent / "etc/npmrc"
    own = given.get("npm_config_userconfig", "~/.npmrc")
    for text in _texts("/etc/npmrc", given.get("npm_config_globalconfig", beside_node), own):
        yield from re.findall(r"(?m)^\s*((?:@[\w.-]+:)?registry)\s*=(.*)$", text)
    if registry := given.get("npm_config_registry"):
        yield "registry", registry
