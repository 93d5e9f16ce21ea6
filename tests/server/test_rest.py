import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from openapi_spec_validator import validate

from cloche import Sandbox


@pytest.fixture
def http(shared):
    with shared.http() as client:
        yield client


def test_the_openapi_document_is_valid_and_every_create_takes_a_key(http):
    validate(document := http.get("/openapi.json").json())
    # An upload is a body on its way to a create, and goes by itself if none takes it.
    paths = [each for path, each in document["paths"].items() if path != "/v1/uploads"]
    creates = [o for p in paths for o in p.values() if "201" in o["responses"]]
    assert len(creates) == 21
    takes = {o["operationId"]: [each["name"] for each in o["parameters"]] for o in creates}
    # A link and a certificate are not stored, and an agent's name makes a retry harmless.
    without = {name for name, parameters in takes.items() if "idempotency-key" not in parameters}
    links = {"create_link", "create_view_link", "create_cdp_link"}
    assert without == {*links, "create_ssh_certificate", "start_agent"}


def test_run_streams_events(http, box):
    answer = http.post(f"/v1/sandboxes/{box.id}/run", json={"cmd": "cat; exit 2", "stdin": "aGk="})
    start, output, end = map(json.loads, answer.text.splitlines())
    assert (start["type"], output["type"], end["type"]) == ("start", "output", "exit")
    assert (base64.b64decode(output["data"]), end["process"]["exit_code"]) == (b"hi", 2)


def test_a_retried_request_acts_once(http, box):
    key = {"Idempotency-Key": "the same"}

    def thrice(path, body):
        with ThreadPoolExecutor() as threads:
            tries = [threads.submit(http.post, path, json=body, headers=key) for _ in range(3)]
        (found,) = {json.dumps(each.result().json().get("id")) for each in tries}
        assert [each.result().status_code for each in tries] == [201] * 3
        return json.loads(found)

    thrice("/v1/sandboxes", {"name": "once"})
    assert http.post("/v1/sandboxes", json={"name": "other"}, headers=key).status_code == 422
    thrice(f"/v1/sandboxes/{box.id}/snapshots", {})
    box.process(thrice(f"/v1/sandboxes/{box.id}/processes", {"cmd": "echo x >> f"})).wait()
    key = {"Idempotency-Key": "another"}
    thrice(f"/v1/sandboxes/{box.id}/fork", {"count": 2})
    assert (len(Sandbox.list()), box.files.read("f")) == (4, b"x\n")
    assert len(http.get("/v1/snapshots").json()["items"]) == 1


def test_an_empty_idempotency_key_is_no_key(http, box):
    path, empty = f"/v1/sandboxes/{box.id}/snapshots", {"Idempotency-Key": ""}
    assert len({http.post(path, headers=empty).json()["id"] for _ in range(2)}) == 2


def test_lists_page_by_cursor(http, box):
    ids = [box.id, *(child.id for child in box.fork(2))]
    first = http.get("/v1/sandboxes", params={"limit": 2}).json()
    last = http.get("/v1/sandboxes", params={"limit": 2, "cursor": first["next_cursor"]}).json()
    assert [each["id"] for each in first["items"] + last["items"]] == ids
    assert last["next_cursor"] is None


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code"),
    [
        ("GET", "/nosuch", None, 404, "not_found"),
        ("PATCH", "/v1/sandboxes", None, 405, "not_found"),
        ("GET", "/v1/sandboxes/nosuch/files?path=/", None, 404, "sandbox_not_found"),
        ("GET", "/v1/sandboxes/%00%ff", None, 404, "sandbox_not_found"),
        ("GET", "/v1/sandboxes?limit=0", None, 422, "invalid_argument"),
        ("GET", "/v1/sandboxes?tag=a", None, 422, "invalid_argument"),
        ("GET", "/v1/sandboxes?tags=a=b", None, 422, "invalid_argument"),
        ("GET", "/v1/sandboxes?cursor=zz", None, 422, "invalid_argument"),
        ("POST", "/v1/sandboxes", b"{", 422, "invalid_argument"),
        ("POST", "/v1/sandboxes", b"[]", 422, "invalid_argument"),
        ("POST", "/v1/sandboxes", b'{"snapshot": "\\ud800"}', 422, "invalid_argument"),
        ("POST", "/v1/sandboxes", b"\xff", 400, "invalid_argument"),
        pytest.param("POST", "/v1/sandboxes", b"[" * 10**5, 400, "invalid_argument", id="deep"),
        pytest.param("POST", "/v1/sandboxes", b" " * 10**7, 413, "invalid_argument", id="large"),
        pytest.param("PUT", "/v1/secrets/A", b" " * 10**7, 413, "invalid_argument", id="put"),
    ],
)
def test_errors_are_problem_documents(http, method, path, body, status, code):
    answer = http.request(method, path, content=body, headers={"Content-Type": "application/json"})
    assert answer.headers["content-type"] == "application/problem+json"
    problem = answer.json()
    assert (answer.status_code, problem["status"], problem["code"]) == (status, status, code)
    assert problem["detail"] and problem["hint"]
