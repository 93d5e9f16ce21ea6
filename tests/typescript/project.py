"""A user's project, with the SDK installed from `npm pack`, and this folder's tests compiled."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from ..support.installation import CLOCHE, ROOT
from ..support.outside import NODE, node_env, npm

SDK = ROOT / "sdk/typescript"
QUIET = ["--no-audit", "--no-fund", "--no-package-lock"]
STRICT = {
    "target": "es2022",
    "module": "nodenext",
    "lib": ["es2023"],
    "types": ["node"],
    "strict": True,
    "exactOptionalPropertyTypes": True,
}


def oldest_node():
    """The host's, unless that is older than the SDK asks for."""
    if found := shutil.which("node"):
        version = subprocess.check_output([found, "--version"], text=True)
        if tuple(map(int, re.findall(r"\d+", version))) >= (20, 10):
            return found
    return NODE


class Project:
    def __init__(self, folder):
        self.source, self.folder = folder / "clone/sdk/typescript", folder / "project"
        shutil.copytree(SDK, self.source, ignore=shutil.ignore_patterns("node_modules", "dist"))
        shutil.copy(ROOT / "LICENSE", folder / "clone")
        npm("install", *QUIET, cwd=self.source)
        tarball = self.source / npm("pack", cwd=self.source).split()[-1]
        self.folder.mkdir()
        (self.folder / "package.json").write_text('{"type": "module"}')
        pins = json.loads((SDK / "package.json").read_text())["devDependencies"]
        npm("install", *QUIET, tarball, f"@types/node@{pins['@types/node']}", cwd=self.folder)
        self.installed = self.folder / "node_modules/cloche"
        tests = {each.name: each.read_text() for each in Path(__file__).parent.glob("*.ts")}
        self.tests = self.compile("tests", tests)

    def tool(self, name, *words):
        command = [self.source / "node_modules/.bin" / name, *words]
        done = subprocess.run(command, env=node_env(), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def compile(self, name, files, **options):
        (folder := self.folder / name).mkdir()
        for path, text in files.items():
            (folder / path).write_text(text)
        (folder / "tsconfig.json").write_text(json.dumps({"compilerOptions": STRICT | options}))
        self.tool("tsc", "--project", folder)
        return folder

    def node(self, *words, node=NODE, env=None, **options):
        ours = {"PATH": f"{Path(CLOCHE).parent}:{os.environ['PATH']}", "CHECKOUT": str(ROOT)}
        done = subprocess.run(
            [node, *words],
            env=os.environ | ours | (env or {}),
            **{"capture_output": True, "text": True, "timeout": 280, "cwd": self.folder} | options,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def test(self, *names, **options):
        """A process that does not end by itself fails too, at the time-out."""
        files = [self.tests / f"{name}.test.js" for name in names]
        flags = ["--test", "--test-concurrency=1", "--test-reporter=spec"]
        print(said := self.node(*flags, *files, **options).stdout)
        assert re.search(r" pass [1-9]", said) and " skipped 0" in said
