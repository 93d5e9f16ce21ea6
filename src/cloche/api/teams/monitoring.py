"""Routes for a supervisor, a load balancer and Prometheus."""

from fastapi import APIRouter, Request, Response
from prometheus_client import generate_latest
from pydantic import BaseModel

from cloche.api.native.context import plane, streams
from cloche.api.responses import answer
from cloche.errors import DiskFullError, ServerUnavailableError

router = APIRouter(tags=["server"])


class Health(BaseModel):
    ok: bool


@router.get("/healthz", response_model=Health)
async def get_health() -> Response:
    """The server's process answers."""
    return answer(Health(ok=True))


@router.get("/readyz", response_model=Health)
async def get_readiness(request: Request) -> Response:
    """A 503 unless the store answers and the disk has room."""
    try:
        await plane(request).check_ready()
    except DiskFullError as error:
        raise ServerUnavailableError(error.message, error.hint) from None
    return answer(Health(ok=True))


@router.get("/metrics", response_class=Response, responses=streams("For Prometheus.", "text/plain"))
async def get_metrics(request: Request) -> Response:
    text = generate_latest(request.app.state.metrics.registry)
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
