"""Routes for a fleet's servers."""

from fastapi import APIRouter, Request, Response

from cloche.api.native.context import Page, Reference, plane
from cloche.api.responses import answer
from cloche.control.hosts import HostInfo

router = APIRouter(prefix="/v1/hosts", tags=["fleet"])


@router.get("", response_model=Page[HostInfo])
async def list_hosts(request: Request) -> Response:
    """Hosts and replicas, by name. A server that is alone lists none."""
    return answer({"items": await plane(request).fleet.hosts.all(), "next_cursor": None})


@router.get("/{host}", response_model=HostInfo)
async def get_host(request: Request, host: Reference) -> Response:
    return answer(await plane(request).fleet.hosts.find(host))


@router.put("/{host}/drain", response_model=HostInfo)
async def drain_host(request: Request, host: Reference) -> Response:
    """Returns at once. It takes no new sandboxes, and moves those that it has."""
    return answer(await plane(request).fleet.hosts.set_draining(host, True))


@router.delete("/{host}/drain", response_model=HostInfo)
async def undrain_host(request: Request, host: Reference) -> Response:
    """It takes sandboxes again. Those that have left stay where they are."""
    return answer(await plane(request).fleet.hosts.set_draining(host, False))


@router.delete("/{host}", status_code=204)
async def forget_host(request: Request, host: Reference) -> Response:
    """Takes one that is lost off the list."""
    await plane(request).fleet.hosts.forget(host)
    return Response(status_code=204)
