"""A RUN, a COPY or an ADD with its variables expanded. That can be slow, and is for a thread."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, replace

from cloche.dockerignore import Patterns
from cloche.images.dockerfile import copying
from cloche.images.dockerfile.copying import Source
from cloche.images.dockerfile.mounts import Mount
from cloche.images.dockerfile.parser import Instruction, Mistake
from cloche.images.dockerfile.scope import Scope
from cloche.images.files.tree import Tree

SCRIPT = "/.cloche/agent/script"


@dataclass(frozen=True)
class Copy:
    """`texts` are its heredocs, by name."""

    is_add: bool
    paths: list[str]
    urls: list[str]
    texts: list[tuple[str, str]]
    destination: str
    is_folder: bool
    flags: dict[str, str | None]
    excluded: list[str]

    @classmethod
    def read(cls, step: Instruction, scope: Scope) -> Copy:
        text, texts = step.text, []
        for each in step.heredocs:
            text = text.replace(each.marker, " ", 1)
            body = scope.expand(each.body, quotes=False) if each.expands else each.body
            texts.append((posixpath.basename(each.name), body))
        *names, target = scope.words_of(replace(step, text=text)) or [""]
        if not (target and (names or texts)):
            raise Mistake(f"{step.keyword} needs a source and a destination")
        flags = {name: scope.flag(step, name) for name, _ in step.flags}
        copying.mode_in(flags.get("chmod") or "0")
        urls = [name for name in names if re.match(r"(?i)https?://|git@|git://|ssh://", name)]
        if urls and step.keyword == "COPY":
            raise Mistake("COPY takes no URL: use ADD")
        if any(re.search(r"(?i)^[gs]|\.git(#.*)?$", url) for url in urls):
            raise Mistake("ADD of a git repository is not supported: use RUN git clone")
        if flags.get("checksum") and (len(urls), len(names)) != (1, 1):
            raise Mistake("--checksum is for one URL")
        is_folder = flags.get("parents") == "true" or f"/{target}".endswith(("/", "/."))
        excluded = [scope.expand(each) for each in step.all_of("exclude")]
        paths, path = [name for name in names if name not in urls], scope.absolute(target)
        return cls(step.keyword == "ADD", paths, urls, texts, path, is_folder, flags, excluded)

    def select(self, tree: Tree, where: str) -> list[Source]:
        found, ignored = [], Patterns(self.excluded)
        parents, unpacks = self.flags.get("parents") == "true", self.flags.get("unpack") != "false"
        for path in self.paths:
            for each in copying.select(tree, path, parents=parents, where=where):
                node = copying.without(each.node, ignored) if self.excluded else each.node
                if not (each.name and ignored.excludes(each.name)):
                    found.append(Source(each.name, node, self.is_add and unpacks))
        return found


@dataclass(frozen=True)
class Run:
    """A `script` is to be put at SCRIPT."""

    argv: list[str]
    script: str | None
    env: dict[str, str]
    user: str
    workdir: str
    is_offline: bool
    mounts: list[Mount]

    @classmethod
    def read(cls, step: Instruction, scope: Scope) -> Run:
        network = (scope.flag(step, "network") or "default").lower()
        if network not in ("default", "none") or step.all_of("security") not in ([], ["sandbox"]):
            raise Mistake("RUN can't have the host's network or --security=insecure")
        argv, script = scope.argv(step), None
        if step.heredocs and (first := step.heredocs[0]).marker != step.text:
            argv = scope.in_a_shell(step.with_heredocs() + "\n")
        elif step.heredocs and first.body.startswith("#!"):
            argv, script = [SCRIPT], first.body
        elif step.heredocs:
            argv = scope.in_a_shell(first.body)
        if not (argv and argv[0]):
            raise Mistake("RUN needs a command")
        mounts = [Mount.parse(each, scope) for each in step.all_of("mount")]
        mounts.sort(key=lambda each: each.target or "")
        user, workdir = scope.settings.user or "root", scope.absolute(".")
        return cls(argv, script, dict(scope.env), user, workdir, network == "none", mounts)
