"""OpenTelemetry spans. Until tracing is started, its library is not loaded."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from cloche.version import __version__

_tracers: list[Any] = []


def start(endpoint: str) -> Callable[[], object]:
    """Returns what sends the last spans, and ends it."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    about = Resource.create({"service.name": "cloche", "service.version": __version__})
    provider = TracerProvider(resource=about, shutdown_on_exit=False)
    url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, timeout=5)))
    _tracers[:] = [provider.get_tracer("cloche")]
    return provider.shutdown


def span(
    name: str, headers: Mapping[str, str] | None = None
) -> contextlib.AbstractContextManager[Any]:
    """With `headers` it is a request's, in any trace that they name. It yields a span, or None.

    No error's text goes in it, since that may quote a sandbox.
    """
    if not _tracers:
        return contextlib.nullcontext()
    from opentelemetry.trace import SpanKind
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    options: dict[str, object] = {"record_exception": False, "set_status_on_exception": False}
    if headers is not None:
        parent = TraceContextTextMapPropagator().extract(headers)
        options |= {"context": parent, "kind": SpanKind.SERVER}
    opened: contextlib.AbstractContextManager[Any] = _tracers[0].start_as_current_span(
        name, **options
    )
    return opened


def mark_failed(opened: Any) -> None:
    from opentelemetry.trace import StatusCode

    opened.set_status(StatusCode.ERROR)
