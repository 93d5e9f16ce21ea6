"""Routes for raw TCP: waiting for a port, a tunnel to one, and published ones."""

import ipaddress
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response, WebSocket
from pydantic import AfterValidator, BaseModel, Field

from cloche.api.native.context import Page, Port, Reference, caller, plane, row_of
from cloche.api.responses import answer, while_connected
from cloche.api.websockets import Socket, Tunnel
from cloche.control.options import Strict
from cloche.control.publishing import Published

router = APIRouter(prefix="/v1/sandboxes/{sandbox}", tags=["ports"])
Family = Literal["ipv4", "ipv6"]
Range = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_network(text.strip(), False)))]
_BROKEN = 1011


class PortState(BaseModel):
    port: int
    listening: bool


class PublishOptions(Strict):
    dedicated: Family | None = Field(None, description="The same port, on the sandbox's address.")
    allow_from: list[Range] = Field([], max_length=256, description="Addresses or ranges.")


class PublishedInfo(PublishOptions):
    port: int
    host: str = Field(description="With `host_port`, what clients connect to.")
    host_port: int
    created: float = Field(description="Seconds since 1970.")
    error: str | None = Field(description="Why this server could not open it again.")


def _info(request: Request, published: Published) -> PublishedInfo:
    row, named = published.row, plane(request).host.config.publish.host
    host = row.address if row.dedicated or not named else named
    kept = {name: getattr(row, name, None) for name in PublishedInfo.model_fields}
    return PublishedInfo.model_validate(kept | {"host": host, "error": published.error})


@router.get("/ports/{port}", response_model=PortState)
async def get_port(
    request: Request,
    sandbox: Reference,
    port: Port,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait for a listener.")] = 0,
) -> Response:
    """Finds out by connecting to it."""
    waiting = plane(request).reach.wait_for_port(caller(request), sandbox, port, wait)
    return answer(PortState(port=port, listening=await while_connected(request.receive, waiting)))


@router.websocket("/ports/{port}/tunnel")
async def tunnel(websocket: WebSocket, sandbox: Reference, port: Port) -> None:
    guest = await plane(websocket).reach.connect(caller(websocket), sandbox, port)
    websocket.scope["cleanup"].callback(guest.close, in_order=False)
    socket = await Socket.accept(websocket)
    try:
        await Tunnel(socket).carry(guest)
    except OSError:
        await socket.close(_BROKEN)
    else:
        await socket.close()


@router.get("/published", response_model=Page[PublishedInfo])
async def list_published(request: Request, sandbox: Reference) -> Response:
    found = plane(request).publishing.of((await row_of(request, sandbox)).id)
    return answer({"items": [_info(request, each) for each in found], "next_cursor": None})


@router.put("/published/{port}", response_model=PublishedInfo)
async def publish_port(
    request: Request, sandbox: Reference, port: Port, options: PublishOptions | None = None
) -> Response:
    """Whoever can reach it needs no credential. Asked again, it keeps its place."""
    row, given = await row_of(request, sandbox), options or PublishOptions()
    made = await plane(request).publishing.publish(row, port, given.dedicated, given.allow_from)
    return answer(_info(request, made))


@router.delete("/published/{port}", status_code=204)
async def unpublish_port(request: Request, sandbox: Reference, port: Port) -> Response:
    """Its open connections are cut."""
    await plane(request).publishing.unpublish((await row_of(request, sandbox)).id, port)
    return Response(status_code=204)
