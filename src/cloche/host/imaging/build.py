"""Follows a Dockerfile: only the stages that its target needs, and only the steps not cached."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cloche.dockerignore import Patterns
from cloche.errors import BuildError, ClocheError, InvalidArgumentError
from cloche.host.imaging.library import Job, Made
from cloche.host.imaging.running import Runner, Services
from cloche.host.imaging.stage import Make, Stage
from cloche.host.imaging.steps import Steps
from cloche.images import oci
from cloche.images.dockerfile import copying, parser
from cloche.images.dockerfile.actions import Copy, Run
from cloche.images.dockerfile.parser import Dockerfile, Instruction, Mistake, at_line
from cloche.images.dockerfile.scope import Scope
from cloche.images.files.tree import Entry, Tree, walk
from cloche.images.settings import Settings
from cloche.images.step_cache import Cached, StepCache, key_of
from cloche.system.threads import in_thread
from cloche.text import decode_text

_OF_THE_STEP = (
    *("program_not_found", "program_not_runnable", "path_not_found", "invalid_argument"),
    "file_error",
)


@dataclass(frozen=True)
class BuildOrder:
    """Steps are cached for one `owner`. With no `dockerfile` or `ignore`, the context's serve."""

    owner: str
    dockerfile: str | None
    file: str
    ignore: str | None
    args: Mapping[str, str]
    target: str | None
    no_cache: bool
    secrets: Mapping[str, bytes] = field(repr=False)


async def build(
    job: Job,
    order: BuildOrder,
    archive: Path | None,
    cache: StepCache,
    services: Services,
) -> Made:
    files = await job.files_in(archive, "the build's folder") if archive else Tree()
    dockerfile, context = await in_thread(lambda: _read(order, files))
    try:
        return await _Build(job, order, dockerfile, context, cache, services).to_its_end()
    finally:
        await in_thread(lambda: cache.trim(cache.most_bytes))


def _read(order: BuildOrder, files: Tree) -> tuple[Dockerfile, Tree]:
    def text_of(*paths: str) -> str | None:
        for path in paths:
            if node := files.find(path):
                try:
                    return decode_text(node.head(4 * parser.MAX_CHARACTERS + 8))
                except UnicodeError:
                    raise BuildError(f"{path} is not UTF-8 text", "Save it as UTF-8.") from None
        return None

    if (text := order.dockerfile) is None and (text := text_of(order.file)) is None:
        raise BuildError(f"the upload has no {order.file!r}", "Give `file`, or `dockerfile`.")
    if (ignore := order.ignore) is None:
        ignore = text_of(f"{order.file}.dockerignore", ".dockerignore")
    root = copying.without(files.root, Patterns(ignore.splitlines())) if ignore else files.root
    for _, node in (("", root), *walk(root)):
        node.uid = node.gid = 0
    return Dockerfile.parse(text), Tree(root)


class _Placed(Exception):
    """Carries an error that already names its line past the steps that led to it."""


@contextlib.contextmanager
def _blamed_on(step: Instruction) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise _Placed(BuildError(at_line(step.line, f"{step}: {mistake}"))) from None
    except ClocheError as error:
        # What the guest refuses, such as a missing program or user, is the Dockerfile's doing.
        is_its_own = error.code in _OF_THE_STEP
        message = at_line(step.line, f"{step}: {error.message}")
        placed = BuildError(message) if is_its_own else type(error)(message, error.hint)
        raise _Placed(placed) from None


class _Build:
    def __init__(
        self,
        job: Job,
        order: BuildOrder,
        dockerfile: Dockerfile,
        context: Tree,
        cache: StepCache,
        services: Services,
    ) -> None:
        self._job, self._order, self._dockerfile = job, order, dockerfile
        self._cache, self._services = Cached(cache, order.owner, not order.no_cache), services
        self._steps = Steps(job, self._cache, context, order.secrets, self._origin, services.dialer)
        self._scope = Scope.before_stages(dockerfile, order.args)
        self._numbers = {each.name: n for n, each in enumerate(dockerfile.stages) if each.name}
        self._stages: dict[int | str, Stage | None] = {}

    async def to_its_end(self) -> Made:
        target = (self._order.target or "").lower()
        if target and target not in self._numbers:
            hint = f"Its named stages are: {', '.join(self._numbers) or 'none'}."
            raise InvalidArgumentError(f"the Dockerfile has no stage {target!r}", hint)
        try:
            for step in self._dockerfile.arguments:
                with _blamed_on(step):
                    await in_thread(partial(self._scope.apply, step))
            stage = await self._stage(self._numbers.get(target, len(self._dockerfile.stages) - 1))
        except _Placed as placed:
            raise placed.args[0] from None
        settings = stage.scope.settings
        return await self._job.once(key_of(stage.key, settings.model_dump()), stage.files, settings)

    async def _origin(self, name: str) -> Stage:
        """A stage, by its name or number, or else an image."""
        numbers = {str(n): n for n in range(len(self._dockerfile.stages))} | self._numbers
        if (number := numbers.get(name.lower())) is not None:
            return await self._stage(number)
        if not (stage := self._stages.get(name)):
            stage = self._stages[name] = (await self._from_image(name))[0]
        return stage

    async def _from_image(self, name: str) -> tuple[Stage, list[str]]:
        image = None if name.lower() == "scratch" else await self._services.image(name)
        settings = self._job.shelf.record(image).settings if image else Settings()
        scope = self._scope.for_a_stage(settings)
        return Stage(self._job, image, key_of(image), scope), settings.on_build

    async def _stage(self, number: int) -> Stage:
        if number in self._stages:
            if not (stage := self._stages[number]):
                raise Mistake("the stage that it names needs this one")
            return stage
        self._stages[number], plan = None, self._dockerfile.stages[number]
        with _blamed_on(plan.start):
            stage, triggers = await self._begin(plan, number)
            steps = [parser.trigger(text, plan.start.line) for text in triggers] + plan.steps
        async with Runner(self._job, self._services, self._cache, stage) as runner:
            for step in steps:
                with _blamed_on(step):
                    await self._take(stage, step, runner)
        self._stages[number] = stage
        return stage

    async def _begin(self, plan: parser.Stage, number: int) -> tuple[Stage, list[str]]:
        asked = await in_thread(lambda: self._scope.flag(plan.start, "platform"))
        platform = asked or oci.this_platform()
        if not f"{platform.lower()}/".startswith(f"{oci.this_platform()}/"):
            raise Mistake(f"this host runs {oci.this_platform()}, and not {platform[:40]}")
        base = await in_thread(lambda: self._scope.expand(plan.base))
        is_a_stage = self._numbers.get(base.lower(), number) < number
        parent = await self._stage(self._numbers[base.lower()]) if is_a_stage else None
        await self._announce(plan.start, cached=False)
        if not parent:
            return await self._from_image(base)
        settings = parent.scope.settings
        return parent.followed_by(self._scope.for_a_stage(settings)), settings.on_build

    async def _take(self, stage: Stage, step: Instruction, runner: Runner) -> None:
        facts: object
        make: Make
        if step.keyword == "RUN":
            run = await in_thread(lambda: Run.read(step, stage.scope))
            facts, make = await self._steps.run(run, runner)
        elif step.keyword in ("COPY", "ADD"):
            copy = await in_thread(lambda: Copy.read(step, stage.scope))
            facts, make = await self._steps.copy(stage, copy)
        else:
            await in_thread(lambda: stage.scope.apply(step))
            if step.keyword != "WORKDIR":
                await self._announce(step, cached=False)
                return
            settings = stage.scope.settings
            facts = [settings.workdir, settings.user]
            make = stage.changing(partial(_make_workdir, settings.workdir, settings.user))
        key, layer = key_of(stage.key, step.keyword, facts), self._job.allowance.new_path()
        is_cached = self._cache.fetch(key, layer)
        await self._announce(step, cached=is_cached)
        if not is_cached:
            await make(layer)
            await self._cache.keep(key, layer)
        stage.lay(layer, key)

    async def _announce(self, step: Instruction, *, cached: bool) -> None:
        await self._job.news.tell("step", line=step.line, text=str(step), cached=cached)


def _make_workdir(path: str, user: str, tree: Tree) -> list[Entry]:
    owner = (0, 0) if tree.find(path) else copying.owner_in(tree, user)
    return copying.make_folder(tree, path, owner)
