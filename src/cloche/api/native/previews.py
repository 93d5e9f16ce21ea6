"""Routes for previews and their links."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native.context import (
    Page,
    Port,
    Reference,
    caller,
    entrances,
    lasting,
    plane,
    row_of,
)
from cloche.api.previews.site import HEADER
from cloche.api.responses import answer
from cloche.control.options import Strict
from cloche.control.store import Row
from cloche.errors import InvalidArgumentError

router = APIRouter(prefix="/v1", tags=["previews"])
_OF_A_SANDBOX = "/sandboxes/{sandbox}/previews"
DAY = 86_400
Lifetime = Annotated[float, Field(gt=0, le=366 * DAY, description="Seconds.")]
UrlPath = Annotated[str, Field(max_length=8192, description="With any query and fragment.")]


class PreviewInfo(BaseModel):
    port: int
    url: str = Field(description="With no token.")
    public: bool
    as_localhost: bool
    service_workers: bool
    created: float = Field(description="Seconds since 1970.")


class PreviewChanges(Strict):
    public: bool | None = Field(None, description="Whether anyone may open it, with no link.")
    as_localhost: bool | None = Field(
        None, description="Whether the app is given localhost:PORT as Host and Origin."
    )
    service_workers: bool | None = Field(
        None, description="Whether it may have them while private. They can read its links."
    )


class LinkOptions(Strict):
    expires_in: Lifetime = DAY
    path: UrlPath = "/"
    public: bool = Field(False, description="Make the preview public, and give no token.")


class Link(BaseModel):
    url: str = Field(description="For a browser or curl.")
    base_url: str = Field(description="For a program, which sends `headers` to it.")
    headers: dict[str, str]
    token: str | None
    expires_at: float | None = Field(description="Seconds since 1970.")


class Revocation(Strict):
    link: str | None = Field(None, max_length=32_768, description="One link, or its token.")
    port: int | None = Field(None, ge=1, le=65535, description="All of this port's links.")


class LocalAuthority(BaseModel):
    certificate: str = Field(description="PEM.")


def _info(request: Request, row: Row) -> PreviewInfo:
    url = entrances(request).previews.open().url(row.sandbox_id, row.port, "/", None)
    return PreviewInfo.model_validate({**row._mapping, "url": url})


@router.get(_OF_A_SANDBOX, response_model=Page[PreviewInfo])
async def list_previews(request: Request, sandbox: Reference) -> Response:
    rows = plane(request).previews.of((await row_of(request, sandbox)).id)
    return answer({"items": [_info(request, row) for row in rows], "next_cursor": None})


@router.post(_OF_A_SANDBOX + "/revoke", status_code=204)
async def revoke_links(request: Request, sandbox: Reference, which: Revocation) -> Response:
    """With neither a link nor a port, all of the sandbox's. What they have open is cut."""
    previews, key = plane(request).previews, (await row_of(request, sandbox)).id
    if which.link is None:
        await previews.revoke_all(key, which.port)
    elif which.port is None:
        await previews.revoke(key, which.link)
    else:
        raise InvalidArgumentError("give a link or a port, not both")
    return Response(status_code=204)


@router.patch(_OF_A_SANDBOX + "/{port}", response_model=PreviewInfo)
async def update_preview(
    request: Request, sandbox: Reference, port: Port, changes: PreviewChanges
) -> Response:
    """A port that has no preview gets one."""
    row, settings = await row_of(request, sandbox), changes.model_dump(exclude_none=True)
    entrances(request).previews.open()
    return answer(_info(request, await plane(request).previews.open(row, port, **settings)))


@router.delete(_OF_A_SANDBOX + "/{port}", status_code=204)
async def close_preview(request: Request, sandbox: Reference, port: Port) -> Response:
    """It is no longer public, and its links are void."""
    await plane(request).previews.close((await row_of(request, sandbox)).id, port)
    return Response(status_code=204)


@router.post(_OF_A_SANDBOX + "/{port}/links", status_code=201, response_model=Link)
async def create_link(
    request: Request, sandbox: Reference, port: Port, options: LinkOptions | None = None
) -> Response:
    """Does not wake the sandbox. A link is not stored, so a retry leaves nothing behind."""
    options, previews = options or LinkOptions(), plane(request).previews
    if options.public:
        caller(request).require("ports:write")
    row, site = await row_of(request, sandbox), entrances(request).previews.open()
    preview = await previews.open(row, port, **({"public": True} if options.public else {}))
    token = None if options.public else previews.link(preview, lasting(request, options.expires_in))
    link = Link(
        url=site.url(row.id, port, options.path, token),
        base_url=site.base_url(row.id, port) if token else site.origin(row.id, port),
        headers={HEADER: str(token)} if token else {},
        token=str(token) if token else None,
        expires_at=token.expires_at if token else None,
    )
    return answer(link, 201)


@router.get("/previews/authority", response_model=LocalAuthority)
async def get_preview_authority(request: Request) -> Response:
    """For browsers to trust, where the operator has set `previews.local_ca`."""
    return answer(LocalAuthority(certificate=entrances(request).previews.authority()))
