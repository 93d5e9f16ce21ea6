"""Joins the previews' and SSH's doors of a fleet's servers."""

from __future__ import annotations

from functools import partial

from cloche.api.entrances import Entrances
from cloche.api.fleet.destinations import Destinations
from cloche.api.fleet.visitors import Onward
from cloche.api.previews.site import Site
from cloche.control.access import Caller
from cloche.control.fleet.member import Member
from cloche.control.fleet.peers import Json, Line


def join_doors(entrances: Entrances, fleet: Member, destinations: Destinations) -> None:
    async def serve_previews(line: Line, asked: Json) -> None:
        await entrances.previews.serve(line, asked["peer"], Site(**asked["site"]))

    async def serve_ssh(line: Line, asked: Json) -> None:
        door = await entrances.ssh()
        await line.say()
        await door.serve_known(line, Caller(asked["team"]), asked["key"])

    fleet.peers.handlers |= {"previews": serve_previews, "ssh": serve_ssh}
    entrances.previews.onward = partial(Onward, fleet, destinations)
