"""Vercel's managed images and runtimes, with their users and folders, on Cloche's default image."""

from __future__ import annotations

from functools import cached_property

from cloche.api.vercel.records import System
from cloche.api.vercel.refusals import unsupported
from cloche.control.access import Caller
from cloche.control.plane import ControlPlane
from cloche.errors import InvalidArgumentError
from cloche.host.imaging.news import News
from cloche.host.sandbox import Sandbox
from cloche.images.recipes import Layer

_MANAGED, _REGISTRY = "vercel/sandbox/", "vcr.vercel.com/"
_UNIVERSAL, _WORK = f"{_MANAGED}universal:latest", "/vercel/sandbox"
_HOMES = {"ubuntu": "/vercel", "vercel-sandbox": "/home/vercel-sandbox"}
_NODES = {"node22": "22.24.0", "node24": "24.24.0", "node26": "26.15.1"}
_RUNTIMES = (*_NODES, "python3.13")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class _Node(Layer):
    @cached_property
    def dockerfile(self) -> str:
        recipe = Layer("vercel-node").dockerfile
        return recipe.replace("@RUNTIME@", self.name).replace("@VERSION@", _NODES[self.name])


def system_of(image: str | None, runtime: str | None) -> System:
    if runtime is None:
        return System(image=image or _UNIVERSAL)
    if image:
        raise InvalidArgumentError("give an image or a runtime, not both")
    if runtime not in _RUNTIMES:
        raise InvalidArgumentError(
            f"there is no runtime {runtime!r}", f"Use one of {', '.join(_RUNTIMES)}."
        )
    return System(runtime=runtime, user="vercel-sandbox", cwd=_WORK)


def environment(system: System, *, sudo: bool) -> dict[str, str]:
    """As on Vercel, `npm install -g` needs no sudo, and sudo leaves PATH as it is."""
    if not (home := _HOMES.get(system.user or "")):
        return {}
    env = {"PATH": f"{home}/.local/bin:{home}/.global/npm/bin:{_SYSTEM_PATH}"}
    if sudo:
        return env | {"SUDO_USER": str(system.user), "SUDO_UID": "1000", "SUDO_GID": "1000"}
    return env | {"NPM_CONFIG_PREFIX": f"{home}/.global/npm"}


class Systems:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane

    async def image_for(self, caller: Caller, system: System) -> tuple[str | None, System]:
        """Cloche's name for it. A team's own image of a managed one's name comes first."""
        name, runtime = (system.image or "").removeprefix(_REGISTRY), system.runtime
        if not runtime:
            if not name.startswith(_MANAGED) or await self._plane.imaging.at_hand(caller, name):
                return name, System(image=system.image)
            managed = name.removeprefix(_MANAGED).removesuffix(":latest")
            runtime = "node24" if managed == "node" else managed.replace(":", "")
            if runtime not in (*_NODES, "universal", "python3.13"):
                why = "Cloche has no such system. Build or import an image of that name"
                raise unsupported(f"the image {name!r}", why)
            system = System(image=system.image, user="ubuntu", cwd=_HOMES["ubuntu"])
        if runtime not in _NODES:
            return None, system
        return (await self._plane.built_ins.image(caller, _Node(runtime), News())).name, system

    async def prepare(self, box: Sandbox, system: System) -> System:
        """Precondition: nothing has run in the sandbox, and it is not from a snapshot.

        The user is another name for the image's own, which owns new volumes and may use sudo.
        """
        if not (user := system.user):
            return self.as_found(box, system)
        folders = ["/vercel", _WORK, _HOMES[user]]
        await box.guest.channel.call("alias_user", name=user, home=_HOMES[user], folders=folders)
        return system

    def as_found(self, box: Sandbox, system: System) -> System:
        """With the folder that its image starts commands in."""
        workdir = self._plane.host.shelf.record(box.record.makeup.image).settings.workdir
        return system.model_copy(update={"cwd": f"/{workdir.lstrip('/')}"})
