"""Verified packages from Debian trixie, fetched by the host's apt with a state of our own."""

from __future__ import annotations

import getpass
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from cloche.errors import DiskFullError, SetupError
from cloche.images import mirrors
from cloche.system.architectures import Architecture, native
from cloche.system.programs import ProgramError, run_program

SUITE = "trixie"
_KEYRING = Path(__file__).with_name("debian-trixie.gpg")
_FOLDERS = ("empty/partial", "lists/partial", "archives/partial")
_HINT = "Check the network, or name a mirror in config.toml: [debian] mirror = ..."


def _apt_fraction(line: str) -> float | None:
    """How far apt says that it is, from a line of its Status-Fd."""
    found = re.match(r"dlstatus:.*?:(\d+\.\d+):", line)
    return float(found[1]) / 100 if found else None


class Debian:
    """Lists and packages stay in `folder`, so that an interrupted fetch goes on from there."""

    def __init__(self, folder: Path, architecture: Architecture | None = None) -> None:
        self._folder, self.architecture = folder, architecture or native()
        self.mirror = ""

    async def connect(self, configured: str | None) -> None:
        for name in _FOLDERS:
            (self._folder / name).mkdir(parents=True, exist_ok=True)
        (self._folder / "status").touch()
        (self._folder / "keyring.gpg").write_bytes(_KEYRING.read_bytes())
        (self._folder / "apt.conf").write_text(await self._settings())
        failures = []
        async for mirror in mirrors.candidates(configured, self._folder):
            # apt splits these lines at spaces, and undoes this escape.
            keyring = str(self._folder / "keyring.gpg").replace("%", "%25").replace(" ", "%20")
            source = f"deb [signed-by={keyring}] {mirror} {SUITE} main\n"
            (self._folder / "sources.list").write_text(source)
            self.mirror = mirrors.without_credentials(mirror)
            try:
                await self._apt("update", "--error-on=any")
                return
            except ProgramError as error:
                if isinstance(full := error.explain(SetupError, "set-up"), DiskFullError):
                    raise full from None
                failures.append(f"{self.mirror}: {error}")
        reasons = "; ".join(failures) or "none was found"
        raise SetupError(f"no mirror gave a verified Debian {SUITE}: {reasons}", _HINT)

    async def _settings(self) -> str:
        """None of the host's hooks or pins, but its proxies and certificates."""
        dump = await run_program(["apt-config", "dump"], deadline=60)
        lines = re.findall(r'^Acquire::https?::\S+ ".+";$', dump, re.MULTILINE | re.IGNORECASE)
        places = {
            "Etc::main": "empty/none",
            "Etc::parts": "empty",
            "Etc::sourcelist": "sources.list",
            "Etc::sourceparts": "empty",
            "Etc::preferences": "empty/none",
            "Etc::preferencesparts": "empty",
            "State": ".",
            "State::lists": "lists",
            "State::status": "status",
            "Cache": ".",
            "Cache::archives": "archives",
            "Log": ".",
        }
        lines += [f'Dir::{key} "{self._folder / name}";' for key, name in places.items()]
        lines += [f'APT::Architecture{s} "{self.architecture.debian}";' for s in ("", "s")]
        lines += [f'APT::Sandbox::User "{_user()}";']
        lines += ['APT::Install-Recommends "0";', 'Acquire::Languages "none";']
        return "\n".join([*lines, 'Acquire::Retries "3";', ""])

    async def fetch(self, packages: Sequence[str], on_progress: Callable[[float], None]) -> None:
        """The packages and all that they depend on."""

        def on_line(line: str) -> None:
            if (fraction := _apt_fraction(line)) is not None:
                on_progress(fraction)

        options = ("--download-only", "--yes", "-oAPT::Status-Fd=1")
        await self._apt("install", *options, *packages, on_line=on_line)

    async def fetch_alone(self, package: str, folder: Path) -> Path:
        """Without what it depends on."""
        await self._apt("download", package, cwd=folder)
        return next(folder.glob(f"{package}_*.deb"))

    async def files(self, packages: Sequence[str]) -> list[Path]:
        """Where fetch() leaves these packages and their dependencies."""
        nowhere = f"-oDir::Cache::archives={self._folder / 'empty'}"
        listing = await self._apt("install", "--print-uris", "--yes", "-qq", nowhere, *packages)
        names = [line.split()[1] for line in listing.splitlines() if line.startswith("'")]
        return [self._folder / "archives" / name for name in names]

    async def _apt(
        self, *words: str, on_line: Callable[[str], None] | None = None, cwd: Path | None = None
    ) -> str:
        return await run_program(
            ["apt-get", *words],
            deadline=4 * 3600,
            env={"APT_CONFIG": str(self._folder / "apt.conf")},
            on_line=on_line,
            cwd=cwd,
            dies_with_us=True,
        )


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "root"


def package_name(file: Path) -> str:
    return file.name.partition("_")[0]


def in_order_of_extraction(packages: Sequence[Path]) -> list[Path]:
    # base-files brings the links from /bin and /lib into /usr.
    return sorted(packages, key=lambda file: package_name(file) != "base-files")


async def extract(packages: Sequence[Path], folder: Path) -> None:
    """Files alone: no package's scripts ever run on the host."""
    folder.mkdir(parents=True, exist_ok=True)
    for package in in_order_of_extraction(packages):
        await run_program(["dpkg-deb", "-x", package, folder], deadline=600, dies_with_us=True)
