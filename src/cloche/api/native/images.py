"""Routes for images."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native import context
from cloche.api.native.context import Cursor, Limit, Page, caller, plane
from cloche.api.responses import Streamed, answer, lines
from cloche.control.depot import ImageFacts
from cloche.control.image_options import BuildOptions, ImportOptions, PullOptions
from cloche.control.images import Pruned, recipe_named
from cloche.control.options import Strict
from cloche.control.store import Row
from cloche.host.imaging.news import News, news_of
from cloche.images import settings
from cloche.images.recipes import RECIPES, Recipe
from cloche.images.settings import Settings

router = APIRouter(prefix="/v1", tags=["images"])

Named = Annotated[str, Path(description="An id, or a name with its slashes.")]
_EVENTS = context.streams(
    "One JSON object to a line, by `type`. `progress` holds a `step`, and `done` from 0 to 1 or "
    "null. A build's `step` holds a `line`, its `text` and whether it was `cached`, and its `log` "
    "holds `text`. The last is `image`, or `error`, which is a problem document."
)
_SHOWN_USERS = 100


class ImageInfo(BaseModel):
    id: str
    name: str | None = Field(description="Null once another image has taken it.")
    origin: Literal["built-in", "registry", "archive", "build"]
    digest: str | None = Field(description="Of the root image. Null until a built-in one is built.")
    manifest_digest: str | None = Field(description="By which its registry knows it.")
    size_bytes: int
    created: float | None = Field(description="Seconds since 1970.")
    used_by: list[str] = Field(description="Up to 100 sandboxes, snapshots and templates.")
    settings: Settings | None = Field(description="Null if its files are missing or damaged.")
    packages: list[str] | None = Field(description="Those of a built-in image's recipe.")


class UploadInfo(BaseModel):
    id: str


class PruneOptions(Strict):
    all: bool = Field(False, description="Images that have a name too.")


async def _infos(request: Request, *images: Row | Recipe) -> list[ImageInfo]:
    host, users = plane(request).host, await plane(request).images.users(caller(request))
    found = []
    for each in images:
        fields: dict[str, object] = dict.fromkeys(ImageInfo.model_fields)
        if isinstance(each, Recipe):
            digest = host.assets.built(each)
            fields |= {"id": each.name, "name": each.name, "origin": "built-in"}
            fields |= {"settings": settings.built_in(), "packages": each.packages}
        else:
            digest = each.image_digest
            fields |= {key: value for key, value in each._asdict().items() if key in fields}
        facts = await plane(request).depot.image_facts(digest) if digest else ImageFacts(0, None)
        fields |= {"digest": digest, "size_bytes": facts.size_bytes}
        fields["settings"] = fields["settings"] or facts.settings
        fields["used_by"] = users[digest][:_SHOWN_USERS] if digest else []
        found.append(ImageInfo.model_validate(fields))
    return found


def _stream(
    request: Request, make: Callable[[News], Coroutine[Any, Any, Row | Recipe]]
) -> Response:
    async def job(news: News) -> None:
        made = await plane(request).until_closed(make(news))
        await news.tell("image", image=(await _infos(request, made))[0])

    return Streamed(lines(news_of(job)))


def _name(given: str) -> str:
    """The SDK escapes a slash twice."""
    return given.replace("%2F", "/")


@router.post(
    "/uploads",
    status_code=201,
    response_model=UploadInfo,
    openapi_extra=context.takes_bytes("application/x-tar"),
)
async def upload_archive(request: Request, region: context.InRegion = None) -> Response:
    """A tar archive, compressed or not, or an exported snapshot. It serves once, in an hour."""
    plane(request).fleet.check_region(region, is_here=True)
    await plane(request).oversight.quotas.check_storage(caller(request))
    uploads = plane(request).host.library.uploads
    key = await uploads.receive(caller(request).team_id, request.stream())
    plane(request).oversight.storage.forget(caller(request).team_id)
    return answer({"id": key}, 201)


@router.post("/images/pull", response_class=Response, responses=_EVENTS)
async def pull_image(request: Request, options: PullOptions) -> Response:
    """Asks the registry even if the name is here. It stops if the client leaves."""
    imaging = plane(request).imaging

    async def pull(news: News) -> Row | Recipe:
        if recipe := recipe_named(options.reference):
            await imaging.built_in(recipe, news)
            return recipe
        who = caller(request)
        return await imaging.pull(who, options.reference, options.logins, news, anew=True)

    return _stream(request, pull)


@router.post("/images/import", response_class=Response, responses=_EVENTS)
async def import_image(request: Request, options: ImportOptions) -> Response:
    """From an OCI layout, or what `docker save` writes. It stops if the client leaves."""
    return _stream(
        request, lambda news: plane(request).imaging.load(caller(request), options, news)
    )


@router.post("/images/build", response_class=Response, responses=_EVENTS)
async def build_image(request: Request, options: BuildOptions) -> Response:
    """From a Dockerfile. It stops if the client leaves, and its finished steps stay cached."""
    return _stream(
        request, lambda news: plane(request).imaging.build(caller(request), options, news)
    )


@router.post("/images/prune", response_model=Pruned)
async def prune_images(request: Request, options: PruneOptions | None = None) -> Response:
    """Removes the cache of steps, and images that have no name and that nothing needs."""
    named_too = bool(options and options.all)
    return answer(vars(await plane(request).images.prune(caller(request), named_too=named_too)))


@router.get("/images", response_model=Page[ImageInfo])
async def list_images(request: Request, cursor: Cursor = None, limit: Limit = 200) -> Response:
    """The oldest first. The first page has the built-in ones as well."""
    rows, last = await plane(request).images.page(caller(request), cursor, limit)
    infos = await _infos(request, *(() if cursor else RECIPES.values()), *rows)
    return answer({"items": infos, "next_cursor": last})


@router.get("/images/{image:path}", response_model=ImageInfo)
async def get_image(request: Request, image: Named) -> Response:
    found = recipe_named(image) or await plane(request).images.find(caller(request), _name(image))
    return answer((await _infos(request, found))[0])


@router.delete("/images/{image:path}", status_code=204)
async def delete_image(request: Request, image: Named) -> Response:
    """Refused while a sandbox, a snapshot or a template needs it."""
    await plane(request).images.remove(caller(request), _name(image))
    return Response(status_code=204)
