"""Fills a new sandbox's working folder from a Git repository or a tarball, inside the sandbox."""

from __future__ import annotations

import re
from urllib.parse import urlsplit

from cloche.api.vercel.options import GitSource, TarballSource
from cloche.api.vercel.records import System
from cloche.api.vercel.refusals import Refusal
from cloche.host.sandbox import Sandbox

_PATIENCE, _SHOWN = 600, 500
_TARBALL = """
file=$(mktemp)
curl --fail --silent --show-error --location --output "$file" --url "$URL"
tar --extract --no-same-owner --file "$file"
rm "$file"
"""
# A revision may be a commit, which `git clone --branch` does not take.
_GIT = """
helper='!f() { printf "username=%s\\npassword=%s\\n" "$NAME" "$PASSWORD"; }; f'
git() { command git ${PASSWORD:+-c "credential.helper=$helper"} -c advice.detachedHead=false "$@"; }
clone() { git clone --quiet ${DEPTH:+--depth "$DEPTH"} "$@" -- "$URL" "$FOLDER"; }
if [ -z "$REVISION" ]; then
    clone
elif ! clone --branch "$REVISION" 2>/dev/null; then
    clone --no-checkout
    cd "./$FOLDER"
    git checkout --quiet "$REVISION" -- 2>/dev/null && exit
    git fetch --quiet ${DEPTH:+--depth "$DEPTH"} origin "$REVISION"
    git checkout --quiet FETCH_HEAD
fi
"""


def _folder_for(source: GitSource, system: System) -> str:
    """A runtime's working folder is the repository. An image's has it as a folder."""
    name = urlsplit(source.url.replace("[", "")).path.rstrip("/").rpartition("/")[2]
    name = name.removesuffix(".git")
    return "." if system.runtime else name if re.fullmatch(r"\w[\w.-]*", name) else "repository"


async def fetch(box: Sandbox, system: System, source: GitSource | TarballSource) -> None:
    """The command is in no journal, and the password in no file."""
    script, env, said = _TARBALL, {"URL": source.url}, bytearray()
    if isinstance(source, GitSource):
        given = {"DEPTH": source.depth, "REVISION": source.revision, "NAME": source.username}
        given |= {"PASSWORD": source.password, "FOLDER": _folder_for(source, system)}
        env |= {name: str(value or "") for name, value in given.items()}
        script, env["GIT_TERMINAL_PROMPT"] = _GIT, "0"

    async def keep(stream: int, data: bytes) -> None:
        said[:] = (said + data)[-_SHOWN:]

    how = {"user": system.user, "cwd": system.cwd, "env": env, "timeout": _PATIENCE}
    if (await box.guest.run(["sh", "-ec", script], keep, **how)).exit_code:
        words = " ".join(said.decode(errors="replace").split())
        message = f"the {source.type} source could not be fetched: {words!r}"
        raise Refusal(400, "bad_request", message, "Check its URL, and the team's network ceiling.")
