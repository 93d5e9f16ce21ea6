"""Routes for SSH: a tunnel to it, its host key, certificates, and registered keys."""

import contextlib
from typing import Annotated

from fastapi import APIRouter, Request, Response, WebSocket
from pydantic import BaseModel, Field

from cloche.api.native.context import (
    Cursor,
    IdempotencyKey,
    Limit,
    Page,
    Reference,
    caller,
    entrances,
    lasting,
    plane,
    row_of,
)
from cloche.api.responses import answer
from cloche.api.websockets import Socket, Tunnel
from cloche.control.options import Name, Strict
from cloche.control.store import Row

router = APIRouter(prefix="/v1", tags=["ssh"])
PublicKey = Annotated[str, Field(max_length=16_384, description="The line in a .pub file.")]


class SshServer(BaseModel):
    host_key: str = Field(description="As in a known_hosts file, after the host's name.")
    host: str
    port: int | None = Field(description="Null until there is a key or a certificate to use it.")


class CertificateOptions(Strict):
    public_key: PublicKey
    expires_in: float = Field(3600, gt=0, le=7 * 86_400, description="Seconds.")


class SshCertificate(SshServer):
    certificate: str = Field(description="For the file KEY-cert.pub.")
    user: str = Field(description="The name to log in with.")
    expires_at: float = Field(description="Seconds since 1970.")


class SshKeyOptions(Strict):
    name: Name
    public_key: PublicKey


class SshKeyInfo(BaseModel):
    id: str
    name: str
    public_key: str
    fingerprint: str
    created: float = Field(description="Seconds since 1970.")


def _info(row: Row) -> SshKeyInfo:
    return SshKeyInfo.model_validate(row, from_attributes=True)


@router.websocket("/sandboxes/{sandbox}/ssh")
async def ssh_tunnel(websocket: WebSocket, sandbox: Reference) -> None:
    row, door = await row_of(websocket, sandbox), await entrances(websocket).ssh()
    socket = await Socket.accept(websocket)
    with contextlib.suppress(OSError):
        await door.serve_known(Tunnel(socket), caller(websocket), row.id)
    await socket.close()


@router.get("/ssh", response_model=SshServer)
async def get_ssh_server(request: Request) -> Response:
    return answer(SshServer.model_validate((await entrances(request).ssh()).whereabouts()))


@router.post(
    "/sandboxes/{sandbox}/ssh/certificates", status_code=201, response_model=SshCertificate
)
async def create_ssh_certificate(
    request: Request, sandbox: Reference, options: CertificateOptions
) -> Response:
    """It lets the key's holder log in to this one sandbox. It is not stored."""
    row, door = await row_of(request, sandbox), await entrances(request).ssh()
    seconds = lasting(request, options.expires_in)
    text, expires_at = door.identity.certify(options.public_key, row.id, seconds)
    door.open()
    own = {"certificate": text, "user": row.id, "expires_at": expires_at}
    return answer(SshCertificate.model_validate(door.whereabouts() | own), 201)


@router.post("/ssh/keys", status_code=201, response_model=SshKeyInfo)
async def add_ssh_key(
    request: Request, options: SshKeyOptions, idempotency_key: IdempotencyKey = None
) -> Response:
    """It may log in to all of the team's sandboxes."""
    plane(request).oversight.keys.check_authority(caller(request), frozenset(["commands:write"]))
    door, keys = await entrances(request).ssh(), plane(request).ssh_keys
    text, fingerprint = door.identity.describe(options.public_key)
    door.open()
    row = await keys.add(caller(request), options.name, text, fingerprint, idempotency_key)
    return answer(_info(row), 201)


@router.get("/ssh/keys", response_model=Page[SshKeyInfo])
async def list_ssh_keys(request: Request, cursor: Cursor = None, limit: Limit = 200) -> Response:
    """The oldest first."""
    rows, cursor = await plane(request).ssh_keys.registry.page(caller(request), cursor, limit)
    return answer({"items": [_info(row) for row in rows], "next_cursor": cursor})


@router.get("/ssh/keys/{key}", response_model=SshKeyInfo)
async def get_ssh_key(request: Request, key: Reference) -> Response:
    return answer(_info(await plane(request).ssh_keys.registry.find(caller(request), key)))


@router.delete("/ssh/keys/{key}", status_code=204)
async def delete_ssh_key(request: Request, key: Reference) -> Response:
    """Connections that logged in with it are cut."""
    registry = plane(request).ssh_keys.registry
    await registry.delete((await registry.find(caller(request), key)).id)
    return Response(status_code=204)
