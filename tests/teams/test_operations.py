"""Metrics, traces, logs and health."""

import http.server
import json
import threading

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from cloche import Sandbox

from ..support.teams import client


def test_health_is_open_and_metrics_take_a_key_that_can_do_nothing_else(tenant):
    (team := tenant()).create()
    with client(team.url) as anyone:
        assert [anyone.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [
            200,
            200,
            401,
        ]
    with team.http(team.key(role="operator", scopes="metrics:read")) as scraper:
        samples = [
            s
            for family in text_string_to_metric_families(scraper.get("/metrics").text)
            for s in family.samples
        ]
        assert scraper.get("/v1/sandboxes").status_code == 403
    ours = {each.name: each.value for each in samples if each.labels == {"team": team.name}}
    assert ours["cloche_sandboxes_running"] == 1 and ours["cloche_memory_bytes"] > 1 << 20
    assert any(each.labels == {"operation": "create_sandbox", "status": "201"} for each in samples)


@pytest.mark.slow
def test_a_request_has_one_id_in_its_answer_its_log_line_and_its_trace(install):
    spans = []

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["content-length"]))
            )
            spans.extend(
                s for r in sent.resource_spans for scope in r.scope_spans for s in scope.spans
            )
            self.send_response(200), self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        installation = install(
            f'pool.size = 0\ntelemetry = {{log_requests = true, otlp_endpoint = "{endpoint}"}}'
        )
        with installation.http() as api:
            made = api.post(
                "/v1/sandboxes", headers={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
            )
            api.get("/v1/sandboxes/a%0Aforged")
        Sandbox.list()[0].files.write("private-name", "x")
        installation.cli("server", "stop")
        collector.shutdown()
    lines, key = (
        [*map(json.loads, installation.home.log.read_text().splitlines())],
        made.headers["x-request-id"],
    )
    assert [(it["operation"], it["status"]) for it in lines if it.get("request_id") == key] == [
        ("create_sandbox", 201)
    ]
    inner, outer = [each for each in spans if each.trace_id == b"\xab" * 16]
    assert (outer.name, inner.name, inner.parent_span_id) == (
        "create_sandbox",
        "create",
        outer.span_id,
    )
    assert key in str(outer) and "private-name" not in f"{spans}{lines}"
