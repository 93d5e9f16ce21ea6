"""What the routes of the desktop and of the browser share."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import BaseModel, BeforeValidator, Field

from cloche.api.native.context import entrances, lasting, plane, row_of, sandbox_of
from cloche.api.responses import while_connected
from cloche.control.previews import Station
from cloche.host.desktop.exchange import Fields
from cloche.host.desktop.service import Desktop


def _usual_format(name: object) -> object:
    return name.lower().replace("jpg", "jpeg") if isinstance(name, str) else name


Format = Annotated[Literal["png", "jpeg"], BeforeValidator(_usual_format)]
Quality = Annotated[int, Field(ge=1, le=100, description="Of a JPEG.")]
Scale = Annotated[float, Field(ge=0.01, le=4, description="0.5 is half as wide and half as high.")]
FormatQuery = Annotated[Format, Query()]
QualityQuery = Annotated[Quality, Query()]
ScaleQuery = Annotated[Scale, Query()]
A_PICTURE: dict[int | str, dict[str, Any]] = {
    200: {"description": "The picture.", "content": {"image/png": {}, "image/jpeg": {}}}
}


class StationLink(BaseModel):
    url: str
    token: str
    expires_at: float = Field(description="Seconds since 1970.")


async def call(request: Request, sandbox: str, op: str, **given: object) -> tuple[Fields, bytes]:
    """It is given up if the client leaves."""
    work = Desktop(await sandbox_of(request, sandbox)).call(op, **given)
    return await while_connected(request.receive, work)


def picture(data: bytes, format: str) -> Response:
    headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
    return Response(data, headers=headers, media_type=f"image/{format}")


async def link_to(request: Request, sandbox: str, station: Station, seconds: float) -> StationLink:
    previews, row = plane(request).previews, await row_of(request, sandbox)
    site = entrances(request).previews.open()
    token = previews.link(await previews.open(row, int(station)), lasting(request, seconds))
    return StationLink(url=site.station_url(token), token=str(token), expires_at=token.expires_at)
