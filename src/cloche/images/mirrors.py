"""Which Debian mirror to use: the operator's, else the host's own, else mmdebstrap's default."""

from __future__ import annotations

import re
import shutil
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import urlsplit

from cloche.system.programs import ProgramError, run_program

_DEBIAN_SUITES = re.compile("(bookworm|trixie|forky|duke|sid|(old)*stable|testing|unstable)")


async def candidates(configured: str | None, work: Path) -> AsyncIterator[str]:
    if configured:
        yield configured
        return
    listing = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    argv = ["apt-get", "indextargets", "--no-release-info", "--format", listing]
    for mirror in debian_mirrors(await run_program(argv, deadline=60)):
        yield mirror
    if default := await _mmdebstrap_default(work):
        yield default


def debian_mirrors(listing: str) -> list[str]:
    rows = [line.split() for line in listing.splitlines()]
    found = [r[0] for r in rows if r[2:] == ["main"] and _DEBIAN_SUITES.fullmatch(r[1])]
    # Other vendors' repositories use Debian's suite names too; the keyring will tell them apart.
    return sorted(dict.fromkeys(found), key=lambda uri: not uri.rstrip("/").endswith("/debian"))


async def _mmdebstrap_default(work: Path) -> str | None:
    """Read from mmdebstrap itself, which every supported host's own package sources have."""
    script = Path(shutil.which("mmdebstrap") or work / "mmdebstrap/usr/bin/mmdebstrap")
    try:
        if not script.exists():
            await run_program(["apt-get", "download", "mmdebstrap"], deadline=300, cwd=work)
            package = next(work.glob("mmdebstrap_*.deb"))
            await run_program(["dpkg-deb", "-x", package, work / "mmdebstrap"], deadline=60)
    except (ProgramError, StopIteration):
        return None
    found = re.search(r"my \$mirror\s*=\s*'([a-z]+://[^']+)'", script.read_text(errors="replace"))
    return found[1] if found else None


def without_credentials(mirror: str) -> str:
    parts = urlsplit(mirror)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
