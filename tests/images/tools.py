"""Debian's registry and image tools, run from a folder."""

import asyncio
import fcntl
import os
import shutil
import subprocess

from cloche.images import runtime
from cloche.images.debian import Debian, extract

from ..support.installation import ROOT

PACKAGES = ["docker-registry", "skopeo", "umoci", "apache2-utils", "busybox-static"]
TOOLS = ROOT / ".cache" / "-".join(["tools", *(name[:4] for name in PACKAGES)])


def fetch():
    async def into(work):
        await (debian := Debian(work / "debian")).connect(None)
        await debian.fetch(PACKAGES, lambda done: None)
        await extract(await debian.files(PACKAGES), work / "root")

    TOOLS.parent.mkdir(exist_ok=True)
    with TOOLS.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not TOOLS.exists():
            shutil.rmtree(work := TOOLS.with_suffix(".new"), ignore_errors=True)
            asyncio.run(into(work))
            (work / "root").rename(TOOLS)
            shutil.rmtree(work)


def command(name):
    return runtime.command(TOOLS, f"usr/bin/{name}")


def run(name, *words, **options):
    env = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    argv = [*command(name), *map(str, words)]
    done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def skopeo(*words):
    return run("skopeo", "--insecure-policy", *words)
